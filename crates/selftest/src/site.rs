//! The job's ranks, in the rings along which they are tested.

use serde::Serialize;
use serde::de::DeserializeOwned;
use skein_engine::base::handle::Ref;
use skein_engine::base::info::Info;
use skein_engine::coll::plain;
use skein_engine::construct::hardware::SplitType;
use skein_engine::construct::{comm, hardware};
use skein_engine::datatype::Buffer;
use skein_engine::object::Comm;
use skein_engine::object::comm::{SELF, WORLD};
use skein_engine::progress::{Mode, Source};
use skein_engine::pt2pt;
use skein_engine::runtime::{self, Job};
use skein_engine::transport::Peer;

use crate::watch::{self, OrEnd, Wait};

pub const NO_MATE: &str = "no node has two ranks; ask for more, as with -ppn 2";
pub const ONE_NODE: &str = "the job has one node";

/// Ranks that each send to the next and receive from the previous one.
pub struct Ring {
    pub comm: Ref<Comm>,
    pub rank: usize,
    pub size: usize,
    pub next: Member,
    pub previous: Member,
}

pub struct Member {
    /// In the ring.
    pub rank: usize,
    pub peer: Peer,
    /// With its host.
    pub name: String,
}

pub struct Site {
    pub world: Ring,
    pub own: Ring,
    pub node: Ring,
    /// The ranks that have the same place in each node, so that every rank uses its network card.
    pub across: Ring,
}

/// A host's name, and which part of it if there are pretend nodes.
fn node_name(host: String, rank: usize) -> String {
    match skein_settings::get().network.pretend_nodes {
        1 => host,
        _ => format!("{host}/{}", Job::get().expect("MPI has started").layout().pretend_node(rank)),
    }
}

/// Only after start-up.
pub fn own_node() -> String {
    node_name(runtime::host_name(), Peer::me().index())
}

pub fn own_name() -> String {
    match (Job::get(), WORLD.get()) {
        (Some(job), Some(_)) => format!("rank {} on {}", job.rank, own_node()),
        (Some(job), None) => format!("rank {} on {}", job.rank, runtime::host_name()),
        (None, _) => format!("a rank on {}", runtime::host_name()),
    }
}

impl Site {
    pub fn new() -> Self {
        watch::begin("making communicators");
        let [world, own] = [&WORLD, &SELF].map(|comm| Ring::new(comm.get().expect("MPI has started").clone()));
        let node = hardware::split(&world.comm, Some(SplitType::Shared), 0, &Info::new()).or_end().comm;
        let node = Ring::new(node.expect("every rank is on a node"));
        let across = world.split(Some(node.rank)).expect("it gave a color");
        Self { world, own, node, across }
    }

    /// Whether this rank speaks for its node. For such a one, [`Site::across`] has a rank of every node.
    pub fn is_leader(&self) -> bool {
        self.node.rank == 0
    }

    pub fn spans_nodes(&self) -> bool {
        self.node.size < self.world.size
    }
}

impl Ring {
    fn new(comm: Ref<Comm>) -> Self {
        let (rank, size) = (comm.team.rank(), comm.team.size());
        let [next, previous] = [1, size - 1].map(|distance| {
            let rank = (rank + distance) % size;
            let peer = comm.team.group().peer(rank);
            let name = format!("rank {} on {}", peer.index(), node_name(peer.host_name(), peer.index()));
            Member { rank, peer, name }
        });
        Self { comm, rank, size, next, previous }
    }

    /// Collective.
    pub fn split(&self, color: Option<usize>) -> Option<Self> {
        comm::split(&self.comm, color, 0).or_end().map(Self::new)
    }

    /// Gives each pair of neighbours a turn: `lead` works with the next rank, and `follow` with the previous one.
    pub fn in_turn<L, F>(&self, lead: impl FnOnce() -> L, follow: impl FnOnce() -> F) -> (L, F) {
        if self.rank.is_multiple_of(2) {
            (lead(), follow())
        } else {
            let followed = follow();
            (lead(), followed)
        }
    }

    /// Sends a message that no counter of bytes shows.
    pub fn signal(&self, to: &Member, tag: i32) {
        watch::note(Wait::Partner, format_args!("sending a signal to {}", to.name));
        pt2pt::send(Buffer::empty(), Some(to.rank), tag, &self.comm, Mode::Standard).or_end();
    }

    /// Gives the signal's tag.
    pub fn await_signal(&self, from: &Member) -> Option<i32> {
        watch::note(Wait::Partner, format_args!("waiting for a signal from {}", from.name));
        let (status, outcome) = pt2pt::recv(Buffer::empty(), Source::Rank(from.rank), None, &self.comm);
        outcome.or_end();
        status.tag
    }

    pub fn barrier(&self) {
        watch::note(Wait::Everybody, "waiting for the other ranks");
        plain::barrier(&self.comm.team).or_end();
    }

    /// Every member's value.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, mine: &T) -> Vec<T> {
        watch::note(Wait::Everybody, "collecting what the other ranks have found");
        let all = plain::allgatherv(&self.comm.team, &serde_json::to_vec(mine).expect("it is plain data")).or_end();
        let read = |bytes: &Vec<u8>| {
            serde_json::from_slice(bytes).map_err(|why| skein_engine::error!(Other, "the data is damaged: {why}"))
        };
        all.iter().map(|bytes| read(bytes).or_end()).collect()
    }
}
