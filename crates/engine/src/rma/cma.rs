//! The CMA path: system calls on the target's memory, with errands as a short cut while the target polls.
//!
//! A system call costs a microsecond, and a quarter of one more for each run of bytes, whereas a target that is inside
//! MPI does the same in a few cache-line transfers. So short and finely scattered operations are sent to it as errands.
//! It may have left MPI, though, so an origin that has waited a little takes its errands back and uses CMA.
//!
//! Both sides claim errands by compare-and-swap on one word, in the order of issue, and only the winner runs them.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{hint, ptr, slice, thread};

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};

use super::operation::{Operation, Scratch, Site};
use super::wire::courier::{Courier, tag};
use super::wire::order::{self, Order, Writer};
use crate::base::error::Result;
use crate::progress::{self, Awaited, Lane, LaneId};
use crate::runtime;
use crate::sys::sync::Mutex;
use crate::transport::Neighbor;
use crate::transport::arena::{self, Block};
use crate::transport::packet::INLINE;

/// The most data of an errand that fits in a packet.
const SHORT: usize = INLINE - size_of::<Label>() - order::HEAD;

/// The most errands in flight, and so the most that clutter the queue of a target that has left MPI.
const MOST_PENDING: usize = 64;

/// A target buffer is finely scattered if it has at least this many runs, of at most this mean length.
const LEAST_RUNS: usize = 4;
const LONGEST_RUN: usize = 1 << 10;

/// How long an origin waits for the target to take an errand: as long as a few system calls would have taken, and
/// a fifth of what each further run would cost.
const PATIENCE: Duration = Duration::from_micros(4);
const PATIENCE_PER_RUN: Duration = Duration::from_nanos(50);

/// Reading the clock takes as long as several polls.
const POLLS_PER_LOOK: u32 = 16;

/// In the origin's arena.
#[repr(C)]
struct Mailbox {
    /// Twice the errands that are over, plus one while the target runs the next.
    state: AtomicU64,
    /// The number after the last errand that the target has found taken back.
    dismissed: AtomicU64,
    /// What a short errand has fetched.
    fetched: UnsafeCell<[u8; SHORT]>,
}

/// Begins the message of an errand. An order follows, or for a parcel the offset and length of one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Label {
    mailbox: u64,
    number: u64,
}

/// One origin's errands for one target.
#[derive(Default)]
pub struct Errands {
    /// Lets a flush with nothing to do skip the lock.
    has_pending: AtomicBool,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    /// Made for the first errand.
    mailbox: Option<Block>,
    issued: u64,
    /// What `issued` was when errands were last taken back.
    taken_back: u64,
    /// The messages of the last errands, which fetch nothing and are not known to be over.
    pending: Vec<Scratch>,
}

/// How many runs of the target buffer there are in `len` bytes, at most.
fn runs(operation: &Operation, len: usize) -> usize {
    let datatype = operation.target.datatype;
    if operation.target.is_contiguous() { 1 } else { len.div_ceil((datatype.size() / datatype.runs()).max(1)) }
}

impl Errands {
    /// Starts an operation. One that fetches is over on return.
    ///
    /// # Safety
    /// The target buffer lies in the window's memory at `site`.
    pub unsafe fn start(&self, courier: Courier, site: Site, operation: &Operation) -> Result {
        if operation.given.is_on_device() {
            // SAFETY: the caller's promise.
            return operation.with_given_on_host(|operation| unsafe { self.start(courier, site, operation) });
        }
        let mut queue = self.queue.lock();
        let is_short = operation.target.is_contiguous() && operation.len.max(operation.given.bytes()) <= SHORT;
        // On a crowded node the target is seldom running.
        if is_short && !runtime::is_crowded() && queue.is_heeded() {
            self.has_pending.store(true, Relaxed);
            return queue.send_short(courier, site, operation);
        }
        // Accumulates must take effect in the order of issue.
        queue.settle_pending(site)?;
        let runs = runs(operation, operation.len);
        // SAFETY: the caller's promise.
        unsafe {
            if runs < LEAST_RUNS || operation.len / runs > LONGEST_RUN {
                drop(queue);
                return operation.perform(site);
            }
            let writer = Writer::new(operation);
            for piece in writer.pieces() {
                if !(queue.is_heeded() && queue.send_parcel(courier, site, operation, &writer, &piece)?) {
                    operation.perform_piece(site, piece)?;
                }
            }
        }
        Ok(())
    }

