//! Registrations of a GPU's memory, for a provider that has `FI_HMEM`.
//!
//! An allocation is registered as a whole and kept. Its id tells it from any later one at its addresses, which host
//! memory has no means to do. They are bounded in bytes, but the last that exceeds the bound alone stays too.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::api;
use super::resources::{Region, Resources};
use crate::sys::gpu::{self, Allocation};

/// Also of those that were refused.
const MOST_REGIONS: usize = 1024;

#[derive(Default)]
pub struct GpuRegions {
    /// By their starts. None overlap.
    kept: BTreeMap<usize, Kept>,
    /// The sum of their charges.
    bytes: usize,
    uses: u64,
}

struct Kept {
    allocation: Allocation,
    /// Absent if the provider has refused it.
    region: Option<Arc<Region>>,
    /// What it counts for against the bound.
    charge: usize,
    last_use: u64,
}

impl GpuRegions {
    /// A region in which this process and its peers may read the buffer, and which its own reads may fill.
    pub fn cover(&mut self, resources: &mut Resources, buffer: Range<usize>) -> Option<Arc<Region>> {
        // The chunks of a pool or of a reserved range may be replaced under one id.
        let is_fit =
            |it: &Allocation| resources.serves_gpus() && it.is_exportable && it.holds(buffer.start, buffer.end);
        let allocation = gpu::recall(buffer.start).ok()?.filter(is_fit)?;
        let (Allocation { start, end, id, context, .. }, limit) =
            (allocation, skein_settings::get().gpu.gpu_rdma_cache);
        let mut register = |range: Range<usize>| {
            let register = || resources.register_on_gpu(range, context.device, api::READ | api::REMOTE_READ);
            allocation.for_rdma(register).ok()?.ok().map(Arc::new)
        };
        if limit == 0 {
            return register(buffer);
        }
        if self.kept.get(&start).is_none_or(|kept| kept.allocation.id != id) {
            let is_huge = |it: &Allocation| it.end - it.start > limit;
            let is_displaced =
                |old: &Allocation| (old.start < end && start < old.end) || (is_huge(old) && is_huge(&allocation));
            self.close(|kept| is_displaced(&kept.allocation));
            let charge = if is_huge(&allocation) { 0 } else { end - start };
            while self.bytes > limit - charge || self.kept.len() >= MOST_REGIONS {
                let oldest =
                    self.kept.values().filter(|kept| !is_huge(&kept.allocation)).map(|kept| kept.last_use).min();
                self.close(|kept| Some(kept.last_use) == oldest);
            }
            // A NIC sees only so much of a GPU at a time, and the others may be what leaves no room.
            let region =
                register(start..end).or_else(|| self.close(|it| it.region.is_some()).then(|| register(start..end))?);
            let charge = region.as_ref().map_or(0, |_| charge);
            self.bytes += charge;
            self.kept.insert(start, Kept { allocation, region, charge, last_use: 0 });
        }
        let kept = self.kept.get_mut(&start).expect("it is listed");
        self.uses += 1;
        kept.last_use = self.uses;
        kept.region.clone()
    }

    /// Says whether there was any. A transfer keeps its region until it is over.
    fn close(&mut self, is_chosen: impl Fn(&Kept) -> bool) -> bool {
        let before = self.kept.len();
        self.bytes -= self.kept.extract_if(.., |_, kept| is_chosen(kept)).map(|(_, kept)| kept.charge).sum::<usize>();
        self.kept.len() < before
    }
}
