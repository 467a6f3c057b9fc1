//! One check and conversion for each kind of parameter in the table.
//!
//! A conversion takes the parameter's name, its C value, and the converted values of the parameters that it needs.
//! Those on the path of a small message are always inlined, and word their errors in `#[cold]` functions.
//!
//! # Safety
//! An unsafe conversion assumes what the standard demands of the caller: a pointer that is not null leads to as much
//! valid memory as its parameter describes, for the length of the call.

pub mod array;
pub mod buffer;
pub mod coll;
pub mod comm;
pub mod datatype;
pub mod errhandler;
pub mod handle;
pub mod info;
pub mod io;
pub mod misplaced;
mod op;
pub mod out;
mod predefined;
pub mod pt2pt;
pub mod request;
pub mod rma;
pub mod scalar;
mod session;
pub mod spawn;
pub mod status;
pub mod text;
pub mod topology;

pub use array::OutArray;
pub use handle::Held;
pub use out::Out;
use skein_engine::base::error::{Error, Result};
use skein_engine::error;
pub use status::OutStatus;
pub use text::OutText;

pub(crate) use crate::callback;

/// An argument that is significant only on some ranks or with some values of the others, so its check must wait.
#[derive(Clone, Copy)]
pub struct Lazy<T> {
    pub name: &'static str,
    pub raw: T,
}

impl<T> Lazy<T> {
    #[inline(always)]
    pub fn new(name: &'static str, raw: T) -> Result<Self> {
        Ok(Self { name, raw })
    }
}

/// The error for a pointer that must not be null.
#[cold]
#[inline(never)]
pub fn null_pointer(name: &str) -> Error {
    error!(Arg, "{name} is a null pointer")
}
