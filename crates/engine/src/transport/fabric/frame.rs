//! What travels over the network: a header, and the data of one packet.

use std::ops::Deref;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Release;

use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;

use crate::transport::packet::{Envelope, Kind, Packet};
use crate::transport::peer::Peer;

/// With 16 bytes of data a frame is still within what every provider injects.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    /// The receiver's cookie. Only those who were given its address know it, so a stranger's frame is dropped.
    pub to: u64,
    /// The sender's cookie.
    pub from: u64,
    /// Counts the sender's frames to this receiver, round and round.
    pub sequence: u32,
    /// The charges of all the frames from this receiver that the sender has consumed, round and round.
    pub consumed: u32,
    /// A [`Subject`].
    pub subject: u16,
    /// Whether the sender wants data to be kept until it asks for it.
    pub is_congested: u16,
    pub envelope: Envelope,
    /// A packet's word. In any other frame, the sequence number that the sender expects next from this receiver.
    pub word: u64,
}

pub const HEADER: usize = size_of::<Header>();
const _: () = assert!(HEADER == 48);

/// The context in which ranks look for a deadlock. Its packets may be lost when their receiver ends.
pub const DEADLOCK_CONTEXT: u32 = 20;

/// What a frame is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subject {
    /// It carries a packet for the layer above.
    Packet(Kind),
    /// The sender's address. It is the first frame in each direction.
    Hello,
    /// Nothing but the header's news.
    Notice,
    /// Asks for a notice.
    Ping,
    /// The sender needs nothing more, and may exit once it knows that its frames have arrived.
    Close,
    /// They have.
    CloseAck,
    /// A read of the region whose key follows makes no headway.
    Complaint,
}

impl Subject {
    const OWN: [Self; 6] = [Self::Hello, Self::Notice, Self::Ping, Self::Close, Self::CloseAck, Self::Complaint];
    const FIRST_OWN: u16 = 0x100;

    pub fn code(self) -> u16 {
        match self {
            Self::Packet(kind) => kind as u16,
            _ => Self::FIRST_OWN + Self::OWN.iter().position(|&own| own == self).expect("all are listed") as u16,
        }
    }

    pub fn of(code: u16) -> Option<Self> {
        match code.checked_sub(Self::FIRST_OWN) {
            Some(own) => Self::OWN.get(usize::from(own)).copied(),
            None => Kind::ABOVE_TRANSPORT.get(usize::from(code)).copied().map(Self::Packet),
        }
    }
}

/// Bytes that one thread may allocate and another free. glibc would give the program a short block from the network
/// thread's far-off heap next, and some programs keep the distances between their blocks in an `int`. So these are
/// either inline or too long for that.
pub type Bytes<T> = SmallVec<[T; SHORT]>;

/// The most bytes that are copied with no allocation.
pub const SHORT: usize = 128;

/// Longer than the blocks that glibc caches per thread.
const LEAST_BLOCK: usize = 1088;

pub fn bytes_for<T>(len: usize) -> Bytes<T> {
    let inline = Bytes::new();
    if len <= inline.capacity() { inline } else { Bytes::with_capacity(len.max(LEAST_BLOCK)) }
}

/// A whole frame in the buffer that received it, which is posted again only once this is dropped.
pub struct Loan {
    bytes: *const [u8],
    is_out: &'static AtomicBool,
}

// SAFETY: nothing writes to the buffer while it is lent.
unsafe impl Send for Loan {}

impl Loan {
    /// # Safety
    /// The bytes stay as they are until `is_out`, which is set, has been seen clear.
    pub unsafe fn new(bytes: &[u8], is_out: &'static AtomicBool) -> Self {
        Self { bytes, is_out }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: promised to `new`.
        unsafe { &*self.bytes }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `Device::recall_loans`.
        self.is_out.store(false, Release);
    }
}

/// What follows a frame's header.
pub enum Data {
    Lent(Loan),
    Copied(Bytes<u8>),
}

impl Deref for Data {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Lent(loan) => &loan.bytes()[HEADER..],
            Self::Copied(bytes) => bytes,
        }
    }
}

/// A frame that has arrived.
pub struct Frame {
    pub header: Header,
    pub data: Data,
}

impl Frame {
    /// Takes a frame that is addressed to the owner of `cookie`. With no `loan` of its bytes, it copies them.
    #[inline]
    pub fn parse(bytes: &[u8], loan: Option<Loan>, cookie: u64) -> Option<Self> {
        let (header, data) = bytes.split_at_checked(HEADER)?;
        let header: Header = bytemuck::pod_read_unaligned(header);
        let copy = || {
            let mut copy = bytes_for(data.len());
            copy.extend_from_slice(data);
            Data::Copied(copy)
        };
        (header.to == cookie).then(|| Self { header, data: loan.map_or_else(copy, Data::Lent) })
    }

    /// The number with which the data of an offer, a withdrawal or a complaint starts.
    pub fn number(&self) -> u64 {
        u64::from_ne_bytes(*self.data.first_chunk().expect("the peer runs this version"))
    }
}

/// A packet from another node.
pub struct Arrival {
    pub peer: Peer,
    pub connection: usize,
    pub(super) kind: Kind,
    pub(super) frame: Frame,
}

impl Arrival {
    pub fn packet(&self) -> Packet {
        let Frame { header, data } = &self.frame;
        Packet { kind: self.kind, envelope: header.envelope, word: header.word, data: data.as_ptr(), len: data.len() }
    }
}
