//! What travels between processes.

/// Raised whenever a packet or a structure in shared memory changes, so that mixed builds refuse each other.
pub const VERSION: u32 = 7;

/// The most bytes that travel inside a packet.
pub const INLINE: usize = 104;

/// What a packet means. `progress::incoming` acts on all but the last four, which the transport keeps to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A whole message.
    Small,
    /// The first chunk of an eager message. Its word is the message's length.
    First,
    /// The next chunk of the sender's current eager message.
    Rest,
    /// The envelope of a message whose data waits at the sender. This and a withdrawal start with its serial number.
    Offer,
    /// The receiver's call for the data of an offer.
    Accept,
    /// A chunk of an accepted message. Its word is the offset, and the envelope's source names the receive.
    Data,
    /// The receiver no longer needs the buffer of an offer.
    Done,
    /// An offer was cancelled or, from another node, is to be if it is still unmatched.
    Withdraw,
    /// It was still unmatched.
    Withdrawn,
    /// An offer as a chunk, with all the data of a message that is too long for that in a packet.
    LoadedOffer,
    /// The sender's address, ahead of its first packet.
    Hello,
    /// The sender's further packets come through a ring, named by the envelope's source.
    Moved,
    /// The sender has given up its link and any ring. If it sends again, it begins with `Hello`.
    Left,
    /// Asks for a ring back. The envelope's source is the asker's rank, and the data how much it has read there.
    Recall,
}

impl Kind {
    /// The kinds that the layer above sends, by their numbers.
    pub const ABOVE_TRANSPORT: [Self; 10] = {
        use Kind::*;
        [Small, First, Rest, Offer, Accept, Data, Done, Withdraw, Withdrawn, LoadedOffer]
    };

    /// Whether the data is a chunk, which may lie in the sender's pool.
    #[inline]
    pub fn is_chunk(self) -> bool {
        matches!(self, Self::First | Self::Rest | Self::Data | Self::LoadedOffer)
    }
}

/// What a receive is matched against (MPI 4.1 §3.2.3).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Envelope {
    /// The receiver's matching context.
    pub context: u32,
    /// The sender's rank.
    pub source: u32,
    pub tag: i32,
}

/// An arrived packet. `data` stays readable until the packet is consumed.
#[derive(Clone, Copy)]
pub struct Packet {
    pub kind: Kind,
    pub envelope: Envelope,
    /// A chunk's extra word.
    pub word: u64,
    pub data: *const u8,
    pub len: usize,
}

impl Packet {
    /// Copies out the record at the start of the data.
    pub fn record<T: bytemuck::Pod>(&self) -> T {
        assert!(size_of::<T>() <= self.len, "a {:?} packet is too short", self.kind);
        // SAFETY: the data is long enough, and any bits make a `T`.
        unsafe { self.data.cast::<T>().read_unaligned() }
    }
}
