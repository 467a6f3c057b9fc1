//! The processes that this one knows of, and how to reach them.
//!
//! The table only grows. The ranks of this process's own job come first, in order; spawned and connected processes
//! are appended when they are first named, be it by a group or by a packet of theirs.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use bytemuck::{Pod, Zeroable};
use once_cell::sync::Lazy;
use rustc_hash::FxHashMap;
use skein_settings::PretendLayout;

use super::packet::VERSION;
use super::shm::arena;
use super::shm::neighbor::Neighbor;
use crate::base::error::Result;
use crate::error;
use crate::runtime::Job;

/// A process, as an index that means something only in this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(pub u32);

/// All that it takes to reach a process. It may travel through the launcher, a port name or a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    /// With `rank`, the process's name everywhere: a random number that all ranks of a job share.
    pub job: u64,
    /// The rank in `MPI_COMM_WORLD`.
    pub rank: u32,
    pub version: u32,
    /// A hash of what processes must agree on before they run collectives together.
    pub fingerprint: u64,
    /// The random number at the start of the arena.
    pub cookie: u64,
    /// Where the process has the cookie, for trying out CMA.
    pub cookie_address: u64,
    pub pid: i32,
    /// The arena's file descriptor.
    pub descriptor: i32,
    /// Equal for the processes that can share memory.
    pub host: u64,
    /// Empty until the process has opened the network.
    pub network: NetworkName,
}

/// An endpoint's name, as its provider gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct NetworkName {
    pub len: u64,
    pub bytes: [u8; 64],
}

#[derive(Default)]
struct Directory {
    peers: Vec<Known>,
    /// The peers outside our job, by job and rank.
    others: FxHashMap<(u64, u32), Peer>,
}

struct Known {
    address: Address,
    neighbor: Option<&'static Neighbor>,
}

static ME: AtomicU32 = AtomicU32::new(0);

fn directory() -> MutexGuard<'static, Directory> {
    static DIRECTORY: Lazy<Mutex<Directory>> = Lazy::new(Mutex::default);
    DIRECTORY.lock().unwrap()
}

/// Makes the arena and exchanges addresses with the rest of the job. All its ranks call this, once.
pub fn start(job: &Job, fingerprint: u64) -> Result {
    let failed = |why: &dyn std::fmt::Display| error!(Other, "cannot set up shared memory: {why}");
    let cookie = getrandom::u64().map_err(|why| failed(&why))?;
    let descriptor = arena::create(cookie).map_err(|why| failed(&why))?.descriptor();
    let (rank, pid) = (job.rank as u32, std::process::id() as i32);
    let host = pretend_node(job.rank, job.size) as u64;
    let mut me = Address { rank, version: VERSION, fingerprint, cookie, pid, descriptor, host, ..Address::zeroed() };
    let neighbor = Box::leak(Box::new(Neighbor::own(me).map_err(|why| failed(&why))?));
    if skein_settings::get().network.pretend_nodes > 1 {
        me.network = super::fabric::open(Some([127, 0, 0, 1].into()))?;
    }
    me.cookie_address = neighbor.cookie_address();

    let addresses = job.allgather(bytemuck::bytes_of(&me))?;
    let addresses = addresses.iter().map(|bytes| Address::parse(bytes)).collect::<Result<Vec<_>>>()?;
    let known = |address: &Address| Known { address: Address { job: addresses[0].cookie, ..*address }, neighbor: None };
    let mut directory = directory();
    directory.peers = addresses.iter().map(known).collect();
    directory.peers[job.rank].neighbor = Some(neighbor);
    ME.store(rank, Relaxed);
    Ok(())
}

fn pretend_node(rank: usize, size: usize) -> usize {
    let settings = &skein_settings::get().network;
    match settings.pretend_layout {
        PretendLayout::Block => rank * settings.pretend_nodes.min(size) / size,
        PretendLayout::Cyclic => rank % settings.pretend_nodes,
    }
}

/// The node of each of `peers`, numbered from 0 in order of appearance. It is the same in every process.
pub fn nodes(peers: impl Iterator<Item = Peer>) -> Vec<u32> {
    let mut numbers = FxHashMap::default();
    let number = |peer: Peer| {
        let next = numbers.len() as u32;
        *numbers.entry(peer.address().host).or_insert(next)
    };
    peers.map(number).collect()
}

impl Address {
    /// The part of an address that is enough within a node.
    pub const NEAR_BYTES: usize = std::mem::offset_of!(Self, network);

    /// Reads an address that came from another process, which may run another build.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let address = bytemuck::try_pod_read_unaligned::<Self>(bytes).ok().filter(|address| address.version == VERSION);
        address.ok_or_else(|| error!(Other, "another process runs a different version of Skein MPI"))
    }
}

impl Peer {
    /// This process.
    #[inline]
    pub fn me() -> Self {
        Self(ME.load(Relaxed))
    }

    /// The peer at `address`, which is added if it is new.
    pub fn introduce(address: Address) -> Self {
        let Directory { peers, others } = &mut *directory();
        if address.job == peers[0].address.job {
            return Self(address.rank);
        }
        *others.entry((address.job, address.rank)).or_insert_with(|| {
            peers.push(Known { address, neighbor: None });
            Self(peers.len() as u32 - 1)
        })
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn address(self) -> Address {
        directory().peers[self.index()].address
    }

    pub fn host_name(self) -> String {
        crate::runtime::host_name()
    }

    /// Whether the peer is on this node, and so is reached through shared memory. This takes a lock.
    pub fn is_near(self) -> bool {
        self.address().host == Self::me().address().host
    }

    /// The peer's shared memory, which is mapped at the first call. Keep the result: this takes a lock.
    pub fn neighbor(self) -> Result<&'static Neighbor> {
        let Known { address, neighbor } = &mut directory().peers[self.index()];
        if let Some(neighbor) = neighbor {
            return Ok(neighbor);
        }
        Ok(neighbor.insert(Box::leak(Box::new(Neighbor::attach(*address)?))))
    }

    /// This peer's place in a table by peer, which grows to have one.
    #[inline]
    pub fn entry<T: Default>(self, table: &mut Vec<T>) -> &mut T {
        if table.len() <= self.index() {
            table.resize_with(self.index() + 1, T::default);
        }
        &mut table[self.index()]
    }
}
