//! Runs a schedule on a team's messages.
//!
//! A schedule runs to its end even after an error, so that one rank's wrong count leaves no other rank waiting. The
//! error travels on in place of the data, so that no rank gets a wrong result without one. Only a death or a revocation
//! cuts it short, since every member hears of those. The rank then sends nothing more, in this collective or a later one.

use std::sync::Arc;

use super::workspace::{Incoming, Transfer, Workspace};
use crate::base::error::{Class, Error, Result};
use crate::base::handle::Ref;
use crate::coll::State;
use crate::coll::algorithm::Shape;
use crate::coll::algorithm::layout::Layout;
use crate::coll::call::{Blocks, check_size};
use crate::coll::nodes::across::Across;
use crate::coll::nodes::triggered::Triggered;
use crate::coll::purpose::Purpose;
use crate::coll::schedule::{Counters, Member, Place, Region, Span, Step};
use crate::coll::select::{self, Algorithm, Collective};
use crate::datatype::{Buffer, Datatype, HeldBuffer, Predefined};
use crate::error;
use crate::object::{Space, Team};
use crate::op::Reducer;
use crate::progress::{self, Mode, Owner, Pattern, Request};
use crate::runtime::deaths;

/// How a collective is called. Each form has a range of tags to itself: a persistent collective outlives any number of
/// others, and programs that grew up on MPICH may order blocking and nonblocking ones differently on each rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// The length of that range.
const TAGS_PER_FORM: i32 = 1 << 29;

/// No collective has more than six algorithms of one level, and far fewer calls than this can be pending.
const TAGS_PER_ALGORITHM: i32 = TAGS_PER_FORM / 8;

/// A fourth such range is divided among the purposes.
const FIRST_OWN_TAG: i32 = 3 * TAGS_PER_FORM;
const TAGS_PER_PURPOSE: i32 = TAGS_PER_FORM / Purpose::ALL.len() as i32;

/// The algorithm that selection gives for a call by messages on an intracommunicator's team.
#[inline]
pub fn preferred(team: &Team, collective: Collective, bytes: usize) -> Algorithm {
    let (state, selection) = (State::of(team), select::current());
    match &state.across {
        Some(across) => across.layout.choose(selection, collective, bytes),
        None if state.is_crowd => selection.when_crowded(collective, team.size(), bytes),
        None => selection.by_messages(collective, team.size(), bytes),
    }
}

/// The messages of one collective: their team and their tags.
#[derive(Clone)]
pub struct Channel {
    pub team: Arc<Team>,
    tag: i32,
    /// The tag within the local group of an intercommunicator.
    local_tag: i32,
    mode: Mode,
    /// Whether it runs on a revoked team too.
    is_parting: bool,
}

/// The tag for one use of a purpose, by a `number` that its ranks know without drawing it.
pub fn numbered_tag(purpose: Purpose, number: u64) -> i32 {
    FIRST_OWN_TAG + purpose as i32 * TAGS_PER_PURPOSE + (number % TAGS_PER_PURPOSE as u64) as i32
}

impl Channel {
    /// The channel of the team's next collective.
    pub fn new(team: &Arc<Team>, form: Form, purpose: Option<Purpose>) -> Self {
        let next = |team: &Team| team.next_tag(form as usize);
        let first = |purpose: Purpose| FIRST_OWN_TAG + purpose as i32 * TAGS_PER_PURPOSE;
        let draw = |team: &Team| match purpose {
            _ if team.is_founding() => next(team),
            None => form as i32 * TAGS_PER_FORM + next(team) % TAGS_PER_FORM,
            // These match in order. They draw nothing, so `MPI_Finalize` works after a broadcast that a rank left out.
            Some(purpose) if form == Form::Blocking => first(purpose),
            Some(purpose) => first(purpose) + 1 + next(team) % (TAGS_PER_PURPOSE - 1),
        };
        let tag = draw(team);
        let (local_tag, is_parting) =
            (team.local().map_or(tag, |local| draw(local)), purpose.is_some_and(|it| !it.may_share()));
        Self { team: team.clone(), tag, local_tag, mode: Mode::Standard, is_parting }
    }

    /// Prepares for one run of `collective`. Now and then that waits for its receivers, so that a flood of calls cannot
    /// fill their memory.
    pub fn pace(&mut self, collective: Collective) {
        self.mode = if State::of(&self.team).is_far_ahead(collective) { Mode::Synchronous } else { Mode::Standard };
    }

    pub fn place(&self) -> Place {
        let team = &self.team;
        Place { rank: team.rank(), size: team.size(), remote_size: team.is_inter().then(|| team.remote_size()) }
    }

