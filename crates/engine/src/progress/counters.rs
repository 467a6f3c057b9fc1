//! What the lanes count, for MPI_T.

use std::slice;

use super::lane::Lane;
use super::lanes::{self, LaneId};
use crate::runtime::Job;
use crate::transport::fabric::{self, Network};

#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Counters {
    /// The receives that wait for a message now.
    pub posted: u64,
    /// The messages that wait for a receive now.
    pub unexpected: u64,
    /// The memory that those messages are charged for.
    pub unexpected_bytes: u64,
    /// The entries that searches of the posted queues have looked at.
    pub posted_steps: u64,
    /// The entries that searches of the unexpected queues have looked at.
    pub unexpected_steps: u64,
    /// Bytes sent inside a packet.
    pub inline_bytes: u64,
    /// Bytes sent in chunks without waiting for the receive.
    pub eager_bytes: u64,
    /// Bytes sent in chunks after a rendezvous.
    pub pipeline_bytes: u64,
    /// Bytes read from a sender's memory.
    pub cma_bytes: u64,
    /// Bytes copied straight from a sender's buffer in its arena.
    pub mapped_bytes: u64,
    /// Bytes read from a sender's memory on another node.
    pub rdma_bytes: u64,
    /// Bytes that a GPU has copied straight from a sender's GPU buffer.
    pub gpu_ipc_bytes: u64,
    /// Bytes that the NIC has put or got for this process.
    pub nic_bytes: u64,
    /// The network's frames that came before their turn.
    pub reordered_frames: u64,
    /// The packets that came through the inbox, for want of a ring.
    pub inbox_packets: u64,
    /// The values that this process has asked its launcher for.
    pub launcher_fetches: u64,
    /// Bytes that this process sent to itself.
    pub self_bytes: u64,
}

impl Counters {
    /// Adds a lane's.
    fn add(&mut self, lane: &Lane) {
        let (matching, counted) = (&lane.matching, &lane.counters);
        self.posted += matching.posted() as u64;
        self.unexpected += matching.unexpected() as u64;
        self.posted_steps += matching.posted_steps();
        self.unexpected_steps += matching.unexpected_steps();
        self.inbox_packets += lane.endpoint.inbox_packets();
        let sums: &mut [u64] = bytemuck::cast_slice_mut(slice::from_mut(self));
        let more: &[u64] = bytemuck::cast_slice(slice::from_ref(counted));
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
    }
}

/// The counters as they stand. They are all zero before the first initialisation.
pub fn counters() -> Counters {
    let mut counters = Counters::default();
    if lanes::is_open() {
        LaneId::all().for_each(|lane| lane.with(|lane| counters.add(lane)));
        counters.reordered_frames = fabric::network().map_or(0, Network::reordered);
        counters.launcher_fetches = Job::get().map_or(0, Job::fetches);
    }
    counters
}
