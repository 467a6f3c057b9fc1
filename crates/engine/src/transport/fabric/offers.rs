//! What the network knows of rendezvous, so that it can act while the lane does not: the buffers that peers may read,
//! and the offers that can still be cancelled (MPI 4.1 §3.8.4).
//!
//! Match and cancel race under the receiver's network lock, as within a node they race for a claim.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::api;
use super::device::Device;
use super::resources::{Region, Remote};
use crate::transport::peer::Peer;

#[derive(Default)]
pub struct Offers {
    /// The buffers that peers may read, by the send's token.
    exposed: FxHashMap<u32, (Arc<Region>, Range<usize>)>,
    /// This process's offers whose receivers are to drop them, by token: each one's connection and serial number.
    pub recalled: FxHashMap<u32, (usize, u64)>,
    /// The offers that have come and are neither matched nor withdrawn, by sender and serial number.
    pub open: FxHashSet<(Peer, u64)>,
}

impl Offers {
    pub fn expose(&mut self, device: &mut Device, token: u32, buffer: Range<usize>) -> Option<Remote> {
        let (region, buffer) = match self.exposed.entry(token) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let region =
                    device.transfers.registry.cover(&mut device.resources, buffer.clone(), api::REMOTE_READ)?;
                place.insert((region, buffer))
            }
        };
        Some(region.remote_at(buffer.start))
    }

    /// The same for a buffer on a GPU.
    pub fn expose_on_gpu(&mut self, device: &mut Device, token: u32, buffer: Range<usize>) -> Option<Remote> {
        let region = device.transfers.registry.gpu.cover(&mut device.resources, buffer.clone())?;
        let remote = region.remote_at(buffer.start);
        // The CPU could not check its addresses.
        self.exposed.insert(token, (region, 0..0));
        Some(remote)
    }

    /// The addresses of the exposed buffers that have this key.
    pub fn buffers(&self, key: u64) -> impl Iterator<Item = Range<usize>> {
        self.exposed.values().filter(move |(region, _)| region.remote().key == key).map(|(_, buffer)| buffer.clone())
    }

    pub fn close(&mut self, token: u32) {
        self.exposed.remove(&token);
        self.recalled.remove(&token);
    }
}
