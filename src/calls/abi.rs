//! What the ABI queries answer (MPI 5.0 §20.4). The Fortran types are fixed when the library is built, so a call that
//! sets them succeeds only if it agrees. Which optional types a Fortran compiler has is unknown until a program says.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use skein_engine::base::error::Result;
use skein_engine::base::info::Info;
use skein_engine::datatype::Predefined::{self, *};
use skein_engine::error;

use crate::args::{OutArray, array};

fn key(datatype: Predefined, property: &str) -> String {
    format!("{}_{property}", datatype.name().to_lowercase())
}

fn sizes<const N: usize>(datatypes: [Predefined; N]) -> Info {
    datatypes.into_iter().map(|datatype| (key(datatype, "size"), datatype.size().to_string())).collect()
}

pub fn info() -> Info {
    sizes([Aint, Count, Offset])
}

static FORTRAN_INFO: OnceLock<Info> = OnceLock::new();

/// `None` until it is set, because no Fortran compiler takes part in building the library.
pub fn fortran_info() -> Option<Info> {
    FORTRAN_INFO.get().cloned()
}

pub fn set_fortran_info(wanted: &Info) -> Result {
    for (key, size) in sizes([Logical, Integer, Real, DoublePrecision]).iter() {
        if let Some(other) = wanted.bytes(key).filter(|other| other.trim_ascii() != size) {
            let [key, other, size] = [key, other, size].map(<[u8]>::escape_ascii);
            return Err(error!(Abi, "{key} is {other}, but the library was built for {size}"));
        }
    }
    FORTRAN_INFO.set(wanted.clone()).map_err(|_| error!(Abi, "the Fortran info has been set already"))
}

/// The bytes of a Fortran logical.
fn logical(size: c_int, truth: bool) -> Result<Vec<u8>> {
    if ![1, 2, 4, 8, 16].contains(&size) {
        return Err(error!(Arg, "logical_size is {size}, but must be 1, 2, 4, 8 or 16"));
    }
    let mut bytes = vec![0; size as usize];
    bytes[if cfg!(target_endian = "little") { 0 } else { size as usize - 1 }] = truth.into();
    Ok(bytes)
}

/// Returns `is_set`.
pub unsafe fn booleans(size: c_int, for_true: *mut c_void, for_false: *mut c_void) -> Result<bool> {
    for (name, place, truth) in [("logical_true", for_true, true), ("logical_false", for_false, false)] {
        let bytes = logical(size, truth)?;
        // SAFETY: the user stated the size.
        unsafe { OutArray::<u8>::new(name, place.cast(), bytes.len()) }?.put(bytes)?;
    }
    Ok(true)
}

pub unsafe fn set_booleans(size: c_int, for_true: *mut c_void, for_false: *mut c_void) -> Result {
    for (name, place, truth) in [("logical_true", for_true, true), ("logical_false", for_false, false)] {
        let bytes = logical(size, truth)?;
        // SAFETY: the user stated the size.
        if unsafe { array::read(name, place.cast::<u8>(), bytes.len()) }? != bytes {
            return Err(error!(Abi, "{name} is not {}, for which the library was built", u8::from(truth)));
        }
    }
    Ok(())
}
