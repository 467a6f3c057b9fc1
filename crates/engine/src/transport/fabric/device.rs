//! An open endpoint with its buffers: frames go out, frames come in, and transfers end.
//!
//! Each operation has a *place* from when it is posted until its completion is read. A frame's place is the 64 bytes
//! that `FI_CONTEXT2` lends the provider, and a registered buffer. A frame that has come is lent in that buffer, so
//! that its data is copied only once more. At most half of the buffers are lent, and the rest go on receiving.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::api::{self, Context, CqEntry, CqError, Opaque, accepted};
use super::frame::{HEADER, Loan, SHORT};
use super::resources::{Region, Resources};
use super::transfers::{self, Transfer, Transfers};
use crate::base::error::Error;
use crate::runtime::deaths;
use crate::sys::valgrind::quietly;

const RECEIVES: usize = 32;
const SENDS: usize = 64;
pub const PLACES: usize = RECEIVES + SENDS + transfers::PLACES;

/// A send to a host that has fallen silent may keep its place for many minutes. A job that survives that has so many more.
const SPARE_SENDS: usize = 448;

/// The completions that are read at a time.
const BATCH: usize = 16;

pub struct Device {
    pub resources: Resources,
    /// The longest frame.
    pub capacity: usize,
    inject_size: usize,
    contexts: *mut Context,
    buffers: *mut u8,
    registration: Option<Region>,
    /// By place: the connection of a send.
    owners: Vec<usize>,
    /// By place: how many ticks a send has been under way.
    ages: Vec<Option<u32>>,
    unposted_receives: Vec<usize>,
    free_sends: Vec<usize>,
    /// The places that take over from those that are written off, and those in turn once their sends have ended.
    spare_sends: Vec<usize>,
    /// The places of the receives whose buffers have been lent, and by place whether that still is.
    lent: Vec<usize>,
    is_out: &'static [AtomicBool; RECEIVES],
    most_lent: usize,
    pub transfers: Transfers,
}

// SAFETY: the pointers lead to memory that only the device and its provider use, or that was lent for a transfer.
unsafe impl Send for Device {}

/// An operation that the provider has been slow with.
pub struct Delay {
    pub connection: usize,
    pub ticks: u32,
    /// A send is none.
    pub transfer: Option<Transfer>,
}

pub enum Event<'a> {
    Frame(&'a [u8], Option<Loan>),
    SendFailed {
        connection: usize,
        error: c_int,
    },
    /// Completions cannot be read, as after an overrun of their queue.
    Broken {
        error: c_int,
    },
    /// A transfer is over. The error is zero if it worked.
    Transfer {
        token: u32,
        error: c_int,
    },
}

impl Device {
    /// `capacity` is the longest frame that is worth sending.
    pub fn new(mut resources: Resources, capacity: usize) -> Result<Self, Error> {
        let (ep, info) = (resources.ep, resources.info);
        // SAFETY: a description has all its parts, and a provider that lacks the option leaves `longest` alone.
        let (capacity, inject_size, longest_transfer, receives) = unsafe {
            let longest_transfer = (*info.ep_attr).max_msg_size;
            let mut longest = longest_transfer;
            ((*ep).ops.getopt)(ep, api::OPT_ENDPOINT, api::OPT_MAX_MSG_SIZE, &mut longest, &mut size_of::<usize>());
            (capacity.min(longest), (*info.tx_attr).inject_size, longest_transfer, RECEIVES.min((*info.rx_attr).size))
        };
        let places = RECEIVES + SENDS + if deaths::are_expected() { SPARE_SENDS } else { 0 };
        let buffers = vec![0u8; places * capacity].leak();
        let mut device = Self {
            registration: resources.register_locally(buffers.as_ptr(), buffers.len(), api::SEND | api::RECV)?,
            resources,
            capacity,
            inject_size,
            contexts: vec![Context::default(); places].leak().as_mut_ptr(),
            buffers: buffers.as_mut_ptr(),
            owners: vec![0; places],
            ages: vec![None; places],
            unposted_receives: (0..receives).collect(),
            free_sends: (RECEIVES..RECEIVES + SENDS).collect(),
            spare_sends: (RECEIVES + SENDS..places).collect(),
            lent: Vec::with_capacity(RECEIVES),
            is_out: Box::leak(Box::default()),
            most_lent: receives / 2,
            transfers: Transfers::new(longest_transfer),
        };
        device.post_receives();
        Ok(device)
    }

    fn context(&self, place: usize) -> Opaque {
        self.contexts.wrapping_add(place).cast()
    }

    fn buffer(&self, place: usize) -> *mut u8 {
        self.buffers.wrapping_add(place * self.capacity)
    }

    /// Where to write the frame for the next [`Device::send`]. There is room for [`Device::capacity`] bytes.
    pub fn next_frame(&self) -> Option<*mut u8> {
        self.free_sends.last().map(|&place| self.buffer(place))
    }

    /// Sends the first `len` bytes of [`Device::next_frame`], unless the provider has no room or is still connecting.
    /// [`Device::is_drained`] covers it only if it `is_tracked`, or is too long to be injected.
    pub fn send(&mut self, to: u64, len: usize, connection: usize, is_tracked: bool) -> Result<bool, c_int> {
        let (ep, place) = (self.resources.ep, *self.free_sends.last().expect("the frame is in a buffer"));
        let (frame, descriptor) = (self.buffer(place), Region::descriptor(self.registration.as_ref()));
        let is_injected = len <= self.inject_size && !is_tracked;
        // SAFETY: the provider copies an injected frame at once. Another's place is kept until its completion.
        let status = quietly(|| unsafe {
            match is_injected {
                true => ((*ep).msg.inject)(ep, frame, len, to),
                false => ((*ep).msg.send)(ep, frame, len, descriptor, to, self.context(place)),
            }
        });
        if status == 0 && !is_injected {
            self.free_sends.pop();
            (self.owners[place], self.ages[place]) = (connection, Some(0));
        }
        accepted(status)
    }

