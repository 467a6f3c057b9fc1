//! Where on its node this process runs.

use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use skein_topology::{Level, Topology};

use super::topology;

/// The objects that contain a process's binding, each by an id that is unique among those of its kind on the node.
///
/// A field is [`Locality::UNKNOWN`] where the binding spans several such objects, or nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Locality {
    /// The processor package, or socket.
    pub package: u32,
    /// The NUMA node.
    pub numa: u32,
    /// The level 3 cache.
    pub l3: u32,
}

impl Locality {
    /// In a field: no one object of that kind is known to contain the binding.
    pub const UNKNOWN: u32 = u32::MAX;
}

/// The locality of this process, as it was at the first call. That must come after start-up.
///
/// Nothing is known on a small host or among a few ranks, unless our launcher has read the topology or it is a pretend
/// one.
pub fn locality() -> Locality {
    static LOCALITY: OnceLock<Locality> = OnceLock::new();
    let ids = |known: &Topology| {
        let binding = topology::binding(known);
        [Level::Package, Level::Numa, Level::L3].map(|level| known.id(level, &binding))
    };
    *LOCALITY.get_or_init(|| {
        let ids = topology::if_worthwhile().map(ids).unwrap_or_default();
        let [package, numa, l3] = ids.map(|id| id.unwrap_or(Locality::UNKNOWN));
        Locality { package, numa, l3 }
    })
}