    pub fn flush(&self, site: Site) -> Result {
        // Acquire: pairs with the Release below, in the thread that saw this one's errands end.
        if !self.has_pending.load(Acquire) {
            return Ok(());
        }
        let mut queue = self.queue.lock();
        let result = queue.settle_pending(site);
        self.has_pending.store(false, Release);
        result
    }

    /// Waits until the target has seen the errands that were taken back, after which it leaves the mailbox alone.
    pub fn await_dismissal(&self, Courier { team, rank }: Courier) -> Result {
        progress::wait_for(|| Awaited::member(team, rank), || self.queue.lock().is_dismissed())
    }
}

impl Queue {
    fn mailbox(&self) -> &Mailbox {
        // SAFETY: the block began as zeros, which make a mailbox.
        unsafe { &*self.mailbox.as_ref().expect("an errand was issued").as_ptr().cast() }
    }

    fn is_dismissed(&self) -> bool {
        // Acquire: pairs with the Release in `run`, the target's last access.
        self.taken_back == 0 || self.mailbox().dismissed.load(Acquire) == self.taken_back
    }

    /// Whether an errand is worth trying: the target has been inside MPI since it last let one lie.
    fn is_heeded(&mut self) -> bool {
        if self.mailbox.is_none() {
            self.mailbox = arena::allocate(size_of::<Mailbox>()).ok();
        }
        self.mailbox.is_some() && self.is_dismissed()
    }

    fn next_message(&self) -> Scratch {
        let mailbox = self.mailbox.as_ref().expect("the target is heeded").offset();
        Scratch::from_slice(bytes_of(&Label { mailbox, number: self.issued }))
    }

    fn send(&mut self, courier: Courier, tag: i32, message: &[u8]) -> Result {
        courier.team.lane().with(|lane| courier.send(lane, tag, message))?;
        self.issued += 1;
        Ok(())
    }

    fn send_short(&mut self, courier: Courier, site: Site, operation: &Operation) -> Result {
        let mut message = self.next_message();
        Writer::new(operation).write(&(0..operation.len), &mut message);
        self.send(courier, tag::ERRAND, &message)?;
        let Some(fetched) = operation.fetched else {
            self.pending.push(message);
            return if self.pending.len() < MOST_PENDING { Ok(()) } else { self.settle_pending(site) };
        };
        // SAFETY: the operation is a checked one, and the mailbox holds what it fetched if the target ran it.
        unsafe {
            if self.settle(site, 1, PATIENCE)? {
                return fetched.try_unpack(0, self.mailbox().fetched.get().cast(), operation.len);
            }
            operation.perform(site)
        }
    }

    /// Offers a piece to the target through a block of the arena, and says whether the target ran it.
    fn send_parcel(
        &mut self,
        courier: Courier,
        site: Site,
        operation: &Operation,
        writer: &Writer,
        piece: &Range<usize>,
    ) -> Result<bool> {
        let mut order = Scratch::new();
        writer.write(piece, &mut order);
        // The arena keeps freed blocks warm for the next request of the same length.
        let len = (order.len() + operation.fetched.map_or(0, |_| piece.len())).next_power_of_two();
        let Ok(parcel) = arena::allocate(len) else { return Ok(false) };
        // SAFETY: the block is long enough, and nobody else knows of it yet.
        unsafe { parcel.as_ptr().copy_from_nonoverlapping(order.as_ptr(), order.len()) };
        let mut message = self.next_message();
        message.extend_from_slice(bytes_of(&[parcel.offset(), order.len() as u64]));
        self.send(courier, tag::PARCEL, &message)?;
        let was_run = self.settle(site, 1, PATIENCE + PATIENCE_PER_RUN * runs(operation, piece.len()) as u32)?;
        if let Some(fetched) = operation.fetched.filter(|_| was_run) {
            // SAFETY: the target has put the piece's data behind the order.
            unsafe { fetched.try_unpack(piece.start, parcel.as_ptr().add(order.len()), piece.len()) }?;
        }
        Ok(was_run)
    }

