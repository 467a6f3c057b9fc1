//! The deadlock detector, which also says what long waits are for. `docs/troubleshooting/debugging.md` is
//! the manual.
//!
//! All of it is done by threads that have slept in a wait for a while, between two of their sleeps. A process is
//! *dormant* when nothing in it has moved for a time and no other thread works. Only then does it take part in a
//! [`wave`].

mod describe;
mod doubts;
mod verdict;
mod wave;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant, SystemTime};
use std::{env, mem};

pub use doubts::{Offload, may_be_in_two_calls, note_open_port, note_overlapping_calls};
use skein_settings::OnDeadlock;

use self::doubts::{Doubts, Sightings};
use self::verdict::Judge;
use self::wave::{Answer, Signal, Wave};
use super::lane::{self, Lane};
use super::lanes::LaneId;
use super::service::Service;
use super::wait::Awaited;
use crate::diagnosis::{RankState, Stack, Wait};
use crate::object::{Context, Route, Space, comm};
use crate::runtime::{self, Job, call, deaths};
use crate::sys::sync::Mutex;
use crate::sys::{python, threads, timer};
use crate::transport::Peer;
use crate::transport::off_node::{DEADLOCK_CONTEXT, Traffic};

/// How long a thread is a [`Sleeper`], and nothing moves, before the state tells of its wait. No delay is
/// shorter, so that the clocks of one-sided locks have run out.
const SETTLING: Duration = Duration::from_millis(100);

/// After this many looks a thread has polled and tested since the count began: the first may follow an earlier test.
const FRESH_LOOKS: u32 = 2;

/// The record of calls is the process's, so it cannot name those of several threads.
const SOME_CALL: &str = "an MPI call";

/// The tags of the messages between detectors.
const QUESTION: i32 = 0;
const ANSWER: i32 = 1;
const RANK_STATE: i32 = 2;

/// Above these bits a tag counts the dead ranks that its sender knew of. Each death makes a new tree.
const TAG_BITS: u32 = 2;

/// All that the detector keeps for the process.
struct Shared {
    detector: Mutex<Option<Detector>>,
    /// Tags and data. It is filled inside the lane, where `detector` must not be locked.
    mail: Mutex<Vec<(i32, Vec<u8>)>>,
    task_has_moved: AtomicBool,
    /// How many [`Sleeper`]s there have been.
    sleeps: AtomicU32,
    calls_may_overlap: AtomicBool,
    has_opened_port: AtomicBool,
    /// How many [`Offload`]s are held.
    offloads: AtomicUsize,
}

static SHARED: Shared = Shared {
    detector: Mutex::new(None),
    mail: Mutex::new(Vec::new()),
    task_has_moved: AtomicBool::new(false),
    sleeps: AtomicU32::new(0),
    calls_may_overlap: AtomicBool::new(false),
    has_opened_port: AtomicBool::new(false),
    offloads: AtomicUsize::new(0),
};

/// A wait that has lasted. Dropping it says that the wait is over.
pub(super) struct Sleeper(NonZeroU32);

struct Sleep {
    id: NonZeroU32,
    thread: i32,
    awaited: Awaited,
    wait: Wait,
    /// How often its thread has looked since anything moved or a signal of the wave came.
    looks: u32,
}

struct Detector {
    /// Without any waits.
    identity: RankState,
    sleeps: Vec<Sleep>,
    /// What [`Lane::movement`] was last seen to be.
    movement: u64,
    /// The same for the lanes past the first, together.
    movement_elsewhere: u64,
    /// When anything last moved, or a sleep began or ended.
    still_since: Instant,
    /// Since the last answer.
    has_stirred: bool,
    /// Since the last answer, a sleep has begun or ended, or the doubts have changed.
    has_changed: bool,
    is_described: bool,
    /// The outcome of the last survey, and when that was new.
    doubts: Option<Doubts>,
    doubts_since: Instant,
    sightings: Sightings,
    /// Looking at all threads takes time, so it is not repeated before this.
    next_survey: Instant,
    mail: Vec<(i32, Vec<u8>)>,
    /// The ranks that have died, in ascending order. The wave numbers only the others.
    dead: Vec<u32>,
    failures_seen: usize,
    wave: Wave,
    /// The lowest living rank has one.
    judge: Option<Judge>,
}

