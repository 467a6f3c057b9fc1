//! The register of deaths, in a job that survives them. `docs/mpi/fault-tolerance.md` is the manual.
//!
//! Only the launcher says who is dead. It says so once the process is gone, and to all processes in the same order. So
//! nobody is ever suspected wrongly, and a count names the same deaths everywhere. One sleeping thread listens to it.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{LazyLock, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use skein_pmi::watch::{self, End, Watch};

use super::worker::{self, Role};
use super::{Job, report};
use crate::base::error::{Error, Result};
use crate::error;
use crate::sys::sync::Mutex;

/// A process's job, and its rank there.
pub type Name = (u64, u32);

/// How soon the thread tries again to rouse this process, and how often a wait for the launcher's word looks.
const RETRY: Duration = Duration::from_micros(500);

/// How often such a wait asks the launcher too, and how long it lasts. A core dump may have to be written first.
const INQUIRY: Duration = Duration::from_millis(100);
const LONGEST_INQUEST: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Register {
    failures: Vec<Name>,
    /// For each process that has ended: nothing if it has failed, or else the [`news`] before that of its end.
    ends: FxHashMap<Name, Option<u64>>,
    /// The [tokens](token) of all those.
    tokens: FxHashSet<u64>,
}

static REGISTER: LazyLock<Mutex<Register>> = LazyLock::new(Mutex::default);

/// This job's name, if its deaths are announced.
static JOB: OnceLock<u64> = OnceLock::new();
/// From [`subscribe`] until [`listen`].
static WATCH: Mutex<Option<Watch>> = Mutex::new(None);
static TOKEN: AtomicU64 = AtomicU64::new(1);
static IS_TROUBLED: AtomicBool = AtomicBool::new(false);
static NEWS: AtomicU64 = AtomicU64::new(0);
static FAILURES: AtomicUsize = AtomicUsize::new(0);
static OVERDUE: AtomicUsize = AtomicUsize::new(0);

/// Whether the setting asks for fault tolerance. All connected processes agree on that, whatever their launchers, and
/// keep off the short cuts that a death could leave half done.
#[inline]
pub fn are_expected() -> bool {
    skein_settings::get().launcher.fault_tolerance
}

/// Whether this process is told of deaths, and so survives them.
pub fn are_announced() -> bool {
    JOB.get().is_some()
}

pub(super) fn job_name() -> Option<u64> {
    JOB.get().copied()
}

/// Whether this process is told of the deaths in `job`.
pub fn are_announced_for(job: u64) -> bool {
    job_name().is_some_and(|own| watch::are_fellows(own, job))
}

/// Whether any process has died, or any communicator has been revoked. Until then nothing needs a closer look.
#[inline(always)]
pub fn is_troubled() -> bool {
    IS_TROUBLED.load(Relaxed)
}

pub fn note_trouble() {
    IS_TROUBLED.store(true, SeqCst);
}

/// Grows whenever a process has ended, or a failure has become [overdue].
#[inline(always)]
pub fn news() -> u64 {
    // Acquire: pairs with the writes in `attend` and `record`, as do the next two.
    NEWS.load(Acquire)
}

/// How many processes have failed.
pub fn failures() -> usize {
    FAILURES.load(Acquire)
}

/// How many of those did so more than `SKEIN_DEATH_GRACE` ago.
pub fn overdue() -> usize {
    OVERDUE.load(Acquire)
}

/// The processes that have failed, in order, but for the first `skipped`.
pub fn failures_after(skipped: usize) -> Vec<Name> {
    REGISTER.lock().failures[skipped..].into()
}

pub fn has_failed(name: Name) -> bool {
    failures() > 0 && REGISTER.lock().ends.get(&name) == Some(&None)
}

/// Whether a process has finalised and ended, by so much [`news`].
pub fn has_exited(name: Name, news: u64) -> bool {
    REGISTER.lock().ends.get(&name).is_some_and(|end| end.is_some_and(|before| before < news))
}

/// What this process writes into a lock that it takes in shared memory. It is never zero.
#[inline(always)]
pub fn token() -> u64 {
    TOKEN.load(Relaxed)
}

fn token_of((job, rank): Name) -> u64 {
    super::digest(&[&job.to_le_bytes(), &rank.to_le_bytes()]).max(2)
}

/// Whether the process that has this [`token`] has ended.
pub fn is_abandoned(token: u64) -> bool {
    news() > 0 && REGISTER.lock().tokens.contains(&token)
}

