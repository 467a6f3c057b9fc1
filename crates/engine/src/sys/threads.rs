//! What this process's threads are doing, and what could interrupt them. See proc(5).

use std::ffi::{c_int, c_void};
use std::{fs, io, mem, ptr};

use nix::sys::wait::{Id, WaitPidFlag, waitid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Running, waiting for a disk, or stopped.
    Busy,
    /// Asleep until a time, at the latest.
    Timed,
    /// Asleep until some input, a child's end or anything else from outside the process.
    Waiting,
    /// Asleep with no timeout on a futex that only this process can reach, like a worker of an idle pool.
    Parked,
}

pub struct Thread {
    pub activity: Activity,
    /// The CPU time that it has used.
    pub ticks: u64,
    /// How often it has left a CPU.
    pub switches: u64,
}

/// The fields from the state on. The name before them may hold spaces and parentheses.
fn split_stat(stat: &str) -> Option<Vec<&str>> {
    Some(stat.rsplit_once(')')?.1.split_whitespace().collect())
}

fn read(path: String) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// Whether no other process shares the memory at `address`. A mapping that is never written stays the file's.
fn is_private(address: u64) -> bool {
    let holds_it = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, rights) = rest.split_once(' ')?;
        Some((hex(start)?..hex(end)?).contains(&address) && matches!(rights.get(..4)?, "rw-p" | "rwxp"))
    };
    read("/proc/self/maps".into()).is_some_and(|maps| maps.lines().any(|line| holds_it(line) == Some(true)))
}

impl Activity {
    /// Whether a process is stopped, by a signal or a debugger. `None` if it has ended.
    pub fn is_stopped(pid: u32) -> Option<bool> {
        let stat = read(format!("/proc/{pid}/stat"))?;
        let state = *split_stat(&stat)?.first()?;
        (!matches!(state, "Z" | "X")).then_some(matches!(state, "T" | "t"))
    }

    /// That of a sleeping thread, from the number and arguments of its system call.
    fn in_call(call: &str) -> Self {
        let mut words = call.split_whitespace();
        let number = match words.next() {
            Some("running") => return Self::Busy,
            number => number.and_then(|number| number.parse().ok()),
        };
        let arguments = Vec::from_iter(words.map_while(hex));
        // What cannot be seen may be a time.
        let (Some(number), &[first, second, third, fourth, fifth, ..]) = (number, &arguments[..]) else {
            return Self::Timed;
        };
        let has_timeout = match number {
            libc::SYS_futex if fourth == 0 => {
                // pthread_join, for one, does not say that its futex is private.
                let is_ours = second as c_int & libc::FUTEX_PRIVATE_FLAG != 0 || is_private(first);
                return if is_ours { Self::Parked } else { Self::Waiting };
            }
            libc::SYS_futex | libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => true,
            libc::SYS_ppoll | libc::SYS_rt_sigtimedwait => third != 0,
            libc::SYS_pselect6 => fifth != 0,
            libc::SYS_epoll_pwait => fourth as c_int >= 0,
            libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => fourth != 0,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => third as c_int >= 0,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => fifth != 0,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => fourth as c_int >= 0,
            _ => false,
        };
        if has_timeout { Self::Timed } else { Self::Waiting }
    }
}

impl Thread {
    /// The ids of this process's threads.
    pub fn ids() -> io::Result<Vec<i32>> {
        let ids = fs::read_dir("/proc/self/task")?.map(|entry| Ok(entry?.file_name().to_string_lossy().parse()));
        ids.map(|id: io::Result<_>| id?.map_err(io::Error::other)).collect()
    }

