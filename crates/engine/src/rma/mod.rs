//! Windows and one-sided communication (MPI 4.1 §12), and memory allocation (§9.2).
//!
//! No operation waits for its target to make an MPI call. An origin takes one of three paths to each target:
//!
//! | The target's memory | Path | Module |
//! |---|---|---|
//! | Lies in an arena | Loads and stores | `access` |
//! | Is private, and CMA works | System calls, or errands that the target runs while it polls | `errand` |
//! | Is out of reach | Messages, which a helper thread serves while the target computes | `exchange` |
//!
//! All three end in `operation`, where one lock for each target makes accumulates atomic. Synchronisation does not
//! depend on the path: `epoch` has its rules, and `header` is the only module that knows how it reaches another rank.

mod access;
mod attached;
mod create;
mod epoch;
mod errand;
mod exchange;
mod head_start;
mod header;
mod helper;
mod hints;
pub mod memory;
mod operation;
mod order;
mod remote;
mod window;

pub use access::{Pending, Place};
pub use epoch::Assertions;
pub use header::LockType;
pub use window::{Flavor, Part, Window};
