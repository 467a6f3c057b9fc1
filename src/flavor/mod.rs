//! Everything in which the ABIs differ. Each flavor offers the same items, under their C names, and a build has one.
//!
//! Outside this module a handle is known by its *code*: a 32-bit integer that is either one of the flavor's constants
//! or an engine [`Id`](skein_engine::base::handle::Id). It is also the handle's value in Fortran.

#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals, reason = "the names are C's")]
#![allow(dead_code, unused_imports, reason = "a flavor states its whole ABI")]

#[cfg_attr(flavor = "mpich", path = "mpich/mod.rs")]
#[cfg_attr(flavor = "standard", path = "standard/mod.rs")]
#[cfg_attr(flavor = "openmpi", path = "openmpi/mod.rs")]
mod chosen;
mod types;

pub use chosen::*;
pub use types::*;
