//! Running a collective by messages.
//!
//! An `operation` is one call: the `execution` of a schedule in its `workspace`, or a `broadcast`.

pub mod broadcast;
pub mod execution;
pub mod operation;
pub mod workspace;