struct Mailbox;

impl Service for Mailbox {
    fn serve(&self, _: &mut Lane, _: usize, tag: i32, data: &[u8]) {
        SHARED.mail.lock().push((tag, data.into()));
    }
}

/// Part of opening the lane.
pub(super) fn open(lane: &mut Lane) {
    let Some(job) = Job::get() else { return };
    debug_assert_eq!(DEADLOCK_CONTEXT, Space::Service.of(Context::COMMON.id()));
    lane.services.insert(DEADLOCK_CONTEXT, Arc::new(Mailbox));
    let program = env::current_exe().unwrap_or_default().file_name().unwrap_or_default().to_string_lossy().into();
    let identity = RankState {
        job: Peer::me().address().job,
        rank: job.rank as u32,
        size: job.size as u32,
        pid: std::process::id(),
        birth: threads::birth("self"),
        host: runtime::host_name(),
        program,
        lister: describe::list_pending as extern "C" fn() -> _ as usize,
        thread: nix::unistd::gettid().as_raw(),
        script: python::Thread::current(),
        ..RankState::default()
    };
    call::set_note(&identity.to_bytes());
    let now = Instant::now();
    *SHARED.detector.lock() = Some(Detector {
        identity,
        sleeps: Vec::new(),
        movement: 0,
        movement_elsewhere: 0,
        still_since: now,
        has_stirred: true,
        is_described: false,
        has_changed: true,
        doubts: None,
        doubts_since: now,
        sightings: Sightings::default(),
        mail: Vec::new(),
        next_survey: now,
        dead: Vec::new(),
        failures_seen: 0,
        wave: Wave::new(job.rank, job.size),
        judge: (job.rank == 0).then(Judge::new),
    });
}

/// Tasks may move without a trace in the lane.
#[inline]
pub(super) fn note_moved_task() {
    SHARED.task_has_moved.store(true, Relaxed);
}

fn with_detector(work: impl FnOnce(&mut Detector)) {
    SHARED.detector.lock().as_mut().map(work);
}

impl Sleeper {
    pub fn new(awaited: Awaited) -> Self {
        let id = NonZeroU32::MIN.saturating_add(SHARED.sleeps.fetch_add(1, Relaxed));
        let call = call::latest().filter(|call| !call.has_returned).map_or(SOME_CALL.into(), |call| call.name);
        let since = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let wait = Wait { call, since, stack: Stack::here(), ..Wait::default() };
        with_detector(|detector| {
            detector.sleeps.push(Sleep { id, thread: nix::unistd::gettid().as_raw(), awaited, wait, looks: 0 });
            detector.note_change();
        });
        Self(id)
    }

    /// Called before each sleep, when polls have found nothing and the wait is not over.
    pub fn look(&self) {
        with_detector(Detector::look);
    }
}

impl Drop for Sleeper {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        with_detector(|detector| {
            detector.sleeps.retain(|sleep| sleep.id != self.0);
            detector.note_change();
            call::set_note(&detector.identity.to_bytes());
        });
    }
}

impl Lane {
    fn traffic(&mut self) -> Traffic {
        self.endpoint.off_node().map(|off_node| off_node.traffic()).unwrap_or_default()
    }

    /// Changes with all that could matter to another rank, or to a wait.
    fn movement(&mut self) -> u64 {
        let (written, read) = (self.endpoint.written(), self.counters.cma_bytes + self.counters.mapped_bytes);
        let state = (written, read, self.traffic(), self.entries.completions, self.matching.unexpected());
        BuildHasherDefault::<DefaultHasher>::default().hash_one(state)
    }
}

/// The movement of the lanes past the first, and whether they have anything to do. Sweeps may be late for that. One that
/// is occupied moves.
fn other_lanes() -> (u64, bool) {
    let look = |lane: &mut Lane| (lane.movement(), !lane.is_idle() || !lane.entries.woken.is_empty());
    let looks =
        LaneId::all().skip(1).map(|lane| if lane.is_occupied() { (timer::now(), true) } else { lane.with(look) });
    looks.fold((0, false), |(sum, any), (movement, has_work)| (sum.wrapping_add(movement), any || has_work))
}

