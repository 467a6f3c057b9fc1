//! What the layers above tell the network of their memory: blocks that last, and windows that peers may access.

use std::ops::Range;

use super::api;
use super::network::{Network, network};
use super::resources::{Region, Remote};

/// No shorter message is registered, so shorter blocks are not worth remembering.
const LEAST_BLOCK: usize = 16 << 10;

/// A block that keeps its pages for as long as this exists, so that one registration serves all its transfers.
pub struct Lasting(&'static Network, usize);

impl Lasting {
    /// There is none if nothing would be gained.
    pub fn new(block: Range<usize>) -> Option<Self> {
        let is_wanted = block.len() >= LEAST_BLOCK && skein_settings::get().network.network_keep_registrations;
        let (network, start) = (network().filter(|_| is_wanted)?, block.start);
        network.lock().device.transfers.registry.add(block);
        Some(Self(network, start))
    }
}

impl Drop for Lasting {
    fn drop(&mut self) {
        self.0.lock().device.transfers.registry.remove(self.1);
    }
}

/// Memory that peers may read and write for as long as this exists.
pub struct Exposure {
    network: &'static Network,
    /// Absent only while this is dropped.
    region: Option<Region>,
    /// How peers name the first byte.
    pub remote: Remote,
}

impl Exposure {
    /// There is none if the provider cannot register the memory.
    ///
    /// # Safety
    /// The memory stays valid until this is dropped.
    pub unsafe fn new(memory: Range<usize>) -> Option<Self> {
        let (network, start) = (network()?, std::ptr::with_exposed_provenance(memory.start));
        let access = api::REMOTE_READ | api::REMOTE_WRITE;
        let mut connections = network.lock();
        let region = connections.device.resources.register(start, memory.len(), access).ok()?;
        Some(Self { network, remote: region.remote(), region: Some(region) })
    }
}

impl Drop for Exposure {
    fn drop(&mut self) {
        let _connections = self.network.lock();
        self.region = None;
    }
}
