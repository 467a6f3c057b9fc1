//! Where on its node this process runs.

use bytemuck::{Pod, Zeroable};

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

/// The locality of this process.
pub fn locality() -> Locality {
    Locality { package: Locality::UNKNOWN, numa: Locality::UNKNOWN, l3: Locality::UNKNOWN }
}