impl Detector {
    fn stir(&mut self) {
        (self.still_since, self.has_stirred, self.is_described) = (Instant::now(), true, false);
        self.forget_looks();
    }

    fn forget_looks(&mut self) {
        self.sleeps.iter_mut().for_each(|sleep| sleep.looks = 0);
    }

    /// Whether every wait has been tested lately. Another thread's may be over without that thread having run yet.
    fn are_waits_confirmed(&self) -> bool {
        self.sleeps.len() == 1 || self.sleeps.iter().all(|sleep| sleep.looks >= FRESH_LOOKS)
    }

    fn note_change(&mut self) {
        self.stir();
        (self.has_changed, self.doubts) = (true, None);
        self.sightings.clear();
    }

    fn notice(&mut self, movement: u64) {
        if mem::replace(&mut self.movement, movement) != movement || SHARED.task_has_moved.swap(false, Relaxed) {
            self.stir();
        }
    }

    fn look(&mut self) {
        let me = nix::unistd::gettid().as_raw();
        for sleep in self.sleeps.iter_mut().filter(|sleep| sleep.thread == me) {
            sleep.looks = sleep.looks.saturating_add(1);
        }
        let (movement, traffic, has_chores) = lane::with(|lane| (lane.movement(), lane.traffic(), lane.has_chores()));
        let (elsewhere, has_chores_elsewhere) = other_lanes();
        let has_chores = has_chores || has_chores_elsewhere;
        if mem::replace(&mut self.movement_elsewhere, elsewhere) != elsewhere {
            self.stir();
        }
        self.notice(movement);
        self.heed_deaths();
        if self.still_since.elapsed() >= SETTLING && !mem::replace(&mut self.is_described, true) {
            call::set_note(&self.rank_state().to_bytes());
        }
        let settings = &skein_settings::get().debugging;
        let may_end_alone = self.sleeps.iter().any(|sleep| matches!(sleep.awaited, Awaited::Outside));
        let is_still = self.still_since.elapsed() >= settings.deadlock_delay.max(SETTLING)
            && !has_chores
            && traffic.transfers == 0;
        self.read_mail();
        // Passing rank states on may itself keep the lane moving.
        if (is_still || self.wave.wants_rank_states()) && !may_end_alone && settings.deadlock != OnDeadlock::Off {
            self.take_part(traffic.sent.wrapping_sub(traffic.received));
        }
    }

    /// Begins anew without the ranks that have died.
    fn heed_deaths(&mut self) {
        let (failures, RankState { job, rank, size, .. }) =
            (deaths::failures_after(self.failures_seen), &self.identity);
        self.failures_seen += failures.len();
        let before = self.dead.len();
        self.dead.extend(failures.into_iter().filter(|name| name.0 == *job).map(|name| name.1));
        if self.dead.len() > before {
            self.dead.sort_unstable();
            let place = *rank as usize - self.dead.partition_point(|dead| dead < rank);
            self.wave = Wave::new(place, *size as usize - self.dead.len());
            self.judge = (place == 0).then(Judge::new);
            self.note_change();
        }
    }

    /// Mail rests for one look, so that an answer always follows a poll and a test that came after the question.
    fn read_mail(&mut self) {
        let fresh = mem::take(&mut *SHARED.mail.lock());
        for (tag, data) in mem::replace(&mut self.mail, fresh) {
            self.forget_looks();
            match tag % (1 << TAG_BITS) {
                _ if (tag >> TAG_BITS) as usize > self.dead.len() => self.mail.push((tag, data)),
                _ if ((tag >> TAG_BITS) as usize) < self.dead.len() => {}
                QUESTION => self.wave.hear(Signal::Question { rank_states: data == [1] }),
                ANSWER => self.wave.hear(Signal::Answer(bytemuck::pod_read_unaligned(&data))),
                _ => self.pass_up(&data),
            }
        }
    }

