//! What looks at a running program: checking, profiling and tracing, which see each call through an [`Observer`], and
//! the tool information interface (MPI 4.1 §15.3): settings as control variables, and counters as performance variables.
//!
//! The variables and categories never change while a process runs, and none is bound to an object.

mod catalog;
mod check;
mod collect;
mod interface;
mod lifetime;
mod observer;
mod record;
mod requests;
mod results;

pub use catalog::{Catalog, Category, Class, Variable};
pub use interface::{Interface, Meter, Refusal};
pub use lifetime::{finalize, finalize_session, start};
pub use observer::Observer;
pub use record::control;
pub use record::journal::Journals;
pub use requests::Treatment;
pub use results::{Findings, Results};
