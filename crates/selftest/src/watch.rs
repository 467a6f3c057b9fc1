//! Ends a job that hangs or fails, and says in which step and between which hosts.
//!
//! The ranks may be unable to reach each other by then, so each speaks for itself. Time is counted in ticks, so a job that
//! was suspended does not fail.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{env, thread};

use skein_engine::base::error::Result;
use skein_engine::runtime::worker::{self, Role};
use skein_engine::runtime::{self, Job};
use skein_settings::Reading;

use crate::{page, site};

const TICK: Duration = Duration::from_millis(100);

/// A launcher may take this long to bring the ranks of a large job together.
const START_UP: Duration = Duration::from_secs(40);

/// Ranks that hang alike speak at times spread over this, so that the first ends the job before thousands have.
const STAGGER: Duration = Duration::from_secs(1);

/// How long the launcher gets to hear that the job is to end.
const PARTING_SECONDS: u32 = 5;

/// How near a wait is to a fault. The longer limits of the others let the ranks at the fault speak first.
#[derive(Clone, Copy)]
pub enum Wait {
    /// The partner is known to be at the same transfer.
    Transfer = 4,
    /// The partner may be held up by another.
    Partner = 5,
    /// Any rank may be.
    Everybody = 6,
}

struct Watch {
    timeout: Duration,
    step: String,
    /// Completes "rank 3 on node1 was ...".
    activity: String,
    waited: Duration,
    limit: Duration,
    /// Wrong data of which the page has yet to hear.
    unheard: Option<String>,
    has_spoken: bool,
}

fn watch() -> MutexGuard<'static, Watch> {
    static WATCH: Mutex<Watch> = Mutex::new(Watch {
        timeout: Duration::ZERO,
        step: String::new(),
        activity: String::new(),
        waited: Duration::ZERO,
        limit: Duration::ZERO,
        unheard: None,
        has_spoken: false,
    });
    WATCH.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

pub fn start(given: &Reading) {
    const NETWORK_TIMEOUT: &str = "SKEIN_NETWORK_TIMEOUT";
    let timeout = given.settings.tools.selftest_timeout;
    // Only the network knows which peer is lost in a collective.
    if !given.entries.iter().any(|entry| entry.name == NETWORK_TIMEOUT && entry.is_set) {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var(NETWORK_TIMEOUT, format!("{}ms", timeout.as_millis())) };
    }
    watch().timeout = timeout;
    begin("start-up");
    watch().limit += START_UP;
    runtime::before_abort(|| speak("the library ended the job, and says why on the standard error"));
    if !timeout.is_zero() {
        worker::spawn("skein-watch", Role::Poller, |_| patrol()).expect("a thread can be started");
    }
}

fn patrol() -> ! {
    loop {
        thread::sleep(TICK);
        let stagger = Job::get().map_or(Duration::ZERO, |job| STAGGER.mul_f64(job.rank as f64 / job.size as f64));
        let mut watch = watch();
        watch.waited += TICK;
        let (waited, limit) = (watch.waited, watch.limit + stagger.min(watch.timeout / 8));
        drop(watch);
        if waited > limit {
            end(format_args!("it hangs: nothing has happened for {waited:.0?} (SKEIN_SELFTEST_TIMEOUT)"));
        }
    }
}

/// Starts a step, which all ranks take.
pub fn begin(step: &str) {
    watch().step = step.into();
    note(Wait::Everybody, "working with the other ranks");
}

/// Says what this rank does next, and starts the time limit anew.
pub fn note(wait: Wait, activity: impl Display) {
    let activity = activity.to_string();
    let mut watch = watch();
    (watch.activity, watch.waited, watch.limit) = (activity, Duration::ZERO, watch.timeout * wait as u32 / 4);
}

/// Keeps a finding, to be told if the job ends before the page has it.
pub fn keep(unheard: Option<String>) {
    watch().unheard = unheard;
}

fn speak(why: impl Display) {
    let mut watch = watch();
    if !std::mem::replace(&mut watch.has_spoken, true) {
        let Watch { step, activity, unheard, .. } = &*watch;
        let earlier = unheard.as_ref().map(|finding| format!("\n  Before that, {finding}")).unwrap_or_default();
        page::print(format_args!("\nFAILED in {step}: {} was {activity}, and {why}{earlier}", site::own_name()));
    }
}

fn end(why: impl Display) -> ! {
    // The launcher may be what hangs.
    nix::unistd::alarm::set(PARTING_SECONDS);
    speak(why);
    runtime::abort(1)
}

/// For a call of the engine that has no reason to fail.
pub trait OrEnd<T> {
    /// An error ends the job at once, so no buffer is dropped under an operation.
    fn or_end(self) -> T;
}

impl<T> OrEnd<T> for Result<T> {
    fn or_end(self) -> T {
        self.unwrap_or_else(|error| end(format_args!("got an error: {error}")))
    }
}
