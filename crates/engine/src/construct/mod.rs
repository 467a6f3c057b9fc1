//! Start and end; making communicators, topologies, sessions and processes.

pub mod init;