    /// The algorithm for a call on this team.
    pub fn choose(&self, collective: Collective, bytes: usize) -> Algorithm {
        if self.team.is_inter() {
            return collective.algorithms()[0];
        }
        let algorithm = self.prefer(collective, bytes);
        select::count_use(collective, algorithm);
        algorithm
    }

    /// Like [`Channel::choose`], but it counts no call.
    pub fn prefer(&self, collective: Collective, bytes: usize) -> Algorithm {
        match preferred(&self.team, collective, bytes) {
            Algorithm::Triggered if self.triggered().is_none() => Algorithm::TwoLevel,
            algorithm => algorithm,
        }
    }

    /// Present if the team spans nodes.
    pub fn layout(&self) -> Option<&Arc<Layout>> {
        self.across().map(|across| &across.layout)
    }

    fn across(&self) -> Option<&Across> {
        State::of(&self.team).across.as_deref()
    }

    fn triggered(&self) -> Option<&Triggered> {
        self.across()?.triggered(&self.team, self.form()?)
    }

    /// The form, if the tags lie in the range of one. Those of a purpose do not.
    fn form(&self) -> Option<Form> {
        let form = [Form::Blocking, Form::Nonblocking, Form::Persistent].get((self.tag / TAGS_PER_FORM) as usize);
        form.copied().filter(|_| !self.team.is_founding())
    }

    /// The channel for one of a collective's algorithms. Ranks whose counts are so different that they choose different
    /// ones would otherwise take each other's messages, whose lengths may happen to fit.
    fn for_algorithm(mut self, collective: Collective, algorithm: Algorithm) -> Self {
        if self.form().is_some() {
            let place = collective.algorithms().iter().position(|&known| known == algorithm);
            let place = place.unwrap_or(if algorithm == Algorithm::Striped { 7 } else { 6 });
            self.local_tag ^= place as i32 * TAGS_PER_ALGORITHM;
        }
        self
    }

    fn address(&self, member: Member) -> (&Arc<Team>, usize, i32) {
        match member {
            Member::Local(rank) => (self.team.local().unwrap_or(&self.team), rank, self.local_tag),
            Member::Remote(rank) => (&self.team, rank, self.tag),
        }
    }
}

/// [`Blocks`] that keep their datatypes alive.
enum HeldBlocks {
    Absent,
    Even(HeldBuffer),
    Uneven(Vec<HeldBuffer>),
}

impl HeldBlocks {
    fn new(blocks: &Blocks) -> Self {
        match blocks {
            Blocks::Absent => Self::Absent,
            Blocks::Even(buffer) => Self::Even(buffer.hold()),
            Blocks::Uneven(buffers) => Self::Uneven(buffers.iter().map(|buffer| buffer.hold()).collect()),
        }
    }

    fn get(&self, block: usize) -> Buffer<'_> {
        match self {
            Self::Absent => unreachable!("a schedule names only the buffers that its call has"),
            Self::Even(buffer) => buffer.get(),
            Self::Uneven(buffers) => buffers[block].get(),
        }
    }
}

/// What a schedule's spans stand for.
pub struct Operands {
    send: HeldBlocks,
    receive: HeldBlocks,
    reducer: Option<Reducer>,
}

impl Operands {
    pub fn new(send: &Blocks, receive: &Blocks, reducer: Option<Reducer>) -> Self {
        Self { send: HeldBlocks::new(send), receive: HeldBlocks::new(receive), reducer }
    }

    fn scratch_element(&self) -> &Ref<Datatype> {
        self.reducer.as_ref().map_or(Datatype::predefined(Predefined::Byte), Reducer::datatype)
    }

    fn buffer(&self, span: Span, workspace: &Workspace) -> Buffer<'_> {
        let region = match span.region {
            _ if span.len == 0 => return Buffer::empty(),
            Region::Send => self.send.get(0),
            Region::Receive => self.receive.get(0),
            Region::SendBlock(block) => self.send.get(block),
            Region::ReceiveBlock(block) => self.receive.get(block),
            // SAFETY: the workspace is kept until its transfers have completed.
            Region::Scratch(index) => unsafe { Buffer::new(workspace.scratch(index), 0, self.scratch_element()) },
            // SAFETY: as for scratch.
            Region::Packed => unsafe { Buffer::bytes_at(workspace.packed(), 0) },
        };
        let size = region.datatype().size();
        debug_assert!(span.offset.is_multiple_of(size) && span.len.is_multiple_of(size));
        // SAFETY: a schedule's spans lie within their regions.
        unsafe { region.slice((span.offset / size) as isize, span.len / size) }
    }
}