    /// `None` if it cannot be seen, as when it has just ended. A thread that is twice seen asleep with the same
    /// switches has not run in between, because they are read last.
    pub fn inspect(id: i32) -> Option<Self> {
        let read = |file| read(format!("/proc/self/task/{id}/{file}"));
        let stat = read("stat")?;
        let fields = split_stat(&stat)?;
        let activity = match *fields.first()? {
            "S" => Activity::in_call(&read("syscall").unwrap_or_default()),
            // A main thread that has called pthread_exit.
            "Z" => Activity::Parked,
            _ => Activity::Busy,
        };
        let ticks = fields.get(11..13)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
        let count = |line: &str| line.split_once("voluntary_ctxt_switches:")?.1.trim().parse::<u64>().ok();
        Some(Self { activity, ticks, switches: read("status")?.lines().filter_map(count).sum() })
    }
}

/// Lets the calling thread take its CPU at once when it wakes, from one that computes there. From Linux 6.12 on, a
/// shorter time slice does that, and any thread may ask for one. See sched_setattr(2).
pub fn ask_for_quick_wakes() {
    // SAFETY: zeros are valid attributes, and the calls touch no more than the size that they are given.
    unsafe {
        let mut attributes: libc::sched_attr = mem::zeroed();
        let is_known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0;
        if is_known && attributes.sched_policy == libc::SCHED_OTHER as u32 && attributes.sched_runtime > 0 {
            // A much shorter one would end in the middle of a long transfer.
            attributes.sched_runtime -= attributes.sched_runtime / 4;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// When a process began, in ticks since the boot. `process` is its pid, or `self`.
pub fn birth(process: impl std::fmt::Display) -> Option<u64> {
    split_stat(&read(format!("/proc/{process}/stat"))?)?.get(19)?.parse().ok()
}

/// About how much thread-local data the loaded objects have for each thread.
pub fn thread_local_bytes() -> usize {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, total: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes our total on.
        unsafe {
            let headers = (0..usize::from((*object).dlpi_phnum)).map(|index| &*(*object).dlpi_phdr.add(index));
            let local = headers.filter(|header| header.p_type == libc::PT_TLS);
            *total.cast::<usize>() += local.map(|header| (header.p_memsz + header.p_align) as usize).sum::<usize>();
        }
        0
    }
    let mut total = 0usize;
    // SAFETY: the function only reads what it is shown.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut total).cast()) };
    total
}

/// Whether the process has a child that it has not waited for.
pub fn has_child() -> bool {
    let only_look = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    waitid(Id::All, only_look) != Err(nix::Error::ECHILD)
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
    use std::io::Read;
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use super::*;

    /// Runs `sleep` in a thread until that is seen to do as expected, and then drops `dismissal`.
    fn expect<T>(expected: Activity, dismissal: T, sleep: impl FnOnce() + Send + 'static) {
        let (tell_id, id) = mpsc::channel();
        let sleeper = thread::Builder::new().name("a) R (b".into()).spawn(move || {
            tell_id.send(nix::unistd::gettid().as_raw()).unwrap();
            sleep();
        });
        let id = id.recv().unwrap();
        assert!(Thread::ids().unwrap().contains(&id));
        let is_seen = |_| {
            thread::sleep(Duration::from_millis(5));
            Thread::inspect(id).is_some_and(|thread| thread.activity == expected && thread.switches > 0)
        };
        assert!((0..10_000).any(is_seen), "{expected:?}");
        drop(dismissal);
        sleeper.unwrap().join().unwrap();
    }

    #[test]
    fn sleeps_are_told_apart() {
        assert_eq!(Thread::inspect(nix::unistd::gettid().as_raw()).unwrap().activity, Activity::Busy);
        let (sender, receiver) = mpsc::channel::<()>();
        expect(Activity::Parked, sender, move || _ = receiver.recv());
        let (sender, receiver) = mpsc::channel::<()>();
        expect(Activity::Timed, sender, move || _ = receiver.recv_timeout(Duration::from_secs(600)));
        let (mut reader, writer) = io::pipe().unwrap();
        expect(Activity::Waiting, writer, move || _ = reader.read(&mut [0]));
    }
}
