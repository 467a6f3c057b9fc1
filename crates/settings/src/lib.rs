//! The settings of Skein MPI. One declaration, in a file under `subjects/`, gives a typed field, a `SKEIN_*`
//! environment variable, an entry in the run-time listing and a row of `docs/using/settings.md`.
//!
//! Reading never prints and never fails: a bad value leaves the default in place and is recorded as a [`Problem`].
//! Whoever starts the job reports the problems, and stops if one is fatal.

#![forbid(unsafe_code)]

mod declare;
pub mod kind;
mod manual;
mod read;
mod subjects;

use std::sync::OnceLock;

pub use manual::manual;
pub use read::{Entry, INTERNAL_PREFIX, Problem, REPORTED_VARIABLE, Reading, nearest};
pub use subjects::*;

/// This process's settings.
pub fn get() -> &'static Settings {
    &reading().settings
}

/// This process's settings with their listing and problems. The environment is read at the first call.
pub fn reading() -> &'static Reading {
    static READING: OnceLock<Reading> = OnceLock::new();
    READING.get_or_init(|| Reading::of(std::env::vars_os()))
}