    /// Whether the provider is done with every frame.
    pub fn is_drained(&self) -> bool {
        self.ages.iter().all(Option::is_none)
    }

    /// Stops waiting for the sends to a dead peer, and lets spare places take over from theirs.
    pub fn write_off(&mut self, connection: usize) {
        for (age, _) in self.ages.iter_mut().zip(&self.owners).filter(|(_, owner)| **owner == connection) {
            self.free_sends.extend(age.take().and_then(|_| self.spare_sends.pop()));
        }
    }

    /// Whether something waits for the provider to have room, which no event need announce.
    pub fn is_held_up(&self) -> bool {
        !self.unposted_receives.is_empty() || self.transfers.is_due()
    }

    /// Counts a tick for each operation that waits for the provider, and lists them.
    pub fn tick(&mut self) -> Vec<Delay> {
        let mut delays = Vec::new();
        for (age, &connection) in self.ages.iter_mut().zip(&self.owners) {
            if let Some(ticks) = age {
                *ticks = ticks.saturating_add(1);
                delays.push(Delay { connection, ticks: *ticks, transfer: None });
            }
        }
        let delay = |(transfer, connection, ticks)| Delay { connection, ticks, transfer: Some(transfer) };
        delays.extend(self.transfers.tick().map(delay));
        delays
    }

    /// Lets the provider work, and reports what has happened. Says whether anything has.
    pub fn poll(&mut self, mut report: impl FnMut(Event)) -> bool {
        if !self.lent.is_empty() {
            self.recall_loans();
        }
        self.post_receives();
        if self.transfers.is_due() {
            self.transfers.post(&self.resources, |token, error| report(Event::Transfer { token, error }));
        }
        let (cq, mut entries) = (self.resources.cq, [const { MaybeUninit::<CqEntry>::uninit() }; BATCH]);
        // SAFETY: there is room for that many entries, of the format that the queue was opened with.
        let count = quietly(|| unsafe { ((*cq).ops.read)(cq, entries.as_mut_ptr().cast(), BATCH) });
        if count == -api::EAGAIN {
            return false;
        }
        if count == -api::EAVAIL {
            let mut failure = CqError::default();
            // SAFETY: the structure is as long as any version's.
            if unsafe { ((*cq).ops.readerr)(cq, &mut failure, 0) } > 0 {
                self.complete(failure.entry, failure.err.abs().max(1), &mut report);
            }
            return true;
        }
        if count < 0 && count != -(libc::EINTR as isize) {
            report(Event::Broken { error: count as c_int });
        }
        for entry in entries.iter().take(count.max(0) as usize) {
            // SAFETY: the provider has written that many.
            self.complete(unsafe { entry.assume_init() }, 0, &mut report);
        }
        count > 0
    }

    fn complete(&mut self, entry: CqEntry, error: c_int, report: &mut impl FnMut(Event)) {
        let place = entry.context.wrapping_sub(self.contexts as usize) / size_of::<Context>();
        match place {
            // A failed receive was a stranger's, or leaves a gap in a peer's frames, which will show.
            ..RECEIVES if error != 0 => self.unposted_receives.push(place),
            ..RECEIVES => {
                // SAFETY: the provider has written that many bytes, and is done with the buffer.
                let bytes = unsafe { std::slice::from_raw_parts(self.buffer(place), entry.len) };
                report(Event::Frame(bytes, self.lend(place, bytes)));
            }
            _ if self.ages.get(place) == Some(&None) && self.free_sends.len() >= SENDS => self.spare_sends.push(place),
            _ if place < self.ages.len() => {
                self.free_sends.push(place);
                self.ages[place] = None;
                if error != 0 {
                    report(Event::SendFailed { connection: self.owners[place], error });
                }
            }
            // The failure of an injected frame names neither a place nor a peer. It too leaves a gap.
            _ => self.transfers.complete(entry.context, error, |token, error| report(Event::Transfer { token, error })),
        }
    }

    /// Lends the frame that has come to a place, or else has the next poll post that again.
    fn lend(&mut self, place: usize, frame: &[u8]) -> Option<Loan> {
        if frame.len() <= HEADER + SHORT || self.lent.len() == self.most_lent {
            self.unposted_receives.push(place);
            return None;
        }
        self.is_out[place].store(true, Relaxed);
        self.lent.push(place);
        // SAFETY: only `recall_loans` has the buffer posted again.
        Some(unsafe { Loan::new(frame, &self.is_out[place]) })
    }

    #[inline(never)]
    fn recall_loans(&mut self) {
        // Acquire: pairs with the Release in dropping a loan.
        self.unposted_receives.extend(self.lent.extract_if(.., |&mut place| !self.is_out[place].load(Acquire)));
    }

    fn post_receives(&mut self) {
        while let Some(&place) = self.unposted_receives.last() {
            let (ep, descriptor) = (self.resources.ep, Region::descriptor(self.registration.as_ref()));
            let (buffer, context) = (self.buffer(place), self.context(place));
            // SAFETY: the place is kept until its completion.
            if unsafe { ((*ep).msg.recv)(ep, buffer, self.capacity, descriptor, api::ADDR_UNSPEC, context) } != 0 {
                return;
            }
            self.unposted_receives.pop();
        }
    }
}
