//! The engine of Skein MPI: everything that is the same under every ABI.
//!
//! Each layer uses only those listed after it.
//!
//! | Layer | Job |
//! |---|---|
//! | `tool` | Checking, profiling, tracing and the MPI_T variables |
//! | `io` | Files |
//! | `rma` | Windows and one-sided operations |
//! | `construct` | Start and end; making communicators, topologies, sessions and processes |
//! | `coll` | Collectives and the schedules that run them |
//! | `pt2pt` | The standard's point-to-point calls |
//! | `progress` | Matching, protocols, requests and waiting |
//! | `object` | Groups, teams and communicators |
//! | `transport` | Peers, and moving packets between them |
//! | `op` | Reduction operations |
//! | `datatype` | Datatypes and buffers |
//! | `diagnosis` | What the ranks of a job are doing, in words |
//! | `runtime` | Who this process is, and its launcher |
//! | `base` | Errors, handles, attributes and info objects |
//! | `sys` | The kernel and the processor |
//! | `testing` | What the unit tests share |

pub mod base;
pub mod coll;
pub mod construct;
pub mod datatype;
pub mod diagnosis;
pub mod io;
pub mod object;
pub mod op;
pub mod progress;
pub mod pt2pt;
pub mod rma;
pub mod runtime;
pub mod sys;
pub mod transport;

#[cfg(test)]
mod testing;
pub mod tool;
