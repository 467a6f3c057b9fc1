//! PMI-1, the line protocol between MPI processes and their launcher.
//!
//! [`Client`] is the process's end, and works under any launcher that speaks the protocol. [`wire`] and [`spawn`] are
//! the formats, which our launcher uses too. Commands and fields that start with `skein_` are our own additions.

mod channel;
mod client;
pub mod spawn;
mod undisturbed;
pub mod wire;

pub use channel::{Idle, is_same_user};
pub use client::{Client, Launcher};
pub use undisturbed::undisturbed;

/// Tells a rank the abstract socket at which our launcher listens, in case a wrapper has closed `PMI_FD`.
pub const ADDRESS_VARIABLE: &str = "SKEIN__LAUNCHER";

/// Tells a rank the number by which our launcher knows it.
pub const PROCESS_VARIABLE: &str = "SKEIN__PROCESS";
