//! What every kind of MPI object needs: errors, handles, attributes, info and error handlers.

pub mod attribute;
pub mod errhandler;
pub mod error;
pub mod handle;
pub mod info;
pub mod leniency;
