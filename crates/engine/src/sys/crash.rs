//! A last look at a process that a fault or `abort` is about to end.
//!
//! Only signals that were going to end the process are handled, and each then takes its former action: the exit status
//! and the core are what they would have been.
//! The look may itself fault, on a damaged stack, or wait for a lock that the crash has left
//! held. Either cuts it short.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;
use std::{mem, ptr};

use nix::sys::signal::{SigSet, Signal, raise};
use nix::unistd::{alarm, gettid};

use super::unwind;

const FATAL: [Signal; 5] = [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE, Signal::SIGABRT];

/// What cuts a look short.
const MISHAPS: [Signal; 3] = [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGALRM];

/// The seconds that each of the [`Witness`]'s two steps may take.
const LOOKING: u32 = 5;
const TELLING: u32 = 30;

/// The size of our stack for signals. Later handlers of the program's may come to use it too.
const SPARE_STACK: usize = 256 << 10;

/// What a look needs of a stack, in a build without optimisation.
const NEEDED_STACK: usize = 40 << 10;

/// A multiple of every page size.
const GUARD: usize = 64 << 10;

/// An address this close to zero, or to the stack pointer, is taken to come from there.
const NEAR: usize = 4 << 10;

/// Neither step may allocate.
pub struct Witness {
    /// Runs on the thread that has crashed, whose stack can be unwound through the signal.
    pub look: fn(Signal, Option<Cause>),
    /// Runs afterwards, even if the look was cut short.
    pub tell: fn(),
}

#[derive(Clone, Copy)]
pub enum Cause {
    NullPointer,
    StackOverflow,
}

/// With the process that it is for, as opposed to a child of that.
static WITNESS: OnceLock<(u32, Witness)> = OnceLock::new();

/// The thread that crashed first, and its signal.
static THREAD: AtomicI32 = AtomicI32::new(0);
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static HAS_TOLD: AtomicBool = AtomicBool::new(false);

/// What each of [`FATAL`] did before.
static FORMER: OnceLock<[libc::sigaction; FATAL.len()]> = OnceLock::new();

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// Handles the fatal signals that nobody else would survive. Only the calling thread gets a stack on which to overflow its own.
pub fn watch(witness: Witness) {
    if WITNESS.set((std::process::id(), witness)).is_err() {
        return;
    }
    let former = FORMER.get_or_init(|| FATAL.map(|signal| action_of(signal as c_int)));
    for (signal, _) in FATAL.into_iter().zip(former).filter(|(_, action)| is_final(action.sa_sigaction)) {
        let is_for_overflows = signal == Signal::SIGSEGV;
        let flags = libc::SA_SIGINFO | if is_for_overflows { libc::SA_ONSTACK } else { 0 };
        set_action(signal as c_int, on_crash as Handler as usize, flags);
        if is_for_overflows && spare_stack().ss_flags & libc::SS_DISABLE != 0 {
            add_spare_stack();
        }
    }
}

/// gfortran gives every program a handler that prints a backtrace and dies.
fn is_final(handler: usize) -> bool {
    handler == libc::SIG_DFL || unwind::identify(handler, |code| code.file.contains("/libgfortran")) == Some(true)
}

/// Runs `look` for a thread that is about to end the process. It may be in the program's own handler of a crash, with
/// a stack that cannot be unwound. If the look faults or hangs, `end` is called with `status` instead.
pub fn look_before_end(look: impl FnOnce(), end: fn(i32) -> !, status: i32) {
    type End = (fn(i32) -> !, i32);
    static END: OnceLock<End> = OnceLock::new();
    extern "C" fn escape(_: c_int) {
        END.get().inspect(|(end, status)| end(*status));
    }
    if !has_room() || END.set((end, status)).is_err() {
        return;
    }
    let former = MISHAPS.map(|signal| action_of(signal as c_int));
    MISHAPS.into_iter().for_each(|signal| set_action(signal as c_int, escape as extern "C" fn(c_int) as usize, 0));
    alarm::set(LOOKING);
    let _ = SigSet::from_iter(MISHAPS).thread_unblock();
    look();
    alarm::cancel();
    MISHAPS.into_iter().zip(&former).for_each(|(signal, action)| put_back(signal, action));
}

fn put_back(signal: Signal, action: &libc::sigaction) {
    // SAFETY: the signal has had this action before.
    unsafe { libc::sigaction(signal as c_int, action, ptr::null_mut()) };
}

fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: with no new action the call only reads the old one, for which zeros are a valid place.
    unsafe {
        let mut action = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action
    }
}

/// The handler runs with all signals blocked.
fn set_action(signal: c_int, handler: usize, flags: c_int) {
    let (sa_mask, sa_flags) = (*SigSet::all().as_ref(), flags);
    let action = libc::sigaction { sa_sigaction: handler, sa_mask, sa_flags, sa_restorer: None };
    // SAFETY: the handlers of this file call only what a handler may, or else are timed.
    unsafe { libc::sigaction(signal, &action, ptr::null_mut()) };
}

fn spare_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: with no new stack the call only reads the old one.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    stack
}

fn add_spare_stack() {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and stays for good.
    unsafe {
        let memory = libc::mmap(ptr::null_mut(), GUARD + SPARE_STACK, access, kind, -1, 0);
        if memory != libc::MAP_FAILED {
            libc::mprotect(memory, GUARD, libc::PROT_NONE);
            let stack = libc::stack_t { ss_sp: memory.byte_add(GUARD), ss_flags: 0, ss_size: SPARE_STACK };
            libc::sigaltstack(&stack, ptr::null_mut());
        }
    }
}

