//! Registrations of the buffers of transfers.
//!
//! libfabric exports no cache, and efa has none. So a block whose end the library knows is registered once, as a whole,
//! when a transfer first needs it. Any other memory may be unmapped unseen, and is registered for each transfer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::api;
use super::gpu_regions::GpuRegions;
use super::resources::{Region, Resources};

/// All that a transfer does with its buffer. Peers never write to one.
const ANY_USE: u64 = api::READ | api::WRITE | api::REMOTE_READ;

#[derive(Default)]
pub struct Registry {
    /// By address.
    blocks: BTreeMap<usize, Block>,
    pub gpu: GpuRegions,
}

struct Block {
    end: usize,
    region: Option<Arc<Region>>,
    /// It could not be registered as a whole, as when it is larger than what may be locked.
    is_refused: bool,
}

impl Registry {
    /// Notes a block that keeps its pages until it is [removed](Registry::remove).
    pub fn add(&mut self, block: Range<usize>) {
        self.blocks.insert(block.start, Block { end: block.end, region: None, is_refused: false });
    }

    pub fn remove(&mut self, start: usize) {
        self.blocks.remove(&start);
    }

    /// A region that covers the buffer and allows `access`, unless the provider refuses.
    pub fn cover(&mut self, resources: &mut Resources, buffer: Range<usize>, access: u64) -> Option<Arc<Region>> {
        let mut register = |range: Range<usize>, access| {
            resources.register(std::ptr::with_exposed_provenance(range.start), range.len(), access).ok().map(Arc::new)
        };
        let holder = self.blocks.range_mut(..=buffer.start).next_back();
        if let Some((&start, block)) = holder.filter(|(_, block)| buffer.end <= block.end && !block.is_refused) {
            block.region = block.region.take().or_else(|| register(start..block.end, ANY_USE));
            block.is_refused = block.region.is_none();
            if !block.is_refused {
                return block.region.clone();
            }
        }
        register(buffer.clone(), access).or_else(|| self.release().then(|| register(buffer, access))?)
    }

    /// Gives up the blocks' registrations, which may be what leaves no room for another. Says whether there were any.
    fn release(&mut self) -> bool {
        self.blocks.values_mut().filter_map(|block| block.region.take()).count() > 0
    }
}
