//! The way to processes on other nodes: libfabric, loaded at run time and only by a job that needs it.
//!
//! libfabric moves bytes and accesses remote memory; matching stays in the layer above. From the bottom up: `api` and
//! `library` bind it, `provider` chooses among its offers and `nic`s, `sizing` tells it the job's size, `registry` has
//! the registrations of buffers, `transfers` the reads and writes, `device` is an open endpoint, `connection` keeps the
//! frames of one peer in order and in bounds, `offers` has what is known of rendezvous, `connections` sends and answers
//! frames, `faults` says when a peer is lost, `network` puts all that behind one lock, `memory` takes in what others
//! know of theirs, and `thread` is the thread that keeps it moving while the program computes or sleeps. `trigger` has
//! a second endpoint, for the barrier.

mod api;
mod connection;
mod connections;
mod device;
mod faults;
mod frame;
mod gpu_regions;
mod library;
mod memory;
mod network;
mod nic;
mod offers;
mod provider;
mod registry;
mod resources;
mod sizing;
mod thread;
mod transfers;
pub mod trigger;

pub use faults::Loss;
pub use frame::DEADLOCK_CONTEXT;
pub use library::describe;
pub use memory::{Exposure, Lasting};
pub use network::{Arrivals, Network, network, open};
pub use resources::Remote;
pub use transfers::{Purpose, Transfer};
