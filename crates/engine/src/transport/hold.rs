//! Which processes of other jobs this one can still name, and so must keep its record and mappings of.
//!
//! Every group holds its members. A peer that nothing holds is *loose*, and `progress` lets go of it. Only a
//! [`Meeting`], or the lane, can make a loose peer held again. The ranks of our own job are kept for good.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Peer;
use crate::sys::sync::Mutex;

#[derive(Default)]
struct Holds {
    counts: FxHashMap<Peer, usize>,
    meetings: usize,
    /// Those that this process has disconnected from, and not held anew.
    disconnected: FxHashSet<Peer>,
}

/// It may be taken in the lane, and the directory of peers under it.
static HOLDS: LazyLock<Mutex<Holds>> = LazyLock::new(Mutex::default);
static FIRST_OUTSIDER: AtomicU32 = AtomicU32::new(u32::MAX);
static HAS_NEWS: AtomicBool = AtomicBool::new(false);

/// Keeps some peers known, and their memory mapped.
#[derive(Default)]
pub struct Hold(Box<[Peer]>);

/// Keeps all peers, while some are being introduced for a group that is yet to be made.
pub struct Meeting(());

pub(super) fn set_job_size(size: usize) {
    FIRST_OUTSIDER.store(size as u32, Relaxed);
}

/// Notes that there may be something to let go of.
pub(super) fn announce() {
    HAS_NEWS.store(true, Relaxed);
}

/// Whether that has been noted since the last call.
#[inline]
pub fn take_news() -> bool {
    HAS_NEWS.load(Relaxed) && HAS_NEWS.swap(false, Relaxed)
}

/// Gives `work` a test of whether a peer of another job is loose. None ceases to be until it returns, and it must not
/// drop a hold.
pub fn with_loose<R>(work: impl FnOnce(&dyn Fn(Peer) -> bool) -> R) -> R {
    let holds = HOLDS.lock();
    work(&|peer| holds.meetings == 0 && !holds.counts.contains_key(&peer))
}

/// Notes that nothing is under way between this process and these of other jobs, and nothing will be.
pub fn note_disconnected(peers: impl IntoIterator<Item = Peer>) {
    HOLDS.lock().disconnected.extend(peers);
}

/// Whether a peer can no longer be the end of any wait.
pub fn is_disconnected(peer: Peer) -> bool {
    let holds = HOLDS.lock();
    holds.meetings == 0 && holds.disconnected.contains(&peer)
}

impl Hold {
    /// Something else holds the peers during this call, or it is made in the lane.
    pub fn new(peers: impl IntoIterator<Item = Peer>) -> Self {
        let first = FIRST_OUTSIDER.load(Relaxed);
        let outsiders: Box<[_]> = peers.into_iter().filter(|peer| peer.0 >= first).collect();
        for &peer in &outsiders {
            let mut holds = HOLDS.lock();
            *holds.counts.entry(peer).or_default() += 1;
            holds.disconnected.remove(&peer);
        }
        Self(outsiders)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        for peer in &self.0 {
            let counts = &mut HOLDS.lock().counts;
            let count = counts.get_mut(peer).expect("it is held");
            *count -= 1;
            if *count == 0 {
                counts.remove(peer);
                announce();
            }
        }
    }
}

impl Meeting {
    pub fn begin() -> Self {
        HOLDS.lock().meetings += 1;
        Self(())
    }
}

impl Drop for Meeting {
    fn drop(&mut self) {
        HOLDS.lock().meetings -= 1;
        announce();
    }
}
