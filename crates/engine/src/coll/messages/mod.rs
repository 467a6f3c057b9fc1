//! Running a collective by messages.
//!
//! An `operation` is one call: the `execution` of a schedule in its `workspace`, a `broadcast`, or a schedule that
//! follows a `survey`.

pub mod broadcast;
pub mod execution;
pub mod operation;
pub mod survey;
pub mod workspace;
