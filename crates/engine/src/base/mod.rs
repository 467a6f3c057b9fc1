//! What every kind of MPI object needs: errors, handles, attributes, info and error handlers.

pub mod error;
pub mod handle;
