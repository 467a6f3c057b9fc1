//! Windows and one-sided communication (MPI 4.1 §12), and memory allocation (§9.2).
//!
//! No operation waits for its target to make an MPI call. An origin takes one of three paths to each target:
//!
//! | The target's memory | Path | Module |
//! |---|---|---|
//! | Lies in an arena | Loads and stores | `access` |
//! | Is private, and CMA works | System calls, or errands that the target runs while it polls | `cma` |
//! | Is out of reach, as on another node | Messages, which a helper thread serves while the target computes | `origin`, `server` |
//!
//! All three end in `operation`, where one lock for each target makes accumulates atomic. `epoch` has the rules of
//! synchronisation, which acts on a member's `header`: through shared memory if it is on this node, and by messages if
//! not.

mod access;
mod active;
mod attached;
mod batch;
mod channel;
mod cma;
mod courier;
mod create;
mod epoch;
mod head_start;
mod header;
mod helper;
mod hints;
mod lock;
pub mod memory;
mod operation;
mod order;
mod origin;
mod passive;
mod regions;
mod remote;
mod server;
mod snapshot;
mod window;

pub use access::{Pending, Place};
pub use channel::Depth;
pub use epoch::Assertions;
pub use lock::LockType;
pub use window::{Flavor, Part, Window};
