//! Shared memory between the processes of a node.
//!
//! Structures in shared memory hold only atomics and `UnsafeCell`s, name each other by offset, and start as zeros.

pub mod arena;
mod buddy;
pub mod control;
pub mod doorbell;
pub mod handover;
pub(super) mod inbox;
pub mod neighbor;
pub(super) mod pool;
pub mod presence;
pub(super) mod ring;
mod segments;
pub(super) mod slot;

pub(super) use segments::LOW_END;
