//! Collectives (MPI 4.1 chapter 6 and §8.6).

pub mod algorithm;
pub mod schedule;
pub mod select;
#[cfg(test)]
mod simulation;
