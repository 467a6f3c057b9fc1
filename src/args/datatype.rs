//! The arguments of datatype constructors.

use std::ffi::{c_char, c_int};

use skein_engine::base::error::Result;
use skein_engine::base::handle::{Id, Ref};
use skein_engine::datatype::{ArrayOrder, Datatype, Distribution, TypeClass};
use skein_engine::error;

use super::array::{self, Pointer};
use super::scalar::{self, Int};
use super::{handle, text};
use crate::flavor::*;

pub fn distance(_: &str, distance: impl Int) -> Result<isize> {
    Ok(distance.wide() as isize)
}

/// `None` is `MPI_UNDEFINED`.
pub fn maybe_defined(_: &str, number: c_int) -> Result<Option<c_int>> {
    Ok((number != MPI_UNDEFINED).then_some(number))
}

/// Converts each element; an error names it with its index.
unsafe fn each<P: Pointer<Element: Copy>, T>(
    name: &str,
    elements: P,
    length: usize,
    convert: impl Fn(&str, P::Element) -> Result<T>,
) -> Result<Vec<T>> {
    // SAFETY: the caller's promise.
    let elements = unsafe { array::read(name, elements, length) }?.iter().enumerate();
    elements
        .map(|(at, &element)| convert(name, element).or_else(|_| convert(&format!("{name}[{at}]"), element)))
        .collect()
}

pub unsafe fn distances(name: &str, distances: impl Pointer<Element: Int>, length: usize) -> Result<Vec<isize>> {
    // SAFETY: the caller's promise.
    unsafe { each(name, distances, length, distance) }
}

pub unsafe fn lengths(name: &str, lengths: impl Pointer<Element: Int>, length: usize) -> Result<Vec<usize>> {
    // SAFETY: the caller's promise.
    unsafe { each(name, lengths, length, scalar::natural) }
}

pub fn order(name: &str, order: c_int) -> Result<ArrayOrder> {
    match order {
        MPI_ORDER_C => Ok(ArrayOrder::C),
        MPI_ORDER_FORTRAN => Ok(ArrayOrder::Fortran),
        _ => Err(error!(Arg, "{name} is {order}, not MPI_ORDER_C or MPI_ORDER_FORTRAN")),
    }
}

pub unsafe fn distributions(name: &str, distributions: *const c_int, length: usize) -> Result<Vec<Distribution>> {
    let convert = |name: &str, distribution| match distribution {
        MPI_DISTRIBUTE_BLOCK => Ok(Distribution::Block),
        MPI_DISTRIBUTE_CYCLIC => Ok(Distribution::Cyclic),
        MPI_DISTRIBUTE_NONE => Ok(Distribution::None),
        _ => Err(error!(Arg, "{name} is {distribution}, not MPI_DISTRIBUTE_BLOCK, _CYCLIC or _NONE")),
    };
    // SAFETY: the caller's promise.
    unsafe { each(name, distributions, length, convert) }
}

pub fn class(name: &str, class: c_int) -> Result<TypeClass> {
    match class {
        MPI_TYPECLASS_INTEGER => Ok(TypeClass::Integer),
        MPI_TYPECLASS_REAL => Ok(TypeClass::Real),
        MPI_TYPECLASS_COMPLEX => Ok(TypeClass::Complex),
        _ => Err(error!(Arg, "{name} is {class}, not MPI_TYPECLASS_INTEGER, _REAL or _COMPLEX")),
    }
}

/// The one representation that `MPI_Pack_external` and its kin know.
pub unsafe fn external32(name: &str, datarep: *const c_char) -> Result {
    // SAFETY: the caller's promise.
    match unsafe { text::text(name, datarep) }? {
        datarep if datarep.trim().eq_ignore_ascii_case("external32") => Ok(()),
        datarep => Err(error!(UnsupportedDatarep, "{name} is {datarep:?}, but must be \"external32\"")),
    }
}

/// The member types of a struct. `MPI_Type_free` cannot null the copies in such an array, and MPICH gives the next type
/// the same handle, so programs that work there reuse the array. Here alone, the handle that was freed last stands for
/// that next type, for as long as no other is made or freed.
pub unsafe fn members(
    name: &str,
    types: impl Pointer<Element = MPI_Datatype>,
    count: usize,
) -> Result<Vec<Ref<Datatype>>> {
    let member = |(index, &datatype): (usize, &MPI_Datatype)| {
        let found = handle::find(datatype).or_else(|| Ref::replacement_of(Id(datatype.code())));
        found.cloned().ok_or_else(|| handle::invalid::<MPI_Datatype>(&format!("{name}[{index}]"), datatype.code()))
    };
    // SAFETY: the caller's promise.
    unsafe { array::read(name, types, count) }?.iter().enumerate().map(member).collect()
}
