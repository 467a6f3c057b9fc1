//! An open endpoint with its buffers: frames go out, frames come in, and remote memory is read.
//!
//! Each operation has a *place* from when it is posted until its completion is read. A place is the 64 bytes that
//! `FI_CONTEXT2` lends the provider and, but for a read, a registered buffer.

use std::collections::VecDeque;
use std::ffi::c_int;

use slab::Slab;

use super::api::{self, CqEntry, CqError, Opaque};
use super::resources::{Region, Remote, Resources};
use crate::base::error::Error;
use crate::sys::valgrind::quietly;

const RECEIVES: usize = 32;
const SENDS: usize = 64;
const READS: usize = 16;
pub const PLACES: usize = RECEIVES + SENDS + READS;

/// The completions that are read at a time.
const BATCH: usize = 16;

/// The most that one operation reads. Frames queue behind such pieces, and each must end within the time limit.
const LONGEST_PIECE: usize = 4 << 20;

type Context = [u64; 8];

pub struct Device {
    pub resources: Resources,
    /// The longest frame.
    pub capacity: usize,
    inject_size: usize,
    longest_read: usize,
    contexts: *mut Context,
    buffers: *mut u8,
    registration: Option<Region>,
    /// By place: the connection of a send, or the key of a read.
    owners: [usize; PLACES],
    /// By place: how many ticks a send has been under way.
    ages: [Option<u32>; PLACES],
    unposted_receives: Vec<usize>,
    free_sends: Vec<usize>,
    free_reads: Vec<usize>,
    reads: Slab<Reading>,
    /// The reads that have bytes which the provider has not been asked for.
    unposted_reads: VecDeque<usize>,
}

// SAFETY: the pointers lead to memory that only the device and its provider use, or that was lent for a read.
unsafe impl Send for Device {}

/// A read of another process's memory.
pub struct Read {
    pub connection: usize,
    pub from: u64,
    pub remote: Remote,
    pub into: *mut u8,
    pub len: usize,
    /// Comes back in [`Event::Read`].
    pub token: u32,
}

struct Reading {
    /// What has yet to be posted.
    rest: Read,
    registration: Option<Region>,
    in_flight: usize,
    error: c_int,
    /// How many ticks it has had its turn without a piece being posted or ending.
    idle: u32,
}

/// An operation that the provider has been slow with.
pub struct Delay {
    pub connection: usize,
    pub ticks: u32,
    /// The key of the region, if it is a read.
    pub region: Option<u64>,
}

pub enum Event<'a> {
    Frame(&'a [u8]),
    SendFailed {
        connection: usize,
        error: c_int,
    },
    /// Completions cannot be read, as after an overrun of their queue.
    Broken {
        error: c_int,
    },
    /// A read is over. The error is zero if it worked.
    Read {
        token: u32,
        error: c_int,
    },
}

