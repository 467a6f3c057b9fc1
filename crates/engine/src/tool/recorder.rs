//! Timing the program's calls for the profile and the trace.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::{Instant, SystemTime};

use rustc_hash::FxHashMap;

use super::observer::Work;
use super::profile::Profile;
use super::trace::Trace;
use crate::base::error::Result;
use crate::object::{Comm, Team};
use crate::progress::check;
use crate::runtime::Job;
use crate::sys::sync::Mutex;

/// Programs may give every communicator a new name. Those beyond this many are counted together.
const MOST_NAMES: usize = 256;

/// Times are nanoseconds since this.
static ORIGIN: OnceLock<Instant> = OnceLock::new();
static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

thread_local! {
    /// The time of this thread's calls that have ended. A call that a callback makes is not counted twice.
    static SPENT: Cell<u64> = const { Cell::new(0) };
}

struct Recorder {
    profile: Option<Profile>,
    trace: Option<Trace>,
    names: Names,
    /// When `MPI_Pcontrol` stopped the recording, if it has.
    paused_at: Option<u64>,
    paused_for: u64,
}

/// The names of calls and communicators, which records refer to by index.
#[derive(Default)]
struct Names {
    /// By a call's number.
    calls: Vec<&'static str>,
    comms: Vec<String>,
    /// By name and sizes.
    indices: FxHashMap<Vec<u8>, u32>,
    key: Vec<u8>,
}

/// The start of a call.
#[derive(Clone, Copy)]
pub struct Began {
    number: u32,
    at: u64,
    spent: u64,
}

/// A call that has ended.
pub struct Span {
    pub call: u32,
    pub comm: Option<u32>,
    pub start: u64,
    pub end: u64,
    /// The time without that of the calls within it.
    pub own: u64,
    pub bytes: Option<usize>,
}

fn now() -> Option<u64> {
    ORIGIN.get().map(|origin| origin.elapsed().as_nanos() as u64)
}

/// Starts the clock if a profile or trace is wanted, and it has not started yet.
pub fn start(job: &Job) {
    let settings = &skein_settings::get().tools;
    if (settings.profile || settings.trace) && ORIGIN.set(Instant::now()).is_ok() {
        *RECORDER.lock() = Some(Recorder {
            profile: settings.profile.then(Profile::default),
            trace: settings.trace.then(|| Trace::new(SystemTime::now(), settings.trace_events.div_ceil(job.size))),
            names: Names::default(),
            paused_at: None,
            paused_for: 0,
        });
    }
}

pub fn begin(number: u32) -> Option<Began> {
    now().map(|at| Began { number, at, spent: SPENT.get() })
}

/// Records a call. `work` is what its arguments say, and the two lists are the transfers that it set going.
pub fn end(began: Began, call: &'static str, work: &Work, own: &[Work], started: &[Work]) {
    let (start, end) = (began.at, now().expect("the clock runs"));
    let within = SPENT.replace(began.spent + (end - start)) - began.spent;
    let mut recorder = RECORDER.lock();
    let Some(Recorder { profile, trace, names, paused_at: None, .. }) = &mut *recorder else { return };
    let transfers = own.iter().chain(started);
    let span = Span {
        call: names.of_call(began.number, call),
        comm: work.comm.as_ref().map(|comm| names.of_comm(comm)),
        start,
        end,
        own: (end - start).saturating_sub(within),
        bytes: transfers.clone().filter_map(|work| Some(work.size?.1)).reduce(usize::saturating_add),
    };
    profile.iter_mut().for_each(|profile| profile.add(&span, transfers.clone()));
    trace.iter_mut().for_each(|trace| trace.add(&span, call, work));
}

/// `MPI_Pcontrol`: level 0 stops the recording, and any other resumes it.
pub fn control(level: i32) {
    if let Some((recorder, now)) = RECORDER.lock().as_mut().zip(now()) {
        recorder.paused_for += recorder.paused_at.map_or(0, |since| now - since);
        recorder.paused_at = (level == 0).then_some(now);
    }
}

/// Ends the recording, and gives the step that has rank 0 write the files.
pub fn stop() -> impl FnOnce(&Arc<Team>) -> Result {
    let stopped = RECORDER.lock().take().zip(now());
    |world| {
        let Some((Recorder { profile, trace, names, paused_at, paused_for }, now)) = stopped else { return Ok(()) };
        let elapsed = paused_at.unwrap_or(now) - paused_for;
        profile.map_or(Ok(()), |profile| profile.write(world, elapsed, &names.calls, &names.comms))?;
        trace.map_or(Ok(()), |trace| trace.write(world, &names.calls, &names.comms))
    }
}

impl Names {
    fn of_call(&mut self, number: u32, name: &'static str) -> u32 {
        self.calls.resize(self.calls.len().max(number as usize + 1), "");
        self.calls[number as usize] = name;
        number
    }

    fn of_comm(&mut self, comm: &Comm) -> u32 {
        self.key.clone_from(&comm.name.lock());
        self.key.extend([comm.team.size(), comm.team.remote_size()].iter().flat_map(|size| size.to_ne_bytes()));
        if let Some(&index) = self.indices.get(&self.key) {
            return index;
        }
        let index = self.comms.len().min(MOST_NAMES);
        if index < MOST_NAMES {
            self.comms.push(check::name_of(comm));
            self.indices.insert(self.key.clone(), index as u32);
        } else if self.comms.len() == MOST_NAMES {
            self.comms.push("other communicators".into());
        }
        index as u32
    }
}
