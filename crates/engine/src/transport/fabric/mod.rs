//! The way to processes on other nodes: libfabric, loaded at run time and only by a job that needs it.
//!
//! libfabric moves bytes and reads remote memory; matching stays in the layer above. From the bottom up: `api` and
//! `library` bind it, `provider` chooses among what it offers, `port` is an open endpoint, `connection` keeps the
//! frames of one peer in order and in bounds, `offers` has what is known of rendezvous, `exchange` sends and answers
//! frames, `faults` says when a peer is lost, `network` puts all that behind one lock, and `attendant` is the thread
//! that keeps it moving while the program computes or sleeps. `trigger` has a second endpoint, for the barrier.

mod api;
mod attendant;
mod connection;
mod exchange;
mod faults;
mod frame;
mod library;
mod network;
mod offers;
mod port;
mod provider;
mod resources;
pub mod trigger;

pub use frame::DEADLOCK_CONTEXT;
pub use library::describe;
pub use network::{Arrivals, Network, network, open};
pub use resources::Remote;
