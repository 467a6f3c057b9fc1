//! The registers of another process's thread, taken so that the program cannot tell.
//!
//! ptrace gives them all, but stopping a thread wakes it from its sleep. The kernel puts it back into most system calls,
//! with the time that was left. The others would fail with `EINTR`, or end early (see signal(7)), so a thread that sleeps
//! in one is left alone. `/proc` then gives its stack pointer and instruction, which is enough up to the first function
//! that needs a frame pointer.

use std::ffi::{c_int, c_long, c_void};
use std::time::{Duration, Instant};
use std::{fs, mem, ptr, thread};

use framehop::UnwindRegsNative;

/// How long a thread may take to stop. If it takes longer, it is let go when this process ends.
const PATIENCE: Duration = Duration::from_secs(2);

/// The calls that go on after a stop as if there had been none.
const RESUMING: &[c_long] = &[
    libc::SYS_nanosleep,
    libc::SYS_clock_nanosleep,
    libc::SYS_restart_syscall,
    libc::SYS_futex,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_wait4,
    libc::SYS_waitid,
    libc::SYS_rt_sigsuspend,
    libc::SYS_flock,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_poll,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_select,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_pause,
];

pub struct Snapshot {
    pub instruction: u64,
    pub registers: UnwindRegsNative,
    _hold: Option<Hold>,
}

/// A thread that we have stopped, and the signal that it was about to get.
struct Hold {
    thread: i32,
    signal: c_int,
}

impl Snapshot {
    /// The thread may be held until this is dropped.
    pub fn take(pid: u32, thread: i32) -> Option<Self> {
        let call = fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall")).ok()?;
        let words = Vec::from_iter(call.split_whitespace());
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        // Reading a pipe or a terminal goes on too, unlike reading a socket that has a timeout.
        let reads_stream = || {
            let file = fs::read_link(format!("/proc/{pid}/fd/{}", hex(words.get(1)?)?)).ok()?;
            Some(file.to_str()?.starts_with("pipe:") || file.starts_with("/dev/pts"))
        };
        let may_stop = match words.first()?.parse() {
            Ok(libc::SYS_read) => reads_stream() == Some(true),
            Ok(number @ 0..) => RESUMING.contains(&number),
            _ => true,
        };
        may_stop.then(|| Hold::begin(thread)?.snapshot()).flatten().or_else(|| {
            let [.., stack, instruction] = words[..] else { return None };
            let instruction = hex(instruction)?;
            Some(Self { instruction, registers: bare(instruction, hex(stack)?), _hold: None })
        })
    }
}

impl Hold {
    fn begin(thread: i32) -> Option<Self> {
        let none = ptr::null_mut::<c_void>();
        // SAFETY: these requests take no address.
        let ask = |request| unsafe { libc::ptrace(request, thread, none, none) } == 0;
        (ask(libc::PTRACE_SEIZE) && ask(libc::PTRACE_INTERRUPT)).then_some(())?;
        let (start, mut status) = (Instant::now(), 0);
        // SAFETY: `status` is valid for writing.
        while unsafe { libc::waitpid(thread, &mut status, libc::__WALL | libc::WNOHANG) } == 0 {
            (start.elapsed() < PATIENCE).then(|| thread::sleep(start.elapsed() / 8))?;
        }
        // Without an event in the higher bits, it has stopped on its way to take a signal.
        let signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
        libc::WIFSTOPPED(status).then_some(Self { thread, signal })
    }

    /// Reads or writes the general registers.
    fn transfer(&self, is_writing: bool, registers: &mut libc::user_regs_struct) -> bool {
        let request = if is_writing { libc::PTRACE_SETREGSET } else { libc::PTRACE_GETREGSET };
        let mut place = libc::iovec { iov_len: size_of_val(registers), iov_base: ptr::from_mut(registers).cast() };
        // SAFETY: `place` describes the structure that this set of registers has.
        unsafe { libc::ptrace(request, self.thread, libc::NT_PRSTATUS as usize, &raw mut place) == 0 }
    }

    fn snapshot(self) -> Option<Snapshot> {
        // SAFETY: it holds only integers.
        let mut all: libc::user_regs_struct = unsafe { mem::zeroed() };
        self.transfer(false, &mut all).then_some(())?;
        #[cfg(target_arch = "x86_64")]
        let (instruction, registers) = {
            /// The kernel's own code for "repeat the call, unless a handler runs".
            const ERESTARTNOHAND: i64 = 514;
            // The thread may have entered any call since we looked.
            if all.orig_rax as i64 >= 0 && all.rax as i64 == -i64::from(libc::EINTR) && self.signal == 0 {
                all.rax = -ERESTARTNOHAND as u64;
                self.transfer(true, &mut all);
            }
            (all.rip, UnwindRegsNative::new(all.rip, all.rsp, all.rbp))
        };
        #[cfg(target_arch = "aarch64")]
        let (instruction, registers) = (all.pc, UnwindRegsNative::new(all.regs[30], all.sp, all.regs[29]));
        Some(Snapshot { instruction, registers, _hold: Some(self) })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // SAFETY: the last argument of this request is a number.
        unsafe { libc::ptrace(libc::PTRACE_DETACH, self.thread, ptr::null_mut::<c_void>(), self.signal as usize) };
    }
}

fn bare(instruction: u64, stack: u64) -> UnwindRegsNative {
    // On Arm the first is the link register, which is not known.
    UnwindRegsNative::new(if cfg!(target_arch = "x86_64") { instruction } else { 0 }, stack, 0)
}