/// A schedule on its way. It can be run again once it has finished.
pub struct Execution {
    pub channel: Channel,
    operands: Operands,
    /// Present until the execution is dropped.
    workspace: Option<Box<Workspace>>,
    /// The number of a triggered barrier.
    barrier: u64,
    next: usize,
    completed: Counters,
    /// The first error, or else the fault that has cut it short.
    error: Option<Error>,
}

impl Execution {
    pub fn new(channel: Channel, mut shape: Shape, algorithm: Algorithm, operands: Operands) -> Result<Self> {
        if algorithm.has_levels() && shape.layout.is_none() {
            shape.layout = channel.layout().cloned();
        }
        let channel = channel.for_algorithm(shape.collective, algorithm);
        let workspace = Workspace::obtain(channel.place(), shape, algorithm, operands.scratch_element())?;
        let barrier =
            (algorithm == Algorithm::Triggered).then(|| channel.triggered()).flatten().map_or(0, Triggered::enter);
        Ok(Self {
            channel,
            operands,
            workspace: Some(workspace),
            barrier,
            next: 0,
            completed: Counters::default(),
            error: None,
        })
    }

    /// Makes it pass on an error in place of its data, as if it had met one.
    pub fn spoil(&mut self) {
        self.error = Some(error!(NotSame, "a rank of this node has met a wrong count"));
    }

    fn workspace(&self) -> &Workspace {
        self.workspace.as_ref().expect("present until dropped")
    }

    pub fn collective(&self) -> Collective {
        self.workspace().shape.collective
    }

    /// Whether this rank combines anything with a function of the user's.
    pub fn calls_back(&self) -> bool {
        self.operands.reducer.as_ref().is_some_and(|reducer| reducer.kernel().is_none())
            && self.workspace().schedule.steps.iter().any(|step| matches!(step, Step::Combine { .. }))
    }

    /// The transfers under way. [`Execution::advance`] has nothing to do until one of them completes.
    pub fn blockers(&self) -> impl Iterator<Item = Request> {
        self.workspace().transfers.iter().map(|transfer| transfer.request)
    }

    /// The fault that has to cut it short, unless it has.
    #[inline]
    pub fn fault(&self) -> Option<Error> {
        if !deaths::is_troubled() || self.channel.is_parting || self.is_cut_short() {
            return None;
        }
        if self.next == 0 { self.channel.team.check() } else { self.channel.team.check_ongoing() }.err()
    }

    fn is_cut_short(&self) -> bool {
        self.error.as_ref().is_some_and(Error::is_fault)
    }

    #[cold]
    fn cut_short(&mut self, workspace: &Workspace, fault: Error) {
        self.channel.team.note_rupture(&fault);
        workspace.transfers.iter().for_each(|transfer| transfer.request.abort(&fault));
        (self.next, self.error) = (workspace.schedule.steps.len(), Some(fault));
    }

    /// Fires every step that it can. At the end it gives the outcome, and is ready to start again.
    pub fn advance(&mut self) -> Option<Result> {
        let mut workspace = self.workspace.take().expect("present until dropped");
        let finished = self.fire_steps(&mut workspace);
        self.workspace = Some(workspace);
        finished.then(|| {
            (self.next, self.completed) = (0, Counters::default());
            self.error.take().map_or(Ok(()), Err)
        })
    }

    fn fire_steps(&mut self, workspace: &mut Workspace) -> bool {
        if let Some(fault) = self.fault() {
            self.cut_short(workspace, fault);
        }
        while let Some(&step) = workspace.schedule.steps.get(self.next) {
            if let Step::Await(thresholds) = step {
                self.count_completions(workspace);
                if self.is_cut_short() {
                    break;
                } else if !self.completed.reach(thresholds) {
                    return false;
                }
            }
            if let Err(error) = self.fire(step, workspace) {
                self.error.get_or_insert(error);
            }
            self.next += 1;
        }
        self.count_completions(workspace);
        workspace.transfers.is_empty()
    }

