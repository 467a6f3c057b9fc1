//! What looks at a running program: checking, profiling and tracing, which see each call through a [`Watch`], and
//! the tool information interface (MPI 4.1 §15.3): settings as control variables, and counters as performance variables.
//!
//! The variables and categories never change while a process runs, and none is bound to an object.

mod catalog;
mod check;
mod collect;
mod interface;
mod lifetime;
mod profile;
mod recorder;
mod requests;
mod trace;
mod watch;

pub use catalog::{Catalog, Category, Class, Variable};
pub use interface::{Interface, Meter, Refusal};
pub use lifetime::{finalize, finalize_session, start};
pub use recorder::control;
pub use watch::{Treatment, Watch};
