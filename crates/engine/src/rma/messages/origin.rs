//! The origin's side of the message path: its channels in one window, and when they send and wait.
//!
//! A channel exists from the first use of its target, and a flush of all looks only at those with work. For an off-node
//! target short operations are held back until the origin waits or polls, and long puts and gets are ordinary messages
//! between the two buffers, unless the [NIC](nic) takes them.
//! An on-node target gets each order at once, and its helper is rung if no answer comes.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::channel::{Channel, Depth, Goal, Waiter};
use super::nic::{self, Key};
use crate::base::error::{Error, Result};
use crate::object::Team;
use crate::progress::{self, Awaited, Lane, Owner, Request};
use crate::rma::access::Pending;
use crate::rma::operation::{Action, Operation, PIECE};
use crate::rma::wire::batch::Command;
use crate::rma::wire::courier::{Courier, Flow};
use crate::rma::wire::order::{self, Writer};
use crate::runtime::{self, deaths};
use crate::sys::sync::Mutex;
use crate::transport::Doorbell;
use crate::transport::fabric::Transfer;

/// An on-node target that is inside MPI answers sooner than this, and waking its helper would cost more.
const GRACE: Duration = Duration::from_micros(10);

pub struct Origin {
    team: Arc<Team>,
    /// Whether the members let the NIC do puts and gets.
    pub uses_nic: bool,
    /// The lane is never entered while this is held.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    contacts: FxHashMap<usize, Contact>,
    /// The ranks whose channels may be unsettled.
    busy: Vec<usize>,
    /// Whether a task will send what is held.
    will_send: bool,
    fences: u64,
    /// In an epoch of `MPI_Win_lock_all`: the off-node ranks that have been asked for their lock.
    locked_late: Option<Vec<usize>>,
    /// Why it has given up all its channels.
    fault: Option<Error>,
}

#[derive(Default)]
struct Contact {
    channel: Channel,
    is_on_node: bool,
    is_busy: bool,
    is_locked_late: bool,
    /// Whether a task is watching for a silent target.
    is_watched: bool,
    /// Whether a task is completing the requests of transfers.
    is_followed: bool,
    has_asked_for_key: bool,
    key: Option<Key>,
}

/// Makes an operation's request, if it has an `owner` to want one.
fn waiter(owner: Option<Owner>, rank: usize, operation: &Operation) -> Result<Option<Waiter>> {
    let waiter = |request| Waiter { request, rank, address: operation.target.origin };
    owner.map(|owner| Request::new(owner, None).map(waiter)).transpose()
}

fn pending(waiter: Option<Waiter>) -> Pending {
    waiter.map_or(Pending::None, |waiter| Pending::Request(waiter.request))
}

impl State {
    fn busy_contact(&mut self, rank: usize) -> &mut Contact {
        let contact = self.contacts.entry(rank).or_default();
        if !mem::replace(&mut contact.is_busy, true) {
            self.busy.push(rank);
        }
        contact
    }

    /// The channel for an operation on an off-node rank, on which any lock that is owed has been asked for.
    fn off_node_channel(&mut self, rank: usize) -> &mut Channel {
        let (fences, locks_late) = (self.fences, self.locked_late.is_some());
        if locks_late && !mem::replace(&mut self.busy_contact(rank).is_locked_late, true) {
            self.busy_contact(rank).channel.push(fences, Command::LockLate, |_| ());
            self.locked_late.get_or_insert_default().push(rank);
        }
        &mut self.busy_contact(rank).channel
    }

    fn aim(&mut self, lane: &mut Lane, courier: Courier, depth: Depth) -> Option<Goal> {
        let contact = self.contacts.get_mut(&courier.rank).filter(|_| self.fault.is_none())?;
        // An on-node target hears of the epoch's end through shared memory, which would overtake the orders.
        let depth = if contact.is_on_node { Depth::Target } else { depth };
        Some(contact.channel.aim(lane, courier, self.fences, depth))
    }

    /// Aims on every busy channel, and strikes the settled ones off the list.
    fn aim_all(&mut self, lane: &mut Lane, team: &Team, depth: Depth) -> Vec<(usize, Goal)> {
        let mut busy = mem::take(&mut self.busy);
        busy.retain(|rank| {
            let contact = self.contacts.get_mut(rank).expect("a busy rank has one");
            contact.is_busy = !contact.channel.is_settled();
            contact.is_busy
        });
        let goals = busy.iter().filter_map(|&rank| Some((rank, self.aim(lane, Courier { team, rank }, depth)?)));
        let goals = goals.collect();
        self.busy = busy;
        goals
    }
}

impl Origin {
    pub fn new(team: Arc<Team>, uses_nic: bool) -> Self {
        Self { team, uses_nic, state: Mutex::default() }
    }

