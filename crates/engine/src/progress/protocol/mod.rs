//! How a message gets from a send to its receive: eagerly or by rendezvous, within a node or over the network.
//!
//! `outgoing` chooses the protocol, `incoming` takes arrivals, and `receive` posts and probes. All are parts of the
//! lane.

pub mod backlog;
pub mod check;
pub mod claim;
pub mod incoming;
pub mod network;
pub mod outgoing;
pub mod precedence;
pub mod receive;
pub mod rendezvous;