    fn take_part(&mut self, in_network: u64) {
        if let Some(question) = self.judge.as_ref().filter(|_| !self.wave.is_asked()).and_then(Judge::question) {
            self.wave.hear(question);
            self.forget_looks();
        }
        if let Some(Signal::Question { rank_states }) = self.wave.take_question() {
            self.wave.children().for_each(|child| self.send(child, QUESTION, &[rank_states.into()]));
        }
        let is_due = self.wave.is_due() && self.are_waits_confirmed();
        let Some(doubts) = is_due.then(|| self.doubts_if_dormant()).flatten() else { return };
        let has_changed = mem::take(&mut self.has_changed);
        let own = if self.wave.wants_rank_states() {
            self.pass_up(&RankState { doubts, ..self.rank_state() }.to_bytes());
            self.has_stirred = true;
            Answer { stirred: has_changed.into(), in_network: 0 }
        } else {
            Answer { stirred: (mem::take(&mut self.has_stirred) || has_changed).into(), in_network }
        };
        let answer = self.wave.conclude(own);
        if let Some(parent) = self.wave.parent() {
            self.send(parent, ANSWER, bytemuck::bytes_of(&answer));
        } else if let Some(judge) = &mut self.judge {
            judge.consider(answer, &self.dead);
        }
    }

    fn doubts_if_dormant(&mut self) -> Option<Vec<String>> {
        let (now, delay) = (Instant::now(), skein_settings::get().debugging.deadlock_delay);
        if now < self.next_survey {
            return None;
        }
        let sleepers = Vec::from_iter(self.sleeps.iter().map(|sleep| sleep.thread));
        let earlier = mem::replace(&mut self.doubts, Doubts::survey(&sleepers, &mut self.sightings));
        if !self.doubts.as_ref().zip(earlier).is_some_and(|(doubts, earlier)| doubts.is_like(&earlier)) {
            (self.doubts_since, self.has_changed) = (now, true);
        }
        let calm = now - self.doubts_since;
        let doubts = self.doubts.as_ref().filter(|it| calm >= delay.saturating_mul(it.patience));
        if doubts.is_none() {
            self.next_survey = now + delay.min(Duration::from_secs(1));
        }
        Some(doubts?.reasons.clone())
    }

    fn rank_state(&self) -> RankState {
        let (waits, awaited): (_, Vec<_>) = self.sleeps.iter().map(|sleep| (sleep.wait.clone(), sleep.awaited)).unzip();
        let mut rank_state = RankState { waits, ..self.identity.clone() };
        if rank_state.waits.len() > 1 {
            rank_state.waits.iter_mut().for_each(|wait| wait.call = SOME_CALL.into());
        }
        describe::describe(&mut rank_state, &awaited);
        // Very many threads, or very long paths, must not make it outgrow its place.
        while rank_state.to_bytes().len() > call::LONGEST_NOTE && rank_state.waits.pop().is_some() {}
        rank_state
    }

    fn pass_up(&mut self, rank_state: &[u8]) {
        if let Some(parent) = self.wave.parent() {
            self.send(parent, RANK_STATE, rank_state);
        } else if let Some(judge) = &mut self.judge {
            judge.rank_states.extend(RankState::parse(rank_state));
        }
    }

    /// If the rank is out of reach the wave stalls for good, as it should: that rank does not wait.
    fn send(&mut self, place: usize, tag: i32, data: &[u8]) {
        let rank = self.dead.iter().fold(place as u32, |rank, &dead| rank + u32::from(dead <= rank));
        let tag = (self.dead.len() as i32) << TAG_BITS | tag;
        let route = Route { peer: Peer(rank), context: DEADLOCK_CONTEXT, source: self.identity.rank, lane: 0 };
        // Only MPI_Finalize keeps all ranks alive, and the network may not take kindly to a peer that has left.
        if comm::WORLD.get().is_some() || route.peer.is_on_node() && route.peer.has_started() {
            let (before, _, after) =
                lane::with(|lane| (lane.movement(), lane.send_to_service(route, tag, data), lane.movement()));
            self.notice(before);
            self.movement = after;
        }
    }
}
