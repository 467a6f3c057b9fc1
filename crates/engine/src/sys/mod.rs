//! The kernel and the processor. Nothing here knows about MPI, and nothing elsewhere (reduction kernels aside)
//! knows which processor it runs on.

pub mod atomic;
pub mod biased_lock;
pub mod cma;
pub mod copy;
pub mod cpu;
pub mod crash;
pub mod exit;
pub mod futex;
pub mod gpu;
pub mod heap;
pub mod loader;
pub mod mapping;
pub mod maps;
pub mod membarrier;
pub mod memfd;
pub mod memory;
pub mod python;
pub mod socket;
pub mod sparse;
pub mod threads;
pub mod timer;
pub mod unwind;
pub mod valgrind;

pub use skein_pmi::sync;
