//! What a host is made of: sockets, NUMA nodes, caches, cores and network cards.
//!
//! [`Source::read`] asks hwloc 2, which is loaded for just that long. That takes milliseconds or more, so one process of
//! a host does it and the others get the [`Topology`] as text. [`Topology::of_cores`] needs no library.

mod cpus;
mod hwloc;
mod machine;
mod nic;
mod text;

pub use cpus::{Cpus, Mask, allowed_cpus, is_wide_host};
pub use hwloc::Source;
pub use machine::{Level, Topology};
pub use nic::{PciAddress, Turn};
pub use text::{parse_cpus, show_cpus};

/// Gives a rank its host's topology, if our launcher has read that.
pub const TOPOLOGY_VARIABLE: &str = "SKEIN__TOPOLOGY";

/// Tells a rank the CPUs of a pretend machine to which our launcher has bound it.
pub const PRETEND_CPUS_VARIABLE: &str = "SKEIN__PRETEND_CPUS";

/// Tells a rank that our launcher has bound its [`Turn::Counted`].
pub const TURN_VARIABLE: &str = "SKEIN__TURN";

/// A pretend machine for tests.
#[cfg(test)]
fn synthetic(description: &str) -> Topology {
    let source = Source::new(|name| (name == "HWLOC_SYNTHETIC").then(|| description.into()));
    source.read("libhwloc.so.15".as_ref(), false).unwrap()
}
