//! The tool information interface (MPI 4.1 §15.3): settings as control variables, and counters as performance variables.
//!
//! The variables and categories never change while a process runs, and none is bound to an object.

mod catalog;
mod interface;

pub use catalog::{Catalog, Category, Class, Variable};
pub use interface::{Interface, Meter, Refusal};
