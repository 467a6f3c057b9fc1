//! The processes that this one knows of, and how to reach them.
//!
//! The ranks of this process's own job come first, in order. The launcher's map says which of them are on this node,
//! and each one's address is fetched when it is first needed. Spawned and connected processes are appended when they
//! are first named, be it by a group or by a packet of theirs. Those of this node are forgotten once they have ended
//! and nothing [holds](super::hold) them, and their numbers are used again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use bytemuck::Zeroable;
use once_cell::sync::Lazy;
use rustc_hash::FxHashMap;

pub use super::card::{Address, NetworkName};
use super::card::{Card, Site};
use super::hold;
use super::packet::VERSION;
use super::shm::arena;
use super::shm::neighbor::Neighbor;
use crate::base::error::Result;
use crate::error;
use crate::runtime::{self, Job};
use crate::sys::sparse::Sparse;
use crate::sys::sync::{Mutex, MutexGuard};

/// A process, as an index that means something only in this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(pub u32);

#[derive(Default)]
struct Directory {
    /// Our job's number.
    job: u64,
    known: FxHashMap<Peer, Known>,
    /// The peers outside our job, by job and rank.
    outsiders: FxHashMap<(u64, u32), Peer>,
    /// The numbers of forgotten peers.
    vacant: Vec<Peer>,
    /// By [`Address::host`].
    sites: FxHashMap<u64, Site>,
}

struct Known {
    address: Address,
    neighbor: Option<Arc<Neighbor>>,
}

static ME: AtomicU32 = AtomicU32::new(0);
static HAS_MET_OTHER_JOB: AtomicBool = AtomicBool::new(false);

/// It is never held while the launcher is asked.
fn directory() -> MutexGuard<'static, Directory> {
    static DIRECTORY: Lazy<Mutex<Directory>> = Lazy::new(Mutex::default);
    DIRECTORY.lock()
}

fn job() -> &'static Job {
    Job::get().expect("the library is initialised")
}

/// Makes the arena, and gives this process's card. [`settle`] must follow.
pub fn create(job: &Job, fingerprint: u64, network: NetworkName) -> Result<Card> {
    let failed = |why: &dyn std::fmt::Display| error!(Other, "cannot set up shared memory: {why}");
    let cookie = getrandom::u64().map_err(|why| failed(&why))?;
    let descriptor = arena::create(cookie, job.layout().mates.len()).map_err(|why| failed(&why))?.descriptor();
    let (rank, pid) = (job.rank as u32, std::process::id() as i32);
    let host =
        runtime::digest(&[&runtime::host_id().to_le_bytes(), &job.layout().pretend_node(job.rank).to_le_bytes()]);
    let mut address =
        Address { rank, version: VERSION, fingerprint, cookie, pid, descriptor, host, network, ..Address::zeroed() };
    let neighbor = Arc::new(Neighbor::own(address).map_err(|why| failed(&why))?);
    address.job = job.common_name().unwrap_or(cookie);
    address.cookie_address = neighbor.cookie_address();
    directory().known.insert(Peer(rank), Known { address, neighbor: Some(neighbor) });
    ME.store(rank, Relaxed);
    hold::set_job_size(job.size);
    Ok(Card::new(address))
}

/// Names our job, and records those cards of its ranks that are at hand. This process's must be among them.
pub fn settle<'a>(job: u64, cards: impl Iterator<Item = &'a Card>) {
    let mut directory = directory();
    directory.job = job;
    cards.for_each(|card| directory.file_own(card));
}

/// Records that this process has opened the network.
pub fn set_network_name(name: NetworkName) {
    directory().known.get_mut(&Peer::me()).expect("this process is known").address.network = name;
}

/// The known processes of other jobs.
pub fn outsiders() -> Vec<(Peer, Address)> {
    let directory = directory();
    directory.outsiders.values().map(|&peer| (peer, directory.known[&peer].address)).collect()
}

/// Those of them that are on this node.
pub fn on_node_outsiders() -> Vec<(Peer, Address)> {
    let host = Peer::me().address().host;
    outsiders().into_iter().filter(|(_, address)| address.host == host).collect()
}

/// Whether this process works with any on another node, or has done. Another job may know more than it shows.
pub fn may_span_nodes() -> bool {
    job().layout().spans_nodes() || HAS_MET_OTHER_JOB.load(Relaxed)
}

/// The node of each of `peers`, numbered from 0 in order of appearance. It is the same in every process that is among
/// them. For ranks of our job alone it needs no address.
pub fn nodes(peers: impl Iterator<Item = Peer> + Clone) -> Vec<u32> {
    let (name, mut numbers) = (node_names(peers.clone()), FxHashMap::default());
    let number = |peer| {
        let next = numbers.len() as u32;
        *numbers.entry(name(peer)).or_insert(next)
    };
    peers.map(number).collect()
}

/// A way to name the nodes of `peers`, on which they all agree whatever their order. Only our job has our map.
pub fn node_names(mut peers: impl Iterator<Item = Peer>) -> impl Fn(Peer) -> u64 {
    let layout = peers.all(Peer::is_of_our_job).then(|| job().layout());
    move |peer| layout.map_or_else(|| peer.address().host, |layout| layout.node(peer.index()))
}

impl Directory {
    /// An address only ever gains a network name.
    fn record(&mut self, peer: Peer, address: Address) {
        let known = self.known.entry(peer).or_insert(Known { address, neighbor: None });
        known.address.job = address.job;
        if known.address.network.len == 0 {
            known.address.network = address.network;
        }
    }

