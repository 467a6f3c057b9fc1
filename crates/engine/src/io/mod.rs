//! Files (MPI 4.1 §14), over `pread` and `pwrite`. `docs/mpi/io.md` is the manual.
//!
//! A file has a team of its own and no communicator. Nothing is cached: a write is in the kernel when its call or
//! request completes.

mod access;
mod aggregators;
mod collectives;
mod division;
mod file;
mod hints;
mod independent;
mod lustre;
mod mode;
mod queue;
mod representation;
mod scratch;
mod shared_pointer;
mod storage;
mod strips;
mod two_phase;
mod unheard;
mod view;

pub use access::{Access, Start};
pub use file::{File, NewView, Whence, delete, settle_open_files};
pub use mode::{Direction, Mode};
pub use representation::{Conversion, register_representation};
