//! Start and end; making communicators, topologies, sessions and processes.

mod bridge;
pub mod comm;
pub mod dims;
pub mod dynamic;
pub mod group;
pub mod hardware;
pub mod init;
pub mod inter;
mod meeting;
pub(crate) mod memory_kinds;
mod parting;
pub mod pset;
pub mod recovery;
pub mod session;
pub mod startup;
pub mod team;
pub mod topology;