    fn courier(&self, rank: usize) -> Courier<'_> {
        Courier { team: &self.team, rank }
    }

    fn with<R>(&self, work: impl FnOnce(&mut Lane, &mut State) -> R) -> R {
        self.team.lane().with(|lane| work(lane, &mut self.state.lock()))
    }

    /// Makes progress until `attempt` gives something, which depends on `rank`.
    fn wait_for<R>(&self, rank: usize, mut attempt: impl FnMut(&mut Lane, &mut State) -> Option<R>) -> Result<R> {
        let mut result = None;
        let waited = progress::wait_for(
            || Awaited::member(&self.team, rank),
            || {
                result = self.with(|lane, state| state.fault.clone().map(Err).or_else(|| attempt(lane, state).map(Ok)));
                result.is_some()
            },
        );
        waited.and_then(|()| result.expect("the wait has ended")).inspect_err(|fault| self.give_up_and_wait(fault))
    }

    /// Ends all operations with a fault, now and from now on.
    #[cold]
    pub fn give_up(&self, lane: &mut Lane, fault: &Error) {
        let state = &mut *self.state.lock();
        if state.fault.is_none() {
            state.fault = Some(fault.clone());
            state.contacts.values_mut().for_each(|contact| contact.channel.give_up(lane, fault));
        }
    }

    /// The same, and afterwards nothing uses the program's buffers.
    #[cold]
    pub fn give_up_and_wait(&self, fault: &Error) {
        self.team.lane().with(|lane| self.give_up(lane, fault));
        progress::wait_out(|| {
            self.with(|lane, state| {
                state.contacts.values_mut().for_each(|contact| _ = contact.channel.end_transfers(lane));
                !state.contacts.values().any(|contact| contact.channel.has_transfers())
            })
        });
    }

    /// Fails if it has given up.
    fn check(&self) -> Result {
        let fault = deaths::is_troubled().then(|| self.state.lock().fault.clone()).flatten();
        fault.inspect(|fault| self.give_up_and_wait(fault)).map_or(Ok(()), Err)
    }

    /// Runs `work` once the channel to `rank` has room.
    fn with_room<R>(&self, rank: usize, mut work: impl FnMut(&mut Lane, &mut State) -> R) -> Result<R> {
        self.wait_for(rank, |lane, state| state.busy_contact(rank).channel.has_room(lane).then(|| work(lane, state)))
    }

    /// Starts an operation on a rank of this node, whose helper thread is woken by `helper`. If the target buffer may be
    /// on a GPU, a long put or get is an ordinary message, which can go from GPU to GPU.
    pub fn start_on_node(
        self: &Arc<Self>,
        rank: usize,
        helper: &'static Doorbell,
        operation: &Operation,
        is_guarded: bool,
        owner: Option<Owner>,
    ) -> Result<Pending> {
        if is_guarded && matches!(operation.action, Action::Put | Action::Get) && operation.len > PIECE {
            let waiter = waiter(owner, rank, operation)?;
            self.start_transfer(rank, true, operation, waiter)?;
            let was_watched = mem::replace(&mut self.state.lock().busy_contact(rank).is_watched, true);
            if !was_watched {
                self.clone().watch(rank, helper);
            }
            return Ok(pending(waiter));
        }
        if operation.given.is_on_device() {
            return operation.with_given_on_host(|it| self.start_on_node(rank, helper, it, false, owner));
        }
        let (writer, waiter) = (Writer::new(operation), waiter(operation.fetched.and(owner), rank, operation)?);
        for piece in writer.pieces() {
            let was_watched = self.with_room(rank, |lane, state| {
                let (fences, contact) = (state.fences, state.busy_contact(rank));
                contact.is_on_node = true;
                contact.channel.push_order(fences, operation, &writer, piece.clone(), waiter);
                contact.channel.send(lane, self.courier(rank), fences, true);
                mem::replace(&mut contact.is_watched, true)
            })?;
            if !was_watched {
                self.clone().watch(rank, helper);
            }
        }
        Ok(pending(waiter))
    }

    /// Keeps an on-node target's helper awake for as long as answers are due and do not come.
    fn watch(self: Arc<Self>, rank: usize, helper: &'static Doorbell) {
        let (mut answered, mut since) = (0, Instant::now());
        progress::spawn(move || {
            let mut state = self.state.lock();
            let Contact { channel, is_watched, .. } = state.contacts.get_mut(&rank).expect("it has been sent orders");
            *is_watched = channel.awaits_answer();
            if !*is_watched {
                return progress::TaskState::Done;
            }
            if mem::replace(&mut answered, channel.answered()) != answered {
                since = Instant::now();
            }
            drop(state);
            if !runtime::is_crowded() && since.elapsed() < GRACE {
                return progress::TaskState::Progressed;
            }
            // Pairs with the fence of arming: the helper sees the orders, or this sees that it sleeps.
            fence(SeqCst);
            helper.ring();
            progress::TaskState::Idle
        });
    }

    /// Starts an operation on a rank of another node.
    pub fn start_off_node(
        self: &Arc<Self>,
        rank: usize,
        operation: &Operation,
        owner: Option<Owner>,
    ) -> Result<Pending> {
        if self.uses_nic
            && let Some(transfer) = nic::transfer_for(operation)
            && let Some(started) =
                self.with_room(rank, |lane, state| self.try_nic(lane, state, rank, transfer, &owner))?
        {
            return started;
        }
        if matches!(operation.action, Action::Put | Action::Get) && operation.len > PIECE {
            let waiter = waiter(owner, rank, operation)?;
            self.start_transfer(rank, false, operation, waiter)?;
            return Ok(pending(waiter));
        }
        if operation.given.is_on_device() {
            return operation.with_given_on_host(|it| self.hold_orders(rank, it, owner));
        }
        self.hold_orders(rank, operation, owner)
    }

    #[inline]
    fn hold_orders(self: &Arc<Self>, rank: usize, operation: &Operation, owner: Option<Owner>) -> Result<Pending> {
        let (writer, waiter) = (Writer::new(operation), waiter(operation.fetched.and(owner), rank, operation)?);
        for piece in writer.pieces() {
            self.with_room(rank, |lane, state| {
                let (fences, channel) = (state.fences, state.off_node_channel(rank));
                channel.push_order(fences, operation, &writer, piece.clone(), waiter);
                if channel.is_full() || waiter.is_some() {
                    channel.send(lane, self.courier(rank), fences, false);
                } else if !mem::replace(&mut state.will_send, true) {
                    let this = self.clone();
                    lane.spawn(move || this.send_held());
                }
            })?;
        }
        Ok(pending(waiter))
    }

    /// Starts an operation on the NIC, if that may take it now. If not, a message must follow.
    fn try_nic(
        self: &Arc<Self>,
        lane: &mut Lane,
        state: &mut State,
        rank: usize,
        transfer: Transfer,
        owner: &Option<Owner>,
    ) -> Option<Result<Pending>> {
        let is_favored = state.off_node_channel(rank).favors_nic(transfer.len);
        let (fences, contact) = (state.fences, state.busy_contact(rank));
        if !mem::replace(&mut contact.has_asked_for_key, true) {
            contact.channel.push(fences, Command::Expose, |_| ());
        }
        let keyed = nic::keyed(transfer, contact.key.filter(|_| is_favored)?);
        // SAFETY: the user has given the buffer up until the operation is complete, for which the channel waits.
        let access = unsafe { lane.start_access(self.team.remote_group().peer(rank), keyed) }?;
        let request = owner.clone().filter(|_| !transfer.is_buffered()).map(|owner| lane.create_request(owner, None));
        let address = transfer.remote.address as usize;
        let waiter = request.transpose().map(|request| request.map(|request| Waiter { request, rank, address }));
        contact.channel.add_access(access, transfer.is_buffered(), *waiter.as_ref().unwrap_or(&None));
        if matches!(waiter, Ok(Some(_))) {
            self.follow(lane, state, rank);
        }
        Some(waiter.map(pending))
    }

    pub fn learn_key(&self, rank: usize, key: Key) {
        self.state.lock().busy_contact(rank).key = Some(key);
    }

    /// Notes that `MPI_Win_start` has begun an epoch on an off-node rank.
    pub fn note_start(&self, rank: usize) {
        if self.uses_nic {
            self.state.lock().busy_contact(rank).channel.note_start();
        }
    }

    /// Waits for the NIC's operations on `rank`, which a command that ends their epoch would overtake.
    fn await_nic(&self, rank: usize) {
        if self.uses_nic
            && let Err(error) =
                self.wait_for(rank, |lane, state| state.busy_contact(rank).channel.is_off_nic(lane).then_some(()))
        {
            self.fail(rank, error);
        }
    }

    fn send_held(&self) -> progress::TaskState {
        self.with(|lane, state| {
            state.will_send = false;
            state.aim_all(lane, &self.team, Depth::Origin);
        });
        progress::TaskState::Done
    }

    /// The command and the message start in one stay in the lane, so the target matches them by their order alone.
    fn start_transfer(
        self: &Arc<Self>,
        rank: usize,
        is_on_node: bool,
        operation: &Operation,
        waiter: Option<Waiter>,
    ) -> Result {
        let courier = self.courier(rank);
        self.with_room(rank, |lane, state| {
            state.busy_contact(rank).is_on_node = is_on_node;
            let fences = state.fences;
            let channel = if is_on_node { &mut state.busy_contact(rank).channel } else { state.off_node_channel(rank) };
            let command = if operation.fetched.is_some() { Command::Send } else { Command::Receive };
            channel.push(fences, command, |held| order::write_area(operation, held));
            channel.send(lane, courier, fences, is_on_node);
            let transfer = match operation.fetched {
                Some(fetched) => courier.receive_data(lane, Flow::Get, fetched),
                None => courier.send_data(lane, Flow::Put, operation.given),
            };
            channel.add_transfer(transfer, operation.fetched.is_some(), waiter);
            if waiter.is_some() {
                self.follow(lane, state, rank);
            }
        })
    }

    /// Makes sure that a task completes the requests of a channel's transfers.
    fn follow(self: &Arc<Self>, lane: &mut Lane, state: &mut State, rank: usize) {
        if !mem::replace(&mut state.busy_contact(rank).is_followed, true) {
            let this = self.clone();
            lane.spawn(move || this.follow_transfers(rank));
        }
    }

    /// One turn of the task that completes the requests of a channel's transfers.
    fn follow_transfers(&self, rank: usize) -> progress::TaskState {
        self.with(|lane, state| {
            let contact = state.contacts.get_mut(&rank).expect("it has had transfers");
            let has_moved = contact.channel.end_transfers(lane);
            contact.is_followed = contact.channel.has_transfers();
            match (contact.is_followed, has_moved) {
                (false, _) => progress::TaskState::Done,
                (true, true) => progress::TaskState::Progressed,
                (true, false) => progress::TaskState::Idle,
            }
        })
    }

    /// Sends a command that begins or ends an epoch on an off-node rank, in one message with what completing needs.
    pub fn send_command(&self, rank: usize, command: Command, depth: Depth) {
        self.await_nic(rank);
        self.with(|lane, state| {
            let fences = state.fences;
            state.busy_contact(rank).channel.push(fences, command, |_| ());
            state.aim(lane, self.courier(rank), depth);
        });
    }

    /// From now on the first operation on each off-node rank asks for a shared lock.
    pub fn lock_late(&self) {
        self.state.lock().locked_late = Some(Vec::new());
    }

    /// Lets the next flush give those locks back.
    pub fn unlock_late(&self) {
        let ranks = self.state.lock().locked_late.take().unwrap_or_default();
        ranks.iter().for_each(|&rank| self.await_nic(rank));
        let state = &mut *self.state.lock();
        for rank in ranks {
            let (fences, contact) = (state.fences, state.busy_contact(rank));
            contact.is_locked_late = false;
            contact.channel.push(fences, Command::UnlockShared, |_| ());
        }
    }

    fn reach(&self, rank: usize, goal: Goal) -> Result {
        self.wait_for(rank, |lane, state| {
            state.contacts.get_mut(&rank).expect("it has a goal").channel.outcome(lane, goal)
        })?
    }

    pub fn complete(&self, rank: usize, depth: Depth) -> Result {
        let goal = self.with(|lane, state| state.aim(lane, self.courier(rank), depth));
        goal.map_or_else(|| self.check(), |goal| self.reach(rank, goal))
    }

    pub fn complete_all(&self, depth: Depth) -> Result {
        if self.state.lock().busy.is_empty() {
            return self.check();
        }
        let goals = self.with(|lane, state| state.aim_all(lane, &self.team, depth));
        goals.into_iter().map(|(rank, goal)| self.reach(rank, goal)).fold(Ok(()), Result::and).and(self.check())
    }

    /// Sends what is held, and gives how many batches each rank has ever been sent. Later ones wait at their target
    /// until it has got through this fence.
    pub fn enter_fence(&self) -> Vec<u64> {
        let mut counts = vec![0; self.team.size()];
        self.with(|lane, state| {
            state.aim_all(lane, &self.team, Depth::Origin);
            state.contacts.iter().for_each(|(&rank, contact)| counts[rank] = contact.channel.sent());
            state.fences += 1;
        });
        counts
    }

    /// Waits until the targets have taken every command.
    pub fn drain(&self) {
        let mut state = self.state.lock();
        for rank in Vec::from_iter(state.contacts.keys().copied()) {
            state.busy_contact(rank).channel.doubt_all();
        }
        drop(state);
        // Every epoch has ended, and so has reported its failures.
        _ = self.complete_all(Depth::Target);
    }

    pub fn accept(&self, lane: &mut Lane, rank: usize, answer: &[u8]) {
        let mut state = self.state.lock();
        if state.fault.is_none() {
            state.busy_contact(rank).channel.accept(lane, answer);
        }
    }

    /// Keeps an error for the next call that completes operations on `rank`.
    pub fn fail(&self, rank: usize, error: Error) {
        self.state.lock().busy_contact(rank).channel.fail(error);
    }
}
