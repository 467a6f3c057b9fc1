//! Claiming shared memory for a team's collectives, and giving it back.
//!
//! Each member gives a block of its own arena. Either all members get all blocks or none gets any, so they always agree
//! on whether to use messages. A process's blocks count against `SKEIN_COLL_SHARED_MEMORY`.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use crate::coll::messages::operation::allgather_by_messages;
use crate::object::Team;
use crate::sys::cpu::Padded;
use crate::sys::sync::Mutex;
use crate::transport::Peer;
use crate::transport::arena::{self, Block};
use crate::transport::hold::Hold;

/// The bytes that this process holds, those of retired blocks included.
static HELD: AtomicUsize = AtomicUsize::new(0);

/// This process's blocks of freed teams that another member may still read.
static RETIRED: Mutex<Vec<Held>> = Mutex::new(Vec::new());

/// The end of each block: how many members have given it up.
type Departures = Padded<AtomicUsize>;

/// # Safety
/// `base` must be a claimed block with `bytes` for its user, and outlive the reference.
unsafe fn departures<'a>(base: *mut u8, bytes: usize) -> &'a Departures {
    // SAFETY: `Held::allocate` put a zeroed, aligned counter there.
    unsafe { &*base.add(bytes).cast() }
}

/// When a block's pages get their memory.
#[derive(Clone, Copy)]
pub enum Backing {
    AtOnce,
    WhenTouched,
}

/// A block of this process.
struct Held {
    block: Block,
    bytes: usize,
    members: usize,
}

impl Held {
    fn allocate(bytes: usize, members: usize, backing: Backing) -> Option<Self> {
        assert!(bytes.is_multiple_of(align_of::<Departures>()));
        reap(None);
        let limit = skein_settings::get().coll.coll_shared_memory.min(arena::allowance());
        HELD.fetch_update(Relaxed, Relaxed, |held| Some(held + bytes).filter(|&held| held <= limit)).ok()?;
        let block = match backing {
            Backing::AtOnce => arena::allocate(bytes + size_of::<Departures>()).ok(),
            Backing::WhenTouched => arena::reserve(bytes + size_of::<Departures>()),
        };
        if block.is_none() {
            HELD.fetch_sub(bytes, Relaxed);
        }
        Some(Self { block: block?, bytes, members })
    }

    fn is_in_use(&self) -> bool {
        // SAFETY: the block is this one's.
        // Acquire: pairs with the Release in `SharedBlocks::drop`, after a member's last read.
        unsafe { departures(self.block.as_ptr(), self.bytes) }.load(Acquire) < self.members
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.fetch_sub(self.bytes, Relaxed);
    }
}

/// Retires a block, and frees the retired ones that every member has given up.
fn reap(newly_retired: Option<Held>) {
    let mut retired = RETIRED.lock();
    retired.extend(newly_retired);
    retired.retain(Held::is_in_use);
}

/// A zeroed block of this member, and of each that it shares memory with.
pub struct SharedBlocks {
    /// In the order in which they were asked for.
    pub bases: Box<[*mut u8]>,
    /// Present until the claim is dropped.
    own: Option<Held>,
    /// Keeps the members' memory mapped.
    _members: Hold,
}

// SAFETY: it only names shared memory; its users order their accesses to that.
unsafe impl Send for SharedBlocks {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedBlocks {}

impl SharedBlocks {
    /// Collective over `team`. It gives `None` on all members if one has no memory or cannot map another's.
    ///
    /// `ranks` are the caller and its partners, which are on its node, have the caller among theirs, and give the same
    /// `bytes`.
    pub fn new(team: &Arc<Team>, ranks: &[usize], bytes: usize, backing: Backing) -> Option<Self> {
        const NO_BLOCK: u64 = u64::MAX;
        let own = Held::allocate(bytes, ranks.len(), backing);
        let offset = own.as_ref().map_or(NO_BLOCK, |own| own.block.offset());
        let offsets = allgather_by_messages(team, offset).ok()?;
        if offsets.contains(&NO_BLOCK) {
            return None;
        }
        let peers = ranks.iter().map(|&rank| team.group().peer(rank));
        let map = |(peer, &rank): (Peer, &usize)| peer.neighbor().ok()?.address(offsets[rank]).ok();
        let bases: Option<Box<[_]>> = peers.clone().zip(ranks).map(map).collect();
        let mapped = allgather_by_messages(team, u8::from(bases.is_some())).ok()?;
        bases.filter(|_| !mapped.contains(&0)).map(|bases| Self { bases, own, _members: Hold::new(peers) })
    }
}

impl Drop for SharedBlocks {
    fn drop(&mut self) {
        let own = self.own.take().expect("a claim has a block");
        for &base in &self.bases {
            // SAFETY: its owner keeps a block until all members have departed.
            unsafe { departures(base, own.bytes) }.fetch_add(1, Release);
        }
        reap(Some(own));
    }
}

/// Something that is made from a claim once enough calls have wanted it, so that short-lived teams pay for none.
pub struct Lazy<T> {
    value: OnceLock<T>,
    wants: AtomicUsize,
}

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self { value: OnceLock::new(), wants: AtomicUsize::new(0) }
    }
}

impl<T> Lazy<T> {
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// Notes a call that had no value to use, and claims `bytes` on each member if the time has come. All members
    /// must call this at the same points.
    #[cold]
    pub fn want(&self, team: &Arc<Team>, bytes: usize, make: impl FnOnce(SharedBlocks) -> T) -> Option<&T> {
        self.want_from(|| SharedBlocks::new(team, &Vec::from_iter(0..team.size()), bytes, Backing::AtOnce).map(make))
    }

    /// Like [`Lazy::want`], for a `claim` that succeeds on all members or on none.
    #[cold]
    pub fn want_from(&self, claim: impl FnOnce() -> Option<T>) -> Option<&T> {
        /// After a failure the next try comes this many calls later, and then at twice the distance each time.
        const FIRST_RETRY: usize = 64;
        let wants = self.wants.fetch_add(1, Relaxed);
        let overdue = wants.checked_sub(skein_settings::get().coll.coll_shared_after)?;
        if overdue != 0 && !(overdue >= FIRST_RETRY && overdue.is_power_of_two()) {
            return None;
        }
        let value = claim()?;
        Some(self.value.get_or_init(|| value))
    }
}
