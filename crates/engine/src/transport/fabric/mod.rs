//! The way to processes on other nodes: libfabric, loaded at run time and only by a job that needs it.
//!
//! libfabric moves bytes and reads remote memory; matching stays in the layer above. From the bottom up: `api` and
//! `library` bind it, `provider` chooses among what it offers, `port` is an open endpoint, `connection` keeps the
//! frames of one peer in order and in bounds, `exchange` sends and answers them, `network` puts all that behind one
//! lock, and `attendant` is the thread that keeps it moving while the program computes or sleeps. `trigger` has a
//! second endpoint, for the barrier.

mod api;
mod attendant;
mod connection;
mod exchange;
mod frame;
mod library;
mod network;
mod port;
mod provider;
mod resources;
pub mod trigger;

pub use library::describe;
pub use network::{Arrivals, Network, network, open};
pub use resources::Remote;
