//! Claiming shared memory for a team's collectives, and giving it back.
//!
//! Each member gives a block of its own arena. Either all members get all blocks or none gets any, so they always agree
//! on whether to use messages. A process's blocks count against `SKEIN_COLL_SHARED_MEMORY`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crate::coll::messages::operation::allgather_by_messages;
use crate::object::Team;
use crate::runtime::deaths::{self, Name};
use crate::sys::cpu::Padded;
use crate::sys::sync::Mutex;
use crate::transport::Peer;
use crate::transport::arena::{self, Block};
use crate::transport::hold::Hold;
use crate::transport::remains::{Pin, Reader};

/// The bytes that this process holds, those of retired blocks included.
static HELD: AtomicUsize = AtomicUsize::new(0);

/// This process's blocks of freed teams that another member may still read.
static RETIRED: Mutex<Vec<Held>> = Mutex::new(Vec::new());

/// A word of the list at the end of each block. The first counts the members that have begun to give the block up. Each
/// of the others gets one more than the rank of one that has, so that the owner can tell whether the rest are dead.
///
/// # Safety
/// `base` must be a claimed block with `bytes` for its user, have so many members, and outlive the reference.
unsafe fn departures<'a>(base: *mut u8, bytes: usize, index: usize) -> &'a AtomicU32 {
    // SAFETY: `Held::allocate` put zeroed, aligned words there.
    unsafe { &*base.add(bytes).cast::<AtomicU32>().add(index) }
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
    /// Their ranks and names, if they may die.
    mortals: Vec<(usize, Name)>,
}

impl Held {
    fn allocate(bytes: usize, (team, ranks): (&Team, &[usize]), backing: Backing) -> Option<Self> {
        assert!(bytes.is_multiple_of(align_of::<Padded<AtomicU32>>()));
        let (members, with_list) = (ranks.len(), bytes + (1 + ranks.len()) * size_of::<AtomicU32>());
        reap(None);
        let limit = skein_settings::get().coll.coll_shared_memory.min(arena::allowance());
        HELD.fetch_update(Relaxed, Relaxed, |held| Some(held + bytes).filter(|&held| held <= limit)).ok()?;
        let block = match backing {
            Backing::AtOnce => arena::allocate(with_list).ok(),
            Backing::WhenTouched => arena::reserve(with_list),
        };
        if block.is_none() {
            HELD.fetch_sub(bytes, Relaxed);
        }
        let mortals = ranks.iter().filter(|_| deaths::are_announced());
        let mortals = mortals.map(|&rank| (rank, team.group().peer(rank).global_name())).collect();
        Some(Self { block: block?, bytes, members, mortals })
    }

    fn is_in_use(&self) -> bool {
        // SAFETY: the block is this one's.
        // Acquire: pairs with the Release in `SharedBlocks::drop`, after a member's last read.
        let departed =
            (1..=self.members).map(|at| unsafe { departures(self.block.as_ptr(), self.bytes, at) }.load(Acquire));
        let is_gone = |&(rank, name): &(usize, Name)| {
            departed.clone().any(|it| it as usize == rank + 1) || deaths::has_failed(name)
        };
        departed.clone().any(|it| it == 0) && !(deaths::failures() > 0 && self.mortals.iter().all(is_gone))
    }

    /// For a claim that a fault has cut short here, and perhaps not elsewhere. Nothing else may ever have its place.
    #[cold]
    fn abandon(self) {
        self.block.discard_whole_pages();
        HELD.fetch_sub(self.bytes, Relaxed);
        std::mem::forget(self);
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
    rank: u32,
    /// Keeps the members' memory mapped.
    _members: (Hold, Pin),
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
        let own = Held::allocate(bytes, (team, ranks), backing);
        let offset = own.as_ref().map_or(NO_BLOCK, |own| own.block.offset());
        let offsets = allgather_by_messages(team, offset).ok()?;
        if offsets.contains(&NO_BLOCK) {
            return None;
        }
        let peers = ranks.iter().map(|&rank| team.group().peer(rank));
        let map = |(peer, &rank): (Peer, &usize)| peer.neighbor().ok()?.address(offsets[rank]).ok();
        let bases: Option<Box<[_]>> = peers.clone().zip(ranks).map(map).collect();
        let Ok(mapped) = allgather_by_messages(team, u8::from(bases.is_some())) else {
            own.into_iter().for_each(Held::abandon);
            return None;
        };
        let _members = (Hold::new(peers.clone()), Pin::new(Reader::Board, peers));
        bases.filter(|_| !mapped.contains(&0)).map(|bases| Self { bases, own, rank: team.rank() as u32, _members })
    }
}

impl Drop for SharedBlocks {
    fn drop(&mut self) {
        let own = self.own.take().expect("a claim has a block");
        for &base in &self.bases {
            // SAFETY: its owner keeps a block until all members have departed.
            unsafe {
                let earlier = departures(base, own.bytes, 0).fetch_add(1, Relaxed);
                departures(base, own.bytes, 1 + earlier as usize).store(self.rank + 1, Release);
            }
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