    fn settle_pending(&mut self, site: Site) -> Result {
        if self.pending.is_empty() { Ok(()) } else { self.settle(site, 0, PATIENCE).map(drop) }
    }

    /// Sees to it that the pending errands are run, by either side. `own` more have been issued after them, which
    /// are left to the caller unless the result says that the target ran them all.
    fn settle(&mut self, site: Site, own: usize, patience: Duration) -> Result<bool> {
        let left = self.await_or_take_back(patience) as usize;
        if left > 0 {
            self.taken_back = self.issued;
        }
        let run_by_target = self.pending.len() - left.saturating_sub(own);
        for message in self.pending.drain(..).skip(run_by_target) {
            // SAFETY: the order was written for this site, and fetches nothing.
            unsafe { Order::parse(&message[size_of::<Label>()..]).carry_out(site, ptr::null_mut()) }?;
        }
        Ok(left == 0)
    }

    /// Waits while the target is getting on with the errands, and says how many were taken back from it.
    fn await_or_take_back(&self, patience: Duration) -> u64 {
        let (word, end) = (&self.mailbox().state, 2 * self.issued);
        let mut stalled: Option<(u64, Instant)> = None;
        loop {
            for _ in 0..POLLS_PER_LOOK {
                // Acquire: pairs with the Release in `run`, as do the two accesses below.
                if word.load(Acquire) == end {
                    return 0;
                }
                // The target may be waiting for its own errands. Tasks must not run, as they may use this window.
                LaneId::all().for_each(|lane| _ = lane.with(Lane::poll));
                hint::spin_loop();
            }
            let state = word.load(Acquire);
            match stalled {
                Some((old, since)) if old == state && since.elapsed() > patience => {
                    if state % 2 == 0 && word.compare_exchange(state, end, Acquire, Relaxed).is_ok() {
                        return (end - state) / 2;
                    }
                    thread::yield_now();
                }
                Some((old, _)) if old == state && runtime::is_crowded() => thread::yield_now(),
                Some((old, _)) if old == state => {}
                _ => stalled = Some((state, Instant::now())),
            }
        }
    }
}

/// The target's side: runs an errand of `origin`, unless that has taken it back.
///
/// # Safety
/// The message is meant for the window's memory `here`.
pub unsafe fn run(origin: &Neighbor, here: Site, tag: i32, message: &[u8]) -> Result {
    let (label, rest) = message.split_at(size_of::<Label>());
    let Label { mailbox, number } = pod_read_unaligned(label);
    // SAFETY: the origin keeps its mailbox until each errand is over or dismissed.
    let mailbox = unsafe { &*origin.address(mailbox)?.cast::<Mailbox>() };
    if mailbox.state.compare_exchange(2 * number, 2 * number + 1, Acquire, Relaxed).is_err() {
        mailbox.dismissed.store(number + 1, Release);
        origin.doorbell().ring();
        return Ok(());
    }
    // SAFETY: the caller's promise. While the errand is claimed, the origin keeps its parcel and leaves it alone.
    unsafe {
        let (order, fetched) = if tag == tag::PARCEL {
            let [offset, len]: [u64; 2] = pod_read_unaligned(rest);
            let parcel = origin.address(offset)?;
            (slice::from_raw_parts(parcel, len as usize), parcel.add(len as usize))
        } else {
            (rest, mailbox.fetched.get().cast())
        };
        Order::parse(order).carry_out(here, fetched)?;
    }
    mailbox.state.store(2 * number + 2, Release);
    Ok(())
}
