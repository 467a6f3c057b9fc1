//! Windows and one-sided communication (MPI 4.1 §12), and memory allocation (§9.2).
//!
//! No operation waits for its target to make an MPI call. An origin takes one of three paths to each target:
//!
//! | The target's memory | Path | Module |
//! |---|---|---|
//! | Lies in an arena | Loads and stores | `access` |
//! | Is private, and CMA works | System calls, or errands that the target runs while it polls | `cma` |
//! | Is out of reach, as on another node | Messages, which a helper thread serves while the target computes, or the NIC | `messages` |
//!
//! All three end in `operation`, where one lock for each target makes accumulates atomic. `sync` has the rules of
//! synchronisation, which acts on a member's `header`: through shared memory if it is on this node, and by messages if
//! not.
//!
//! A part uses none of a higher level.
//!
//! | Level | Part | Job |
//! |---|---|---|
//! | 4 | `window` | Making a window, and its memory |
//! | 4 | `sync` | Epochs, and the calls that begin and end them |
//! | 4 | `access`, `cma`, `messages` | The checks of an operation, and its three paths |
//! | 3 | `wire` | What messages hold |
//! | 2 | `operation` | What an operation does to the target's memory |
//! | 1 | `header` | The words and the lock by which members synchronise |

mod access;
mod cma;
mod head_start;
mod header;
mod messages;
mod operation;
mod sync;
mod window;
mod wire;

pub use access::{Pending, Place};
pub use header::lock::LockType;
pub use messages::channel::Depth;
pub use sync::epoch::Assertions;
pub use window::{Flavor, Part, Path, Window, memory};
