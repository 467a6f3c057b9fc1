//! The calls on windows that take more than one expression, and a window's predefined attributes.

use std::ffi::{c_int, c_void};

use skein_engine::base::attribute::{Attributes, Value};
use skein_engine::base::error::{Error, Result};
use skein_engine::base::handle::Ref;
use skein_engine::datatype::{Buffer, Datatype};
use skein_engine::error;
use skein_engine::op::{Builtin, Op};
use skein_engine::rma::{Flavor, Pending, Place, Window};

use super::attr::Attributed;
use crate::args::scalar::{self, Int};
use crate::args::{Held, Lazy, buffer, handle};
use crate::flavor::*;

impl Attributed for MPI_Win {
    fn attributes(window: &Window) -> &Attributes<Window> {
        &window.attributes
    }

    fn predefined_attribute(window: &Window, keyval: c_int) -> Option<Option<Value>> {
        let part = window.part();
        Some(match keyval {
            MPI_WIN_BASE => Some(Value::Pointer(part.base as usize)),
            MPI_WIN_SIZE => Some(Value::Address(part.size as isize)),
            MPI_WIN_DISP_UNIT => part.disp_unit.try_into().ok().map(Value::Integer),
            MPI_WIN_MODEL => Some(Value::Integer(MPI_WIN_UNIFIED)),
            MPI_WIN_CREATE_FLAVOR => Some(Value::Integer(match window.flavor() {
                Flavor::Create => MPI_WIN_FLAVOR_CREATE,
                Flavor::Allocate => MPI_WIN_FLAVOR_ALLOCATE,
                Flavor::Shared => MPI_WIN_FLAVOR_SHARED,
                Flavor::Dynamic => MPI_WIN_FLAVOR_DYNAMIC,
            })),
            _ => return None,
        })
    }
}

/// The results of a call that allocates a window.
pub fn with_base(window: Ref<Window>) -> (*mut u8, Ref<Window>) {
    (window.part().base, window)
}

pub fn shared_query(window: &Window, rank: Option<usize>) -> Result<(usize, usize, *mut u8)> {
    window.shared_part(rank).map(|part| (part.size, part.disp_unit, part.base))
}

/// The null handle has a name too.
pub fn name(window: Lazy<MPI_Win>) -> Result<Vec<u8>> {
    let window = handle::optional(window.name, window.raw)?;
    Ok(window.map_or_else(|| MPI_Win::NULL_NAME.into(), |window| window.name.lock().clone()))
}

pub fn free(window: Held<MPI_Win>) -> Result {
    let (kept, blame) = (Ref::clone(&window), |window| Some(crate::entry::Culprit::of::<MPI_Win>(window)));
    super::recovery::free_anyway(kept.free(), || blame(&kept), || window.free())
}

#[inline(always)]
fn has_operand(op: &Op) -> bool {
    op.builtin() != Some(Builtin::NoOp)
}

#[inline(always)]
pub fn accumulate(window: &Window, origin: Buffer, place: Place, op: &Op) -> Result {
    if !has_operand(op) {
        return Err(error!(Op, "op is MPI_NO_OP, which only the calls that fetch take"));
    }
    // SAFETY: there is no result buffer.
    unsafe { window.accumulate(Some(origin), None, place, op) }.map(drop)
}

/// The origin buffer of a call that ignores it under `MPI_NO_OP`.
#[inline(always)]
pub unsafe fn operand<'call>(
    address: *const c_void,
    count: Lazy<impl Int>,
    datatype: Lazy<MPI_Datatype>,
    op: &Op,
) -> Result<Option<Buffer<'call>>> {
    if !has_operand(op) {
        return Ok(None);
    }
    let (count, datatype) = (scalar::count(count.name, count.raw)?, buffer::committed(datatype.name, datatype.raw)?);
    // SAFETY: the caller's promise.
    unsafe { buffer::buffer("origin_addr", address, count, datatype) }.map(Some)
}

#[inline(always)]
pub unsafe fn fetch_and_op(
    window: &Window,
    origin: *const c_void,
    result: *mut c_void,
    place: Place,
    op: &Op,
) -> Result {
    if place.datatype.is_derived() {
        return Err(derived(place.datatype));
    }
    let Place { rank, displacement, datatype, .. } = place;
    // SAFETY: the caller's promise.
    unsafe {
        let one = |address: *const c_void| Some(Buffer::new(address.cast_mut().cast(), 1, datatype));
        match (buffer::is_plain(result), has_operand(op)) {
            (true, true) if buffer::is_plain(origin) => window.accumulate(one(origin), one(result), place, op),
            (true, false) => window.accumulate(None, one(result), place, op),
            _ => fetch_and_op_anywhere(window, origin, result, Place::new(rank, displacement, 1, datatype), op),
        }
        .map(drop)
    }
}

/// It is apart so that the usual way knows what its buffers are.
#[cold]
#[inline(never)]
unsafe fn fetch_and_op_anywhere(
    window: &Window,
    origin: *const c_void,
    result: *mut c_void,
    place: Place,
    op: &Op,
) -> Result<Pending> {
    // SAFETY: the caller's promise.
    unsafe {
        let result = buffer::buffer("result_addr", result, 1, place.datatype)?;
        let origin = has_operand(op).then(|| buffer::buffer("origin_addr", origin, 1, place.datatype)).transpose()?;
        window.accumulate(origin, Some(result), place, op)
    }
}

#[cold]
#[inline(never)]
fn derived(datatype: &Datatype) -> Error {
    error!(Type, "datatype is {datatype}, which is not predefined")
}

#[inline(always)]
pub unsafe fn compare_and_swap(
    window: &Window,
    origin: *const c_void,
    compare: *const c_void,
    result: *mut c_void,
    place: Place,
) -> Result {
    // SAFETY: the caller's promise.
    unsafe {
        let element = |name, address| buffer::buffer(name, address, 1, place.datatype);
        let (origin, compare) = (element("origin_addr", origin)?, element("compare_addr", compare)?);
        window.compare_and_swap(origin, compare, element("result_addr", result.cast_const())?, place)
    }
}
