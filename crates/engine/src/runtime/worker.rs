//! The one way in which the engine starts a thread, and the one exit handler that keeps such threads out of harm's way.
//!
//! An exit does not end or wake a worker. It only waits until none is at work under a [`Reprieve`], and grants no more.

use std::cell::Cell;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Once};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::{SigSet, Signal};
use skein_pmi::own_threads::run_as;
pub use skein_pmi::own_threads::{Role, errand};

use crate::sys::{membarrier, threads};

/// How long an exit waits for the workers, which may need a lock that the exiting thread holds.
const PARTING: Duration = Duration::from_secs(1);

const STACK: usize = 2 << 20;

/// A callback gets as much as the program's first thread has, up to this.
const LARGEST_STACK: usize = 256 << 20;

struct Exit {
    /// The process that has the workers, as opposed to a child of its. It is zero until the handler is registered.
    process: AtomicU32,
    /// An exit sets this and then reads `reprieves`, and a worker does the reverse.
    has_begun: AtomicBool,
    reprieves: AtomicUsize,
}

static EXIT: Exit =
    Exit { process: AtomicU32::new(0), has_begun: AtomicBool::new(false), reprieves: AtomicUsize::new(0) };

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Whether the calling thread is one of ours.
pub fn is_current() -> bool {
    IS_WORKER.get()
}

/// A thread of ours. If this is dropped, the thread goes on.
pub struct Worker {
    thread: JoinHandle<()>,
    stop: Arc<Stop>,
}

/// Tells a worker when to end. One that must serve until the process is gone ignores it.
pub struct Stop {
    is_asked: AtomicBool,
    /// A later exit handler has started the worker, and needs it.
    outlives_exit: bool,
}

/// An exit waits for a bounded time while one is held.
pub struct Reprieve(());

/// Starts a thread that takes none of the program's signals or floating-point traps, and that the deadlock detector
/// knows as ours.
pub fn spawn(name: &str, role: Role, work: impl FnOnce(&Stop) + Send + 'static) -> io::Result<Worker> {
    spawn_with_stack(name, role, STACK, work)
}

/// The same for a thread that works in the program's buffers, and `may_call_back`. The program's handlers and ours hear
/// of its faults, and an exit stops it.
pub fn spawn_deputy(name: &str, may_call_back: bool, work: impl FnOnce(&Stop) + Send + 'static) -> io::Result<Worker> {
    static ARRANGED: Once = Once::new();
    ARRANGED.call_once(stop_at_exit);
    let stack = match getrlimit(Resource::RLIMIT_STACK) {
        Ok((limit, _)) if may_call_back => (limit as usize).clamp(STACK, LARGEST_STACK),
        _ => STACK,
    };
    spawn_with_stack(name, Role::Worker, stack, |stop| {
        // The kernel ends a process at once for a fault that is blocked.
        let faults = SigSet::from_iter([Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGFPE, Signal::SIGILL]);
        faults.thread_unblock().expect("any mask is valid");
        work(stop)
    })
}

fn spawn_with_stack(
    name: &str,
    role: Role,
    stack: usize,
    work: impl FnOnce(&Stop) + Send + 'static,
) -> io::Result<Worker> {
    // glibc takes the program's thread-local data out of the stack, and OpenMP programs can have much.
    let builder = thread::Builder::new().name(name.into()).stack_size(stack + threads::thread_local_bytes());
    let stop = Arc::new(Stop { is_asked: AtomicBool::new(false), outlives_exit: EXIT.has_begun.load(SeqCst) });
    let its_stop = stop.clone();
    let life = move || {
        IS_WORKER.set(true);
        run_as(role, || work(&its_stop))
    };
    membarrier::register_if_alone();
    let thread = skein_pmi::masked(|| builder.spawn(life))?;
    Ok(Worker { thread, stop })
}

/// Has an exit stop the workers. Call it after loading a library whose destructors must not find one inside.
pub fn stop_at_exit() {
    /// It takes no lock, since a signal handler may exit in the middle of any call. A later handler may still call MPI.
    extern "C" fn stop_all() {
        if EXIT.process.load(SeqCst) == std::process::id() {
            let (has_waited, start) = (EXIT.has_begun.swap(true, SeqCst), Instant::now());
            while !has_waited && EXIT.reprieves.load(SeqCst) > 0 && start.elapsed() < PARTING {
                thread::sleep(start.elapsed() / 8);
            }
        }
    }
    EXIT.process.store(std::process::id(), SeqCst);
    // SAFETY: the library is never unloaded, so the function stays.
    unsafe { libc::atexit(stop_all) };
}

impl Worker {
    pub fn is_on_duty(&self) -> bool {
        !self.stop.is_due()
    }

    pub fn unpark(&self) {
        self.thread.thread().unpark();
    }

    /// Tells the thread to end, and waits until it has. `wake` ends any sleep of its but parking.
    pub fn stop(self, wake: impl FnOnce()) {
        self.stop.is_asked.store(true, SeqCst);
        wake();
        self.unpark();
        self.thread.join().expect("a panic ends the job");
    }
}

impl Stop {
    pub fn is_due(&self) -> bool {
        self.is_asked.load(SeqCst) || (!self.outlives_exit && EXIT.has_begun.load(SeqCst))
    }

    /// Leave for one more piece of work, unless it is time to end.
    pub fn reprieve(&self) -> Option<Reprieve> {
        EXIT.reprieves.fetch_add(1, SeqCst);
        let reprieve = Reprieve(());
        (!self.is_due()).then_some(reprieve)
    }
}

impl Drop for Reprieve {
    fn drop(&mut self) {
        EXIT.reprieves.fetch_sub(1, SeqCst);
    }
}
