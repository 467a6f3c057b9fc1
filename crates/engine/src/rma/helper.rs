//! The thread that serves the message path while the program computes.
//!
//! A process has it only while some window holds a [`Lease`]. It sleeps without a timeout until an origin rings for it,
//! and it only ever polls the lane, so it never runs the user's code.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, atomic};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::base::error::Result;
use crate::error;
use crate::progress::{self, Lane};
use crate::runtime;
use crate::transport::shm::doorbell::Armed;
use crate::transport::{Doorbell, Peer};

/// How long the helper goes on polling after its last work. Waking it again would take about as long.
const LINGER: Duration = Duration::from_micros(50);

/// Stands for no timeout.
const NEVER: Duration = Duration::from_secs(i32::MAX as u64);

struct Helper {
    thread: JoinHandle<()>,
    bell: &'static Doorbell,
    leases: usize,
}

static HELPER: Mutex<Option<Helper>> = Mutex::new(None);
static DISMISSED: AtomicBool = AtomicBool::new(false);

/// Keeps the helper thread alive. It must not be dropped inside the lane.
pub struct Lease(());

impl Lease {
    pub fn take() -> Result<Self> {
        let mut helper = HELPER.lock().unwrap();
        match &mut *helper {
            Some(helper) => helper.leases += 1,
            None => *helper = Some(Helper::start()?),
        }
        Ok(Self(()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut helper = HELPER.lock().unwrap();
        let last = helper.take_if(|helper| {
            helper.leases -= 1;
            helper.leases == 0
        });
        if let Some(Helper { thread, bell, .. }) = last {
            DISMISSED.store(true, SeqCst);
            atomic::fence(SeqCst);
            bell.ring();
            thread.join().expect("a panic ends the job");
        }
    }
}

impl Helper {
    fn start() -> Result<Self> {
        let bell = &Peer::me().neighbor()?.control().signals.helper_doorbell;
        // It begins asleep, so the lane stays biased to the program's thread unless the helper is really needed.
        let armed = bell.arm();
        DISMISSED.store(false, SeqCst);
        // The program's signals must reach its own threads, and a new thread inherits its mask.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).expect("the mask is valid");
        let thread = thread::Builder::new().name("skein-rma".into()).spawn(move || serve(bell, armed));
        mask.thread_set_mask().expect("the mask is valid");
        let thread = thread.map_err(|why| error!(Other, "cannot start the thread that serves the window: {why}"))?;
        Ok(Self { thread, bell, leases: 1 })
    }
}

fn serve(bell: &Doorbell, mut armed: Armed) {
    let poll = || progress::with(Lane::poll);
    while !DISMISSED.load(SeqCst) {
        if !bell.sleep(armed, NEVER) {
            continue;
        }
        let mut last_work = Instant::now();
        while !DISMISSED.load(SeqCst) && !runtime::is_crowded() && last_work.elapsed() < LINGER {
            if poll() {
                last_work = Instant::now();
            }
        }
        armed = bell.arm();
        // What came before the arming has rung no bell.
        while poll() && !DISMISSED.load(SeqCst) {
            std::hint::spin_loop();
        }
    }
}
