//! Schedules: what one rank does in one collective, as plain data.
//!
//! A schedule is a list of steps, all armed before the first runs, and two counters, of completed sends and of completed
//! receives. Steps fire in order. [`Step::Await`] holds back those behind it until the counters reach its thresholds;
//! nothing else waits. A schedule is complete when every step has fired and every transfer has completed.
//!
//! Because steps fire in order, the messages between two ranks match in the order in which both schedules name them,
//! and a whole collective needs one tag. Schedules know no address and no datatype: data is named by [`Span`]s of packed
//! bytes, so the executor and the simulation run the very same steps.

use std::ops::Range;

/// A buffer that a schedule can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// The send buffer, with its blocks one after another. It is never written.
    Send,
    /// The receive buffer, with its blocks one after another.
    Receive,
    /// One block of a send buffer that has displacements.
    SendBlock(usize),
    /// One block of a receive buffer that has displacements.
    ReceiveBlock(usize),
    /// An index into [`Schedule::scratch`].
    Scratch(usize),
    /// Scratch that holds bytes even in a reduction. Its datatype's extent may not allow for more than one vector.
    Packed,
}

/// A range of a region's packed bytes. In the user's buffers it starts and ends between elements, unless
/// the buffer is contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub region: Region,
    pub offset: usize,
    pub len: usize,
}

impl Span {
    /// The payload of a signal.
    pub const EMPTY: Span = Span::new(Region::Receive, 0);

    /// The first `len` bytes of `region`.
    pub const fn new(region: Region, len: usize) -> Self {
        Self { region, offset: 0, len }
    }

    /// The given bytes of this span.
    pub fn part(self, bytes: Range<usize>) -> Self {
        debug_assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        Self { region: self.region, offset: self.offset + bytes.start, len: bytes.len() }
    }

    /// The span moved by `distance` bytes within its region.
    pub fn shifted(self, distance: isize) -> Self {
        Self { offset: self.offset.wrapping_add_signed(distance), ..self }
    }
}

/// The other end of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Member {
    /// A rank of the caller's own group.
    Local(usize),
    /// A rank of an intercommunicator's other group.
    Remote(usize),
}

/// Values of a schedule's two counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub sent: usize,
    pub received: usize,
}

impl Counters {
    /// Whether both counters have reached their thresholds.
    pub fn reach(self, thresholds: Counters) -> bool {
        self.sent >= thresholds.sent && self.received >= thresholds.received
    }
}

/// One step of a schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Starts a send, which counts as `sent` when it completes.
    Send { to: Member, data: Span },
    /// Starts a receive, which counts as `received` when it completes.
    Receive { from: Member, data: Span },
    /// Starts the provider's barrier among the leaders, which counts as `sent` when it completes.
    Meet,
    /// Holds back the later steps until the counters reach these thresholds.
    Await(Counters),
    /// Copies `times` spans, moving `from` and `to` on by their `strides` after each.
    Copy { from: Span, to: Span, times: usize, strides: (isize, isize) },
    /// Sets `out` to `left` op `right`. `out` may be either operand.
    Combine { left: Span, right: Span, out: Span },
}

/// One rank's part in one collective.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub steps: Vec<Step>,
    /// The packed size of each scratch region. In a reduction they hold elements of its datatype, and otherwise bytes.
    pub scratch: Vec<usize>,
    /// The size of [`Region::Packed`].
    pub packed: usize,
}

/// Where a rank stands among those that run an algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub rank: usize,
    pub size: usize,
    /// The size of the other group, on an intercommunicator.
    pub remote_size: Option<usize>,
}

/// Writes a schedule. Algorithms take their operands as spans, so one can be a phase of another.
pub struct Builder {
    pub place: Place,
    schedule: Schedule,
    started: Counters,
    awaited: Counters,
    spare: Option<usize>,
    /// Within [`Builder::among`], the ranks that indices stand for.
    ranks: Option<Vec<usize>>,
}

impl Builder {
    pub fn new(place: Place) -> Self {
        let (started, awaited) = Default::default();
        Self { place, schedule: Schedule::default(), started, awaited, spare: None, ranks: None }
    }

    pub fn finish(self) -> Schedule {
        self.schedule
    }

    /// The caller's rank and the number of ranks.
    pub fn rank_and_size(&self) -> (usize, usize) {
        (self.place.rank, self.place.size)
    }

