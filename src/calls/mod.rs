//! What a line of the table calls when one engine function will not do. A file per subject.

pub mod abi;
#[cfg(flavor = "openmpi")]
mod affinity;
pub mod attr;
pub mod buffered;
pub mod comm;
pub mod contents;
pub mod datatype;
pub mod env;
pub mod errors;
#[cfg(flavor = "mpich")]
pub mod extensions;
#[cfg(not(flavor = "standard"))]
mod fortran;
pub mod generalized;
#[cfg(flavor = "mpich")]
mod hooks;
pub mod info;
#[cfg(flavor = "mpich")]
mod intel;
pub mod io;
#[cfg(not(flavor = "standard"))]
mod language;
pub mod op;
#[cfg(flavor = "openmpi")]
pub mod openmpi_cxx;
pub mod pack;
pub mod probe;
pub mod recovery;
pub mod request;
pub mod rma;
pub mod session;
pub mod spawn;
pub mod tool;
pub mod topology;