impl Device {
    /// `capacity` is the longest frame that is worth sending.
    pub fn new(mut resources: Resources, capacity: usize) -> Result<Self, Error> {
        let (ep, info) = (resources.ep, resources.info);
        // SAFETY: a description has all its parts, and a provider that lacks the option leaves `longest` alone.
        let (capacity, inject_size, longest_read, receives) = unsafe {
            let longest_read = (*info.ep_attr).max_msg_size;
            let mut longest = longest_read;
            ((*ep).ops.getopt)(ep, api::OPT_ENDPOINT, api::OPT_MAX_MSG_SIZE, &mut longest, &mut size_of::<usize>());
            (capacity.min(longest), (*info.tx_attr).inject_size, longest_read, RECEIVES.min((*info.rx_attr).size))
        };
        let buffers = vec![0u8; (RECEIVES + SENDS) * capacity].leak();
        let mut device = Self {
            registration: resources.register_locally(buffers.as_ptr(), buffers.len(), api::SEND | api::RECV)?,
            resources,
            capacity,
            inject_size,
            longest_read: longest_read.min(LONGEST_PIECE),
            contexts: vec![Context::default(); PLACES].leak().as_mut_ptr(),
            buffers: buffers.as_mut_ptr(),
            owners: [0; PLACES],
            ages: [None; PLACES],
            unposted_receives: (0..receives).collect(),
            free_sends: (RECEIVES..RECEIVES + SENDS).collect(),
            free_reads: (RECEIVES + SENDS..PLACES).collect(),
            reads: Slab::new(),
            unposted_reads: VecDeque::new(),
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
        let (frame, descriptor) = (self.buffer(place), Region::descriptor(&self.registration));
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
        self.free_sends.len() == SENDS
    }

    /// Whether something waits for the provider to have room, which no event need announce.
    pub fn is_held_up(&self) -> bool {
        !self.unposted_receives.is_empty() || !self.unposted_reads.is_empty() && !self.free_reads.is_empty()
    }

    /// Queues a read, which the next [`Device::poll`] starts.
    ///
    /// # Safety
    /// The destination stays writable until the read's event.
    pub unsafe fn read(&mut self, read: Read) -> Result<(), Error> {
        let registration = self.resources.register_locally(read.into, read.len, api::READ)?;
        let reading = Reading { rest: read, registration, in_flight: 0, error: 0, idle: 0 };
        self.unposted_reads.push_back(self.reads.insert(reading));
        Ok(())
    }

    /// Counts a tick for each operation that waits for the provider, and lists them.
    pub fn tick(&mut self) -> Vec<Delay> {
        let mut delays = Vec::new();
        for (age, connection) in self.ages.iter_mut().zip(self.owners) {
            if let Some(ticks) = age {
                *ticks = ticks.saturating_add(1);
                delays.push(Delay { connection, ticks: *ticks, region: None });
            }
        }
        let refused = self.unposted_reads.front().filter(|_| !self.free_reads.is_empty());
        for (key, Reading { rest, in_flight, idle, .. }) in &mut self.reads {
            if *in_flight > 0 || refused == Some(&key) {
                *idle = idle.saturating_add(1);
                delays.push(Delay { connection: rest.connection, ticks: *idle, region: Some(rest.remote.key) });
            }
        }
        delays
    }

    /// Lets the provider work, and reports what has happened. Says whether anything has.
    pub fn poll(&mut self, mut report: impl FnMut(Event)) -> bool {
        self.post_receives();
        self.post_reads(&mut report);
        let (cq, mut entries) = (self.resources.cq, [CqEntry::default(); BATCH]);
        // SAFETY: there is room for that many entries, of the format that the queue was opened with.
        let count = quietly(|| unsafe { ((*cq).ops.read)(cq, entries.as_mut_ptr(), BATCH) });
        if count == -api::EAVAIL {
            let mut failure = CqError::default();
            // SAFETY: the structure is as long as any version's.
            if unsafe { ((*cq).ops.readerr)(cq, &mut failure, 0) } > 0 {
                self.complete(failure.entry, failure.err.abs().max(1), &mut report);
            }
            return true;
        }
        if count < 0 && count != -api::EAGAIN && count != -(libc::EINTR as isize) {
            report(Event::Broken { error: count as c_int });
        }
        entries.iter().take(count.max(0) as usize).for_each(|&entry| self.complete(entry, 0, &mut report));
        count > 0
    }

    fn complete(&mut self, entry: CqEntry, error: c_int, report: &mut impl FnMut(Event)) {
        let place = entry.context.wrapping_sub(self.contexts as usize) / size_of::<Context>();
        match place {
            // A failed receive was a stranger's, or leaves a gap in a peer's frames, which will show.
            ..RECEIVES => {
                if error == 0 {
                    // SAFETY: the provider has written that many bytes, and is done with the buffer.
                    report(Event::Frame(unsafe { std::slice::from_raw_parts(self.buffer(place), entry.len) }));
                }
                self.unposted_receives.push(place);
            }
            _ if place < RECEIVES + SENDS => {
                self.free_sends.push(place);
                self.ages[place] = None;
                if error != 0 {
                    report(Event::SendFailed { connection: self.owners[place], error });
                }
            }
            _ if place < PLACES => {
                self.free_reads.push(place);
                self.reads[self.owners[place]].in_flight -= 1;
                self.advance_read(self.owners[place], error, report);
            }
            // The failure of an injected frame names neither a place nor a peer. It too leaves a gap.
            _ => {}
        }
    }

    fn post_receives(&mut self) {
        let (ep, descriptor) = (self.resources.ep, Region::descriptor(&self.registration));
        while let Some(&place) = self.unposted_receives.last() {
            let (buffer, context) = (self.buffer(place), self.context(place));
            // SAFETY: the place is kept until its completion.
            if unsafe { ((*ep).msg.recv)(ep, buffer, self.capacity, descriptor, api::ADDR_UNSPEC, context) } != 0 {
                return;
            }
            self.unposted_receives.pop();
        }
    }

    fn post_reads(&mut self, report: &mut impl FnMut(Event)) {
        while let (Some(&key), Some(&place)) = (self.unposted_reads.front(), self.free_reads.last()) {
            let (ep, context) = (self.resources.ep, self.context(place));
            let Reading { rest, registration, in_flight, .. } = &mut self.reads[key];
            let (len, descriptor) = (rest.len.min(self.longest_read), Region::descriptor(registration));
            let Remote { address, key: remote_key } = rest.remote;
            // SAFETY: the promise made to `read`, and the place is kept until its completion.
            let status = quietly(|| unsafe {
                ((*ep).rma.read)(ep, rest.into, len, descriptor, rest.from, address, remote_key, context)
            });
            let error = match accepted(status) {
                Ok(false) => return,
                Ok(true) => {
                    (rest.into, rest.len) = (rest.into.wrapping_add(len), rest.len - len);
                    rest.remote.address += len as u64;
                    *in_flight += 1;
                    self.owners[place] = key;
                    self.free_reads.pop();
                    0
                }
                Err(error) => {
                    rest.len = 0;
                    error
                }
            };
            if rest.len == 0 {
                self.unposted_reads.pop_front();
            }
            self.advance_read(key, error, report);
        }
    }

    fn advance_read(&mut self, key: usize, error: c_int, report: &mut impl FnMut(Event)) {
        let reading = &mut self.reads[key];
        (reading.error, reading.idle) = (reading.error.max(error), 0);
        if reading.rest.len == 0 && reading.in_flight == 0 {
            let Reading { rest, error, .. } = self.reads.remove(key);
            report(Event::Read { token: rest.token, error });
        }
    }
}

/// Whether the provider took an operation, or else wants it again later.
fn accepted(status: isize) -> Result<bool, c_int> {
    if status == 0 || status == -api::EAGAIN { Ok(status == 0) } else { Err(status.unsigned_abs() as c_int) }
}