    /// The ranks that data goes to and comes from: the other group on an intercommunicator, otherwise the caller's.
    pub fn partners(&self) -> usize {
        self.place.remote_size.unwrap_or(self.place.size)
    }

    /// One of the [`Builder::partners`], or `None` for the caller itself.
    pub fn partner(&self, rank: usize) -> Option<Member> {
        match self.place.remote_size {
            Some(_) => Some(Member::Remote(rank)),
            None => (rank != self.place.rank).then_some(Member::Local(rank)),
        }
    }

    /// Adds a phase that only `ranks` run, in which they are known by their indices.
    pub fn among(&mut self, ranks: &[usize], phase: impl FnOnce(&mut Self)) {
        let whole = self.place;
        let Some(rank) = ranks.iter().position(|&rank| rank == whole.rank) else { return };
        (self.place, self.ranks) = (Place { rank, size: ranks.len(), remote_size: None }, Some(ranks.to_vec()));
        phase(self);
        (self.place, self.ranks) = (whole, None);
    }

    fn resolve(&self, member: Member) -> Member {
        match (member, &self.ranks) {
            (Member::Local(index), Some(ranks)) => Member::Local(ranks[index]),
            _ => member,
        }
    }

    /// A new part of [`Region::Packed`].
    pub fn packed(&mut self, len: usize) -> Span {
        self.schedule.packed += len;
        Span { region: Region::Packed, offset: self.schedule.packed - len, len }
    }

    /// A new scratch region.
    pub fn scratch(&mut self, len: usize) -> Span {
        self.schedule.scratch.push(len);
        Span::new(Region::Scratch(self.schedule.scratch.len() - 1), len)
    }

    /// Scratch that every call returns again, for an operand that is received and combined at once.
    pub fn spare(&mut self, len: usize) -> Span {
        let regions = &mut self.schedule.scratch;
        let index = *self.spare.get_or_insert_with(|| {
            regions.push(0);
            regions.len() - 1
        });
        regions[index] = regions[index].max(len);
        Span::new(Region::Scratch(index), len)
    }

    pub fn send_to(&mut self, to: Member, data: Span) {
        self.started.sent += 1;
        self.schedule.steps.push(Step::Send { to: self.resolve(to), data });
    }

    pub fn receive_from(&mut self, from: Member, data: Span) {
        self.started.received += 1;
        self.schedule.steps.push(Step::Receive { from: self.resolve(from), data });
    }

    /// See [`Step::Meet`]. The later steps wait for it.
    pub fn meet(&mut self) {
        self.started.sent += 1;
        self.schedule.steps.push(Step::Meet);
        self.await_all();
    }

    pub fn send(&mut self, to: usize, data: Span) {
        self.send_to(Member::Local(to), data);
    }

    pub fn receive(&mut self, from: usize, data: Span) {
        self.receive_from(Member::Local(from), data);
    }

    /// Arms the later steps on the completion of all but `sends` and `receives` of the transfers so far.
    /// Counters do not tell which those are.
    pub fn await_all_but(&mut self, sends: usize, receives: usize) {
        let thresholds = Counters {
            sent: self.started.sent.saturating_sub(sends).max(self.awaited.sent),
            received: self.started.received.saturating_sub(receives).max(self.awaited.received),
        };
        if thresholds != self.awaited {
            self.awaited = thresholds;
            self.schedule.steps.push(Step::Await(thresholds));
        }
    }

    /// Arms the later steps on the completion of every transfer so far.
    pub fn await_all(&mut self) {
        self.await_all_but(0, 0);
    }

    /// Arms the later steps on the completion of every receive so far.
    pub fn await_receives(&mut self) {
        self.await_all_but(usize::MAX, 0);
    }

    /// Copies a span, unless it is where it should be.
    pub fn copy(&mut self, from: Span, to: Span) {
        if from != to {
            self.copy_each(from, to, 1, (0, 0));
        }
    }

    /// See [`Step::Copy`].
    pub fn copy_each(&mut self, from: Span, to: Span, times: usize, strides: (isize, isize)) {
        if times > 0 && from.len + to.len > 0 {
            self.schedule.steps.push(Step::Copy { from, to, times, strides });
        }
    }

    /// See [`Step::Combine`].
    pub fn combine(&mut self, left: Span, right: Span, out: Span) {
        if out.len > 0 {
            self.schedule.steps.push(Step::Combine { left, right, out });
        }
    }
}