    fn file_own(&mut self, card: &Card) {
        self.record(Peer(card.address.rank), Address { job: self.job, ..card.address });
        self.sites.insert(card.address.host, card.site);
    }
}

impl Peer {
    /// This process.
    #[inline]
    pub fn me() -> Self {
        Self(ME.load(Relaxed))
    }

    /// The peer at `address`, which is added if it is new. The address of an on-node peer may lack its network name.
    pub fn introduce(address: Address) -> Self {
        let directory = &mut *directory();
        let unused = Self((job().size + directory.outsiders.len()) as u32);
        let next = || directory.vacant.pop().unwrap_or(unused);
        let peer = match address.job == directory.job {
            true => Self(address.rank),
            false => *directory.outsiders.entry((address.job, address.rank)).or_insert_with(next),
        };
        HAS_MET_OTHER_JOB.fetch_or(!peer.is_of_our_job(), Relaxed);
        directory.record(peer, address);
        peer
    }

    /// The same, for a peer whose host is to be known too.
    pub fn introduce_at(address: Address, site: Site) -> Self {
        directory().sites.insert(address.host, site);
        Self::introduce(address)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn is_of_our_job(self) -> bool {
        self.index() < job().size
    }

    /// The job and the rank there: a name that all processes agree on. It needs no address.
    pub fn global_name(self) -> (u64, u32) {
        let directory = directory();
        directory.known.get(&self).map_or((directory.job, self.0), |known| (known.address.job, known.address.rank))
    }

    /// The inverse of [`Peer::global_name`], if the process is known.
    pub fn named((job, rank): (u64, u32)) -> Option<Self> {
        let directory = directory();
        if job == directory.job { Some(Self(rank)) } else { directory.outsiders.get(&(job, rank)).copied() }
    }

    /// Gives back the memory of a dead peer, if that is mapped.
    pub(super) fn blank(self) {
        directory().known.get(&self).and_then(|known| known.neighbor.as_ref()).inspect(|neighbor| neighbor.blank());
    }

    /// The first call may ask the launcher, and ends the job if that is gone. It may be made in the lane.
    pub fn address(self) -> Address {
        self.with_record(|known| Ok(known.address)).unwrap_or_else(|error| runtime::fatal(&error))
    }

    /// Fetches the address ahead of its use, which will report a failure.
    pub fn look_up(self) {
        _ = self.with_record(|_| Ok(()));
    }

    fn with_record<T>(self, work: impl FnOnce(&mut Known) -> Result<T>) -> Result<T> {
        if let Some(known) = directory().known.get_mut(&self) {
            return work(known);
        }
        let card = Card::fetch(job(), self.index())?;
        let mut directory = directory();
        if card.address.fingerprint != directory.known[&Self::me()].address.fingerprint {
            return Err(error!(
                Other,
                "the shared settings or tuning table of rank {} differ from this rank's", self.0
            ));
        }
        directory.file_own(&card);
        work(directory.known.get_mut(&self).expect("it was just filed"))
    }

    /// Whether an on-node rank of our job has started MPI, so that [`Peer::address`] does not wait for it.
    pub fn has_started(self) -> bool {
        let is_known = Card::are_published() || directory().known.contains_key(&self);
        is_known || job().has_posted(self.index())
    }

    /// The peer's host, unless the launcher is gone or the peer has only ever sent to us.
    pub fn site(self) -> Option<Site> {
        let host = self.with_record(|known| Ok(known.address.host)).ok()?;
        let site = directory().sites.get(&host).copied();
        site.or_else(|| Some(self.is_of_our_job().then(|| Card::fetch(job(), self.index()))?.ok()?.site))
    }

    /// The name of the peer's host, for messages.
    pub fn host_name(self) -> String {
        self.site().map_or_else(|| "an unknown host".into(), |site| site.host_name())
    }

    /// Whether the peer is on this node, and so is reached through shared memory. The peer says the same of us. For a
    /// rank of our job it needs no address, and for another it takes a lock.
    pub fn is_on_node(self) -> bool {
        let name = node_names([self].into_iter());
        name(self) == name(Self::me())
    }

    /// The peer's shared memory, which is mapped at the first call. Keep the result: this takes a lock.
    ///
    /// For a peer of another job, it and all that it gives out last only while a group or another
    /// [`Hold`](hold::Hold) has the peer, or the lane has a link to it or a transfer with it.
    pub fn neighbor(self) -> Result<&'static Neighbor> {
        self.with_record(|Known { address, neighbor }| {
            let neighbor = match neighbor {
                Some(neighbor) => neighbor,
                None => neighbor.insert(Arc::new(Neighbor::attach(*address)?)),
            };
            // SAFETY: only `unmap` drops it, whose caller sees to the rule above.
            Ok(unsafe { &*Arc::as_ptr(neighbor) })
        })
    }

    /// Gives up the mappings of a peer of another job.
    ///
    /// # Safety
    /// The peer is loose, and the lane has nothing left that came from [`Peer::neighbor`].
    pub unsafe fn unmap(self) {
        directory().known.get_mut(&self).expect("the peer is known").neighbor = None;
    }

    /// Frees the number of a peer that has been unmapped, and that nothing names any more.
    pub fn forget(self) {
        let mut directory = directory();
        let Known { address, neighbor } = directory.known.remove(&self).expect("the peer is known");
        assert!(neighbor.is_none());
        directory.outsiders.remove(&(address.job, address.rank));
        directory.vacant.push(self);
    }

    /// This peer's place in a table by peer, which grows to have one.
    #[inline]
    pub fn entry<T: Zeroable>(self, table: &mut Sparse<T>) -> &mut T {
        table.entry(self.index())
    }
}
