//! Where the ranks of this job are. A *node* is a host, or a part of one if `SKEIN_PRETEND_NODES` splits the job.

use std::collections::HashMap;

use skein_pmi::Mapping;
use skein_settings::{NodeMap, PretendLayout};

use super::host::host_id;
use super::job::{Job, lost};
use crate::base::error::Result;
use crate::error;

pub struct Layout {
    size: usize,
    hosts: Mapping,
    /// The ranks on this host, in order.
    pub mates: Vec<usize>,
    /// The lowest rank that is not on rank 0's host.
    pub second_host: Option<usize>,
}

impl Layout {
    /// All ranks call this.
    pub(super) fn learn(job: &Job) -> Result<Self> {
        let told = match job.client() {
            _ if job.size == 1 => Some(Mapping::single()),
            Some(client) if skein_settings::get().startup.node_map == NodeMap::Launcher => {
                client.mapping().map_err(lost)?
            }
            _ => None,
        };
        Ok(Self::new(told.map_or_else(|| exchange(job), Ok)?, job.rank, job.size))
    }

    fn new(hosts: Mapping, rank: usize, size: usize) -> Self {
        let (home, first) = (hosts.node(rank), hosts.node(0));
        let mates = (0..size).filter(|&other| hosts.node(other) == home).collect();
        Self { size, mates, second_host: (0..size).find(|&other| hosts.node(other) != first), hosts }
    }

    /// A number that is equal for the ranks of one node.
    pub fn node(&self, rank: usize) -> u64 {
        u64::from(self.hosts.node(rank)) << 32 | self.pretend_node(rank) as u64
    }

    pub fn pretend_node(&self, rank: usize) -> usize {
        let settings = &skein_settings::get().network;
        match settings.pretend_layout {
            PretendLayout::Block => rank * settings.pretend_nodes.min(self.size) / self.size,
            PretendLayout::Cyclic => rank % settings.pretend_nodes,
        }
    }

    pub fn spans_nodes(&self) -> bool {
        self.second_host.is_some() || skein_settings::get().network.pretend_nodes.min(self.size) > 1
    }
}

/// Rank 0 alone reads every rank's host, so that the others make a few requests in a job of any size.
fn exchange(job: &Job) -> Result<Mapping> {
    job.share("host", &host_id().to_le_bytes())?;
    job.fence()?;
    if job.rank == 0 {
        let mut numbers = HashMap::new();
        let number = |rank| {
            let next = numbers.len() as u32;
            Ok(*numbers.entry(job.fetch(rank, "host")?).or_insert(next))
        };
        job.share("hosts", (0..job.size).map(number).collect::<Result<Mapping>>()?.to_string().as_bytes())?;
    }
    job.fence()?;
    let map = Mapping::parse(&String::from_utf8_lossy(&job.fetch(0, "hosts")?), job.size);
    map.ok_or_else(|| error!(Other, "rank 0 runs a different version of Skein MPI"))
}