/// Another handler may have called `abort` on a small stack of its own.
fn has_room() -> bool {
    let stack = spare_stack();
    stack.ss_flags & libc::SS_ONSTACK == 0 || (&raw const stack).addr() - stack.ss_sp.addr() >= NEEDED_STACK
}

extern "C" fn on_crash(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Ok(signal) = Signal::try_from(number) else { return };
    // A later handler may call this one, or put it back, as if it had one parameter.
    let action = action_of(number);
    let has_details = action.sa_sigaction == on_crash as Handler as usize && action.sa_flags & libc::SA_SIGINFO != 0;
    // SAFETY: the kernel has passed both. A positive code says that an instruction has faulted.
    let fault = unsafe {
        let is_fault =
            has_details && (*info).si_code > 0 && (number, (*info).si_code) != (libc::SIGBUS, libc::BUS_MCEERR_AO);
        is_fault.then(|| ((*info).si_addr().addr(), &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext))
    };
    let is_fault = fault.is_some();
    if let Some((_, witness)) = WITNESS.get().filter(|(process, _)| *process == std::process::id() && has_room()) {
        match THREAD.compare_exchange(0, gettid().as_raw(), SeqCst, SeqCst) {
            Ok(_) => testify(witness, signal, fault),
            Err(first) if first == gettid().as_raw() => cut_short(number),
            // The first ends the process.
            Err(_) => std::thread::sleep(Duration::from_secs((LOOKING + TELLING).into())),
        }
    }
    let former = FATAL.iter().zip(FORMER.get().into_iter().flatten()).find(|(known, _)| **known == signal);
    former.map_or_else(|| set_action(number, libc::SIG_DFL, 0), |(_, action)| put_back(signal, action));
    // A fault comes again by itself, with its address. Either way it strikes where the first did, after the return.
    if !is_fault {
        let _ = raise(signal);
    }
}

fn testify(witness: &Witness, signal: Signal, mut fault: Option<(usize, &mut libc::mcontext_t)>) {
    SIGNAL.store(signal as c_int, SeqCst);
    set_action(libc::SIGALRM, cut_short as extern "C" fn(c_int) as usize, 0);
    alarm::set(LOOKING);
    let _ = SigSet::from_iter(MISHAPS).thread_unblock();
    let cause = fault.as_ref().filter(|_| signal == Signal::SIGSEGV).and_then(|(address, registers)| {
        let top = registers::stack_pointer(registers);
        // SAFETY: with this flag the call only looks whether the page is mapped.
        let is_mapped = unsafe { libc::msync((top & !(NEAR - 1)) as *mut _, 1, libc::MS_ASYNC) } == 0;
        let is_beyond = !is_mapped && nix::Error::last() == nix::Error::ENOMEM;
        let overflow = (is_beyond || address.abs_diff(top) < NEAR).then_some(Cause::StackOverflow);
        // The address of a fault that has none, as by a pointer with its top bits set, reads as zero.
        overflow.or((*address < NEAR && registers::has_address(registers)).then_some(Cause::NullPointer))
    });
    let before = fault.as_ref().map(|(_, registers)| **registers);
    if let Some((address, registers)) = &mut fault {
        registers::undo_call_of(*address, registers, signal);
    }
    (witness.look)(signal, cause);
    fault.zip(before).into_iter().for_each(|((_, registers), before)| *registers = before);
    tell();
    alarm::cancel();
    let _ = SigSet::all().thread_block();
}

fn tell() {
    if let Some((_, witness)) = WITNESS.get().filter(|_| !HAS_TOLD.swap(true, SeqCst)) {
        alarm::set(TELLING);
        let _ = SigSet::from(Signal::SIGALRM).thread_unblock();
        (witness.tell)();
    }
}

extern "C" fn cut_short(_: c_int) {
    tell();
    if let Ok(signal) = Signal::try_from(SIGNAL.load(SeqCst)) {
        set_action(signal as c_int, libc::SIG_DFL, 0);
        let _ = SigSet::from(signal).thread_unblock().and_then(|()| raise(signal));
    }
}

/// `undo_call_of` lets a call through a bad pointer be unwound, by making it look as if the call itself had faulted.
#[cfg(target_arch = "x86_64")]
mod registers {
    use libc::{REG_RIP, REG_RSP, REG_TRAPNO, mcontext_t};
    use nix::sys::signal::Signal;

    const PAGE_FAULT: i64 = 14;

    pub fn stack_pointer(registers: &mcontext_t) -> usize {
        registers.gregs[REG_RSP as usize] as usize
    }

    pub fn has_address(registers: &mcontext_t) -> bool {
        registers.gregs[REG_TRAPNO as usize] == PAGE_FAULT
    }

    pub fn undo_call_of(address: usize, registers: &mut mcontext_t, signal: Signal) {
        if signal == Signal::SIGSEGV && registers.gregs[REG_RIP as usize] as usize == address {
            // SAFETY: the call has pushed where to return. If this faults, the look is cut short.
            let caller = unsafe { (stack_pointer(registers) as *const i64).read_unaligned() };
            registers.gregs[REG_RIP as usize] = caller.wrapping_sub(1);
            registers.gregs[REG_RSP as usize] += 8;
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod registers {
    use libc::mcontext_t;
    use nix::sys::signal::Signal;

    const LINK: usize = 30;

    pub fn stack_pointer(registers: &mcontext_t) -> usize {
        registers.sp as usize
    }

    pub fn has_address(_: &mcontext_t) -> bool {
        true
    }

    pub fn undo_call_of(address: usize, registers: &mut mcontext_t, signal: Signal) {
        if signal == Signal::SIGSEGV && registers.pc as usize == address {
            registers.pc = registers.regs[LINK].wrapping_sub(4);
        }
    }
}
