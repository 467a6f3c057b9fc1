//! What this process's threads are doing, and what could interrupt them. See proc(5).

use std::ffi::c_int;
use std::{fs, io, mem, ptr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Running, waiting for a disk, or stopped.
    Busy,
    /// Asleep until a time, some input or a child's end.
    Waiting,
    /// Asleep on a futex with no timeout, like a worker of an idle pool.
    Parked,
}

pub struct Thread {
    pub name: String,
    pub activity: Activity,
    /// The CPU time that it has used.
    pub ticks: u64,
}

/// The name, and the fields from the state on. The name may hold spaces and parentheses.
fn split_stat(stat: &str) -> Option<(&str, Vec<&str>)> {
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name, fields.split_whitespace().collect()))
}

fn read(path: String) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

impl Activity {
    /// Whether a process is stopped, by a signal or a debugger. `None` if it has ended.
    pub fn is_stopped(pid: u32) -> Option<bool> {
        let stat = read(format!("/proc/{pid}/stat"))?;
        let state = *split_stat(&stat)?.1.first()?;
        (!matches!(state, "Z" | "X")).then_some(matches!(state, "T" | "t"))
    }

    /// That of a sleeping thread, from the number and arguments of its system call.
    fn in_call(call: &str) -> Self {
        let is_futex = |number: &str| number.parse() == Ok(libc::SYS_futex);
        match Vec::from_iter(call.split_whitespace())[..] {
            ["running"] => Self::Busy,
            [number, _, _, _, "0x0", ..] if is_futex(number) => Self::Parked,
            _ => Self::Waiting,
        }
    }
}

impl Thread {
    /// The ids of this process's threads.
    pub fn ids() -> io::Result<Vec<i32>> {
        let ids = fs::read_dir("/proc/self/task")?.map(|entry| Ok(entry?.file_name().to_string_lossy().parse()));
        ids.map(|id: io::Result<_>| id?.map_err(io::Error::other)).collect()
    }

    /// `None` if it cannot be seen, as when it has just ended.
    pub fn inspect(id: i32) -> Option<Self> {
        let stat = read(format!("/proc/self/task/{id}/stat"))?;
        let (name, fields) = split_stat(&stat)?;
        let activity = match *fields.first()? {
            "S" => Activity::in_call(&read(format!("/proc/self/task/{id}/syscall")).unwrap_or_default()),
            // A main thread that has called pthread_exit.
            "Z" => Activity::Parked,
            _ => Activity::Busy,
        };
        let ticks = fields.get(11..13)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
        Some(Self { name: name.into(), activity, ticks })
    }
}

/// Whether a debugger, or another tracer, is attached to this thread.
pub fn is_traced() -> bool {
    let status = read("/proc/thread-self/status".into()).unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|tracer| tracer.trim() != "0")
}

/// Whether the process has an alarm, an interval timer or a POSIX timer.
pub fn has_timer() -> bool {
    let is_running = |which| {
        // SAFETY: zeros are a valid `itimerval`, which is all that the call writes.
        unsafe {
            let mut timer: libc::itimerval = mem::zeroed();
            libc::getitimer(which, &mut timer);
            (timer.it_value.tv_sec, timer.it_value.tv_usec) != (0, 0)
        }
    };
    [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF].into_iter().any(is_running)
        || read("/proc/self/timers".into()).is_some_and(|timers| !timers.is_empty())
}

/// Whether the process has a function for the signal.
pub fn handles(signal: c_int) -> bool {
    // SAFETY: with no new action the call only reads the old one, for which zeros are a valid place.
    let action = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction
    };
    action != libc::SIG_DFL && action != libc::SIG_IGN
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_parked_thread_is_told_from_one_that_waits_for_a_time() {
        let me = || nix::unistd::gettid().as_raw();
        assert_eq!(Thread::inspect(me()).unwrap().activity, Activity::Busy);
        for expected in [Activity::Parked, Activity::Waiting] {
            let ((tell_id, id), (dismiss, dismissal)) = (mpsc::channel(), mpsc::channel());
            let sleeper = thread::Builder::new().name("a) R (b".into()).spawn(move || {
                tell_id.send(me()).unwrap();
                match expected {
                    Activity::Parked => dismissal.recv().unwrap(),
                    _ => dismissal.recv_timeout(Duration::from_secs(600)).unwrap(),
                }
            });
            let id = id.recv().unwrap();
            assert!(Thread::ids().unwrap().contains(&id));
            let is_seen = |_| {
                thread::sleep(Duration::from_millis(5));
                Thread::inspect(id).is_some_and(|thread| thread.activity == expected && thread.name == "a) R (b")
            };
            assert!((0..10_000).any(is_seen), "{expected:?}");
            dismiss.send(()).unwrap();
            sleeper.unwrap().join().unwrap();
        }
    }
}
