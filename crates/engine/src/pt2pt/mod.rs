//! The standard's point-to-point calls (MPI 4.1 §3), on arguments that the shell has checked.
//!
//! A destination of `None` is `MPI_PROC_NULL`, and a tag of `None` is `MPI_ANY_TAG`. On a revoked communicator the shell
//! gives every rank as `MPI_PROC_NULL`, so only that case has to look for a revocation.

pub mod buffered;
pub mod complete;
mod packed;
pub mod partitioned;
mod persistent;
mod probe;
mod sendrecv;
mod transfer;

pub use persistent::{recv_init, send_init};
pub use probe::{Matched, Message, improbe, imrecv, iprobe, mprobe, mrecv_at_once, probe};
pub use sendrecv::{isendrecv, isendrecv_replace, sendrecv, sendrecv_replace};
pub use transfer::{irecv, isend, recv, send};
