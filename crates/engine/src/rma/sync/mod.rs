//! Synchronisation (MPI 4.1 §12.5): the epochs of a window, and the calls that begin and end them.
//!
//! `epoch` has the rules that all modes share, and `active` and `passive` have the calls.

pub mod active;
pub mod epoch;
pub mod passive;