/// The error of a call that needs a dead process.
#[cold]
pub fn error((job, rank): Name) -> Error {
    match watch::job_number(job) {
        _ if job_name() == Some(job) => error!(ProcFailed, "rank {rank} of MPI_COMM_WORLD has died"),
        0 => error!(ProcFailed, "rank {rank} of the first job has died"),
        number => error!(ProcFailed, "rank {rank} of spawned job {number} has died"),
    }
}

/// For a process that seems to be gone: waits until the launcher says so too, and gives the [`error()`]. It takes no
/// other lock than the register's.
#[cold]
pub fn inquest(name: Name) -> Option<Error> {
    let client = Job::get().and_then(Job::client).filter(|_| are_announced_for(name.0))?;
    let (start, mut inquiries) = (Instant::now(), 1);
    while !REGISTER.lock().ends.contains_key(&name) {
        if start.elapsed() > LONGEST_INQUEST {
            return None;
        } else if start.elapsed() > inquiries * INQUIRY {
            inquiries += 1;
            // Those who leave `MPI_Finalize` together are not told of each other's ends.
            if job_name() == Some(name.0) && client.has_ended(name.1 as usize).ok()? {
                break;
            }
        }
        thread::sleep(RETRY);
    }
    Some(error(name))
}

/// Has the launcher kill a process that the network cannot reach.
pub fn accuse(name: Name) {
    if let Some(client) = Job::get().and_then(Job::client).filter(|_| !has_failed(name)) {
        // If the launcher is out of reach too, it is this process that is cut off, and it will be ended.
        let _ = client.accuse(name.0, name.1);
    }
}

/// Asks the launcher for its announcements, if the setting says so. It comes before the process has an address.
pub fn subscribe(job: &Job) -> Result {
    if !are_expected() || are_announced() {
        return Ok(());
    }
    let is_ours = job.client().is_some_and(|client| client.launcher().is_some());
    let watch = is_ours.then(Watch::open).transpose();
    match watch.map_err(|why| error!(Other, "cannot ask mpiexec to tell of deaths: {why}"))?.flatten() {
        Some(watch) => {
            TOKEN.store(token_of((watch.job, job.rank as u32)), Relaxed);
            JOB.get_or_init(|| watch.job);
            *WATCH.lock() = Some(watch);
        }
        None if job.rank == 0 && job.size > 1 => {
            report("SKEIN_FAULT_TOLERANCE needs Skein's `mpiexec --with-ft ulfm`, so a death will end this job")
        }
        None => {}
    }
    Ok(())
}

/// Starts the thread. After any news it calls `rouse`, until that says that the process will notice.
pub fn listen(rouse: fn() -> bool) -> Result {
    let Some(watch) = WATCH.lock().take() else { return Ok(()) };
    let started = worker::spawn("skein-deaths", Role::Worker, move |_| attend(watch, rouse));
    started.map(drop).map_err(|why| error!(Other, "cannot start the thread that hears of deaths: {why}"))
}

fn attend(mut watch: Watch, rouse: fn() -> bool) {
    // When each failure that is not overdue was heard of.
    let (mut recent, mut is_unnoticed) = (VecDeque::<Instant>::new(), false);
    let grace = skein_settings::get().launcher.death_grace;
    loop {
        let patience =
            if is_unnoticed { Some(RETRY) } else { recent.front().map(|it| grace.saturating_sub(it.elapsed())) };
        let end = match watch.next(patience) {
            Ok(end) => end,
            // The launcher has declared this process dead, so the others go on without it.
            // SAFETY: a process may exit at any time.
            Err(why) if why.kind() == std::io::ErrorKind::UnexpectedEof && !has_signed_off() => unsafe {
                libc::_exit(1)
            },
            Err(_) => return,
        };
        if let Some(End { job, rank, is_failure }) = end {
            recent.extend(is_failure.then(Instant::now));
            record((job, rank), is_failure);
        }
        let is_overdue = recent.pop_front_if(|heard| heard.elapsed() >= grace).is_some();
        if is_overdue {
            OVERDUE.fetch_add(1, Release);
            NEWS.fetch_add(1, SeqCst);
        }
        is_unnoticed = (is_unnoticed || end.is_some() || is_overdue) && !rouse();
    }
}

/// Such a process may outlive its launcher.
fn has_signed_off() -> bool {
    Job::get().is_some_and(Job::has_signed_off)
}

fn record(name: Name, is_failure: bool) {
    let mut register = REGISTER.lock();
    register.ends.insert(name, (!is_failure).then(news));
    register.tokens.insert(token_of(name));
    if is_failure {
        register.failures.push(name);
        FAILURES.store(register.failures.len(), Release);
        note_trouble();
    }
    // Under the lock, so that whoever has read the name finds the news too.
    NEWS.fetch_add(1, SeqCst);
}