    fn fire(&self, step: Step, workspace: &mut Workspace) -> Result {
        let buffer = |span| self.operands.buffer(span, workspace);
        match step {
            Step::Await(_) => {}
            Step::Meet => {
                return workspace.track(
                    self.channel.triggered().expect("it was chosen").meet(&self.channel.team, self.barrier),
                    None,
                );
            }
            Step::Send { to, data } => {
                let (team, rank, tag) = self.channel.address(to);
                let is_spoilt = self.error.is_some()
                    && !matches!(data.region, Region::Send | Region::SendBlock(_))
                    && (workspace.shape.collective.needs_exact_sizes() || self.relays_blocks(workspace));
                let data = if is_spoilt { misfit(data.len) } else { buffer(data) };
                let request = progress::send(team.route(Space::Collective, rank), tag, data, self.channel.mode);
                return workspace.track(request, None);
            }
            Step::Receive { from, data } => {
                let (team, rank, tag) = self.channel.address(from);
                let request = progress::receive(
                    Pattern::new(team, Space::Collective, Some(rank), Some(tag)),
                    buffer(data),
                    Owner::default,
                );
                let is_exact = workspace.shape.collective.needs_exact_sizes() || self.is_relayed(workspace);
                return workspace.track(request, Some(Incoming { from, len: data.len, is_exact }));
            }
            Step::Copy { from, to, times, strides } => {
                for time in 0..times as isize {
                    // SAFETY: a schedule copies only to the receive buffer and to scratch.
                    unsafe {
                        buffer(to.shifted(time * strides.1)).try_copy_from(buffer(from.shifted(time * strides.0)))
                    }?;
                }
                let is_exact = workspace.shape.collective.needs_exact_sizes();
                check_size(is_exact, format_args!("a block of the send buffer"), from.len, to.len)?;
            }
            Step::Combine { left, right, out } => {
                let (reducer, out) = (self.operands.reducer.as_ref().expect("a reduction has one"), buffer(out));
                // SAFETY: the three spans are equally long, and are the same or do not overlap.
                unsafe { reducer.combine(buffer(left), buffer(right), out) };
            }
        }
        Ok(())
    }

    /// Whether it is an `MPI_Allgatherv` in which ranks pass on each other's blocks.
    fn relays_blocks(&self, workspace: &Workspace) -> bool {
        workspace.shape.collective == Collective::Allgatherv
            && workspace.algorithm() != Algorithm::Direct
            && !self.channel.team.is_inter()
    }

    /// Whether the receive that fires now is for such blocks, which are passed on whole. On one level the first is never.
    fn is_relayed(&self, workspace: &Workspace) -> bool {
        let is_first =
            || !workspace.schedule.steps[..self.next].iter().any(|step| matches!(step, Step::Receive { .. }));
        self.relays_blocks(workspace) && (workspace.algorithm().has_levels() || !is_first())
    }

    fn count_completions(&mut self, workspace: &mut Workspace) {
        let mut fault = None;
        for Transfer { request, incoming } in
            workspace.transfers.extract_if(.., |transfer| transfer.request.is_complete())
        {
            let (status, mut outcome) = request.finish();
            match incoming {
                None => self.completed.sent += 1,
                Some(Incoming { from: Member::Local(rank) | Member::Remote(rank), len: expected, is_exact }) => {
                    self.completed.received += 1;
                    outcome = match outcome {
                        Ok(()) if is_exact && status.bytes == 0 && expected > 0 => Err(error!(
                            NotSame,
                            "rank {rank} has 0 bytes or has met a wrong count, but this rank's count and datatype describe {expected}"
                        )),
                        Ok(()) => {
                            check_size(is_exact, format_args!("the message from rank {rank}"), status.bytes, expected)
                        }
                        Err(cause) if cause.class() == Class::Truncate => Err(error!(
                            Truncate,
                            "the message from rank {rank} has more than the {expected} bytes that this rank's count and datatype describe"
                        )),
                        other => other,
                    };
                }
            }
            match outcome {
                Ok(()) => {}
                Err(error) if error.is_fault() => fault = Some(error),
                Err(error) => _ = self.error.get_or_insert(error),
            }
        }
        if let Some(fault) = fault.filter(|_| !self.is_cut_short()) {
            self.cut_short(workspace, fault);
        }
    }
}

/// What a rank sends in place of `len` bytes that an error has spoilt: a message whose length gives its receiver an
/// error too.
#[cold]
fn misfit(len: usize) -> Buffer<'static> {
    static BYTE: u8 = 0;
    // SAFETY: sending only reads.
    unsafe { Buffer::bytes_at((&raw const BYTE).cast_mut(), usize::from(len == 0)) }
}

impl Drop for Execution {
    fn drop(&mut self) {
        match self.workspace.take() {
            Some(workspace) if workspace.transfers.is_empty() => workspace.release(),
            // Transfers that are under way still use its scratch.
            unfinished => std::mem::forget(unfinished),
        }
    }
}
