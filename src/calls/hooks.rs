//! The private entry points that MPICH's own Fortran and C++ libraries import, so that they run on top of this one.
//!
//! Those libraries make an object with the C call, then use a hook to say how its functions must be called.

#![allow(non_snake_case, reason = "the names are C's")]

use std::ffi::{c_int, c_void};

use skein_engine::base::handle::Id;

use super::language;
use super::op::OpProxy;
use crate::callback::{AS_ADDRESS, AS_POINTER, CopyProxy, DeleteProxy, HandlerProxy};
use crate::entry;
use crate::flavor::*;

/// What `MPI_DUP_FN` and its kin stand for.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _: MPI_Comm,
    _: c_int,
    _: *mut c_void,
    value: *mut c_void,
    copy: *mut *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: a copy function is given places for both results.
    unsafe { (*copy, *flag) = (value, 1) };
    MPI_SUCCESS
}

/// C's keyval, and the way to read it. In MPICH's Fortran each predefined keyval is one more than in C, where all are
/// odd.
fn in_c(keyval: c_int, way: c_int) -> (c_int, c_int) {
    let in_fortran = !Id(keyval as u32).is_dynamic() && keyval % 2 == 0 && keyval > MPI_KEYVAL_INVALID;
    (keyval - c_int::from(in_fortran), if in_fortran && way == AS_POINTER { AS_ADDRESS } else { way })
}

macro_rules! attribute_hooks {
    ($($handle:ident $get:ident $set:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $get(object: $handle, keyval: c_int, value: *mut c_void, flag: *mut c_int, way: c_int) -> c_int {
            let (keyval, way) = in_c(keyval, way);
            // SAFETY: passed on from the caller.
            entry::finish(stringify!($get), unsafe { language::get_attribute(object, keyval, value, flag, way) }, object)
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $set(object: $handle, keyval: c_int, word: *mut c_void, way: c_int) -> c_int {
            entry::finish(stringify!($set), language::set_attribute(object, keyval, word, way), object)
        }
    )*};
}

attribute_hooks! {
    MPI_Comm MPII_Comm_get_attr MPII_Comm_set_attr,
    MPI_Datatype MPII_Type_get_attr MPII_Type_set_attr,
    MPI_Win MPII_Win_get_attr MPII_Win_set_attr,
}

/// The name under which Intel MPI's Fortran library calls it.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPII_Comm_get_attr_fort(
    comm: MPI_Comm,
    keyval: c_int,
    value: *mut c_void,
    flag: *mut c_int,
    way: c_int,
) -> c_int {
    // SAFETY: passed on from the caller.
    unsafe { MPII_Comm_get_attr(comm, keyval, value, flag, way) }
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Keyval_set_proxy(keyval: c_int, copy: CopyProxy, delete: DeleteProxy) {
    language::keyval_by_proxy(keyval, copy, delete);
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Errhandler_set_cxx(errhandler: MPI_Errhandler, proxy: HandlerProxy) {
    language::errhandler_by_proxy(errhandler, proxy);
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Op_set_cxx(op: MPI_Op, proxy: OpProxy) {
    language::op_by_proxy(op, proxy);
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Grequest_set_lang_f77(request: MPI_Request) {
    language::grequest_in_fortran(request);
}
