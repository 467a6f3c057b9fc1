//! How an MPI process talks to its launcher: the line protocol PMI-1, or PMIx.
//!
//! [`connect`] gives a [`Manager`] for either. [`Client`] is the one for PMI-1. [`wire`], [`spawn`] and [`Mapping`] are
//! that protocol's formats, which our launcher uses too. Commands and fields that start with `skein_` are our own.

mod channel;
mod client;
mod deputy;
mod digest;
mod manager;
mod mapping;
pub mod own_threads;
mod pmix;
pub mod spawn;
pub mod sync;
mod undisturbed;
pub mod watch;
pub mod wire;

pub use channel::{Idle, is_same_user};
pub use client::{Client, Launcher};
pub use digest::digest;
pub use manager::{Manager, Place, connect, has_launcher, lone_launch_warning, place_among_several};
pub use mapping::Mapping;
pub use undisturbed::{masked, undisturbed};

/// Tells a rank the abstract socket at which our launcher listens, in case a wrapper has closed `PMI_FD`.
pub const ADDRESS_VARIABLE: &str = "SKEIN__LAUNCHER";

/// Tells a rank the number by which our launcher knows it.
pub const PROCESS_VARIABLE: &str = "SKEIN__PROCESS";

/// Tells a rank the secret with which it proves at that socket that it belongs to the job.
pub const SECRET_VARIABLE: &str = "SKEIN__SECRET";

/// Tells a rank its host's IP address on the network over which our launcher reaches the other hosts.
pub const ROUTE_VARIABLE: &str = "SKEIN__ADDRESS";

/// Settings under which a property test tries the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases: 1000, rng_seed: RngSeed::Fixed(0x5e1), failure_persistence: None, ..Config::default() }
}
