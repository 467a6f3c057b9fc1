//! What the ABI queries answer (MPI 5.0 §20.4). The Fortran types are fixed when the library is built, so a call that
//! sets them succeeds only if it agrees.

use std::ffi::{c_int, c_void};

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

fn fortran_sizes() -> Info {
    sizes([Logical, Integer, Real, DoublePrecision])
}

pub fn fortran_info() -> Info {
    let logicals = [Logical1, Logical2, Logical4, Logical8, Logical16];
    let integers = [Integer1, Integer2, Integer4, Integer8, Integer16];
    let others = [Real2, Real4, Real8, Real16, Complex4, Complex8, Complex16, Complex32, DoubleComplex];
    let mut info = fortran_sizes();
    info.extend(
        logicals.into_iter().chain(integers).chain(others).map(|datatype| (key(datatype, "supported"), "true")),
    );
    info
}

pub fn set_fortran_info(wanted: &Info) -> Result {
    for (key, size) in fortran_sizes().iter() {
        if let Some(other) = wanted.bytes(key).filter(|other| other.trim_ascii() != size) {
            let [key, other, size] = [key, other, size].map(<[u8]>::escape_ascii);
            return Err(error!(Abi, "{key} is {other}, but the library was built for {size}"));
        }
    }
    Ok(())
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
