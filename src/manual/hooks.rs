//! The private entry points that MPICH's own Fortran and C++ libraries import, so that they run on top of this one.
//!
//! Those libraries make an object with the C call, then use a hook to say how its functions must be called.

#![allow(non_snake_case, reason = "the names are C's")]

use std::any::Any;
use std::ffi::{c_int, c_void};

use skein_engine::base::attribute::Keyval;
use skein_engine::base::errhandler::Errhandler;
use skein_engine::base::handle::{Id, Ref};

use super::attr::{self, Attributed};
use super::generalized::Generalized;
use super::op::{Function, OpProxy};
use crate::args::{Out, handle, request};
use crate::callback::{self, AS_POINTER, CopyProxy, DeleteProxy, Handler, HandlerProxy, KeyvalFunctions};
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

unsafe fn get<H: Attributed>(
    object: H,
    keyval: c_int,
    value: *mut c_void,
    flag: *mut c_int,
    way: c_int,
) -> skein_engine::base::error::Result {
    let object = handle::object("the handle", object)?;
    // SAFETY: the library passes a word for the value, whichever way it reads it.
    let (value, flag) = unsafe { (Out::pointer("attribute_val", value)?, Out::new("flag", flag)?) };
    // In Fortran each predefined keyval is one more than in C, where all are odd.
    let in_fortran = !Id(keyval as u32).is_dynamic() && keyval % 2 == 0 && keyval > MPI_KEYVAL_INVALID;
    let word = match (way, in_fortran) {
        (AS_POINTER, false) => attr::inspect::<H>(object, keyval, callback::seen_from_c),
        _ => attr::inspect::<H>(object, keyval - c_int::from(in_fortran), |value| callback::word_of(*value).0),
    };
    flag.put(word?.map(|word| value.set(word)).is_some())
}

macro_rules! attribute_hooks {
    ($($handle:ident $get:ident $set:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $get(object: $handle, keyval: c_int, value: *mut c_void, flag: *mut c_int, way: c_int) -> c_int {
            // SAFETY: passed on from the caller.
            entry::finish(stringify!($get), unsafe { get(object, keyval, value, flag, way) }, object)
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $set(object: $handle, keyval: c_int, word: *mut c_void, way: c_int) -> c_int {
            let set = |found| attr::set_value::<$handle>(found, keyval, callback::value_of(word, way));
            entry::finish(stringify!($set), handle::object("the handle", object).and_then(set), object)
        }
    )*};
}

attribute_hooks! {
    MPI_Comm MPII_Comm_get_attr MPII_Comm_set_attr,
    MPI_Datatype MPII_Type_get_attr MPII_Type_set_attr,
    MPI_Win MPII_Win_get_attr MPII_Win_set_attr,
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Keyval_set_proxy(keyval: c_int, copy: CopyProxy, delete: DeleteProxy) {
    fn set<H: Handle>(functions: &dyn Any, proxies: (CopyProxy, DeleteProxy)) {
        functions.downcast_ref::<KeyvalFunctions<H>>().map(|functions| functions.proxies.get_or_init(|| proxies));
    }
    if let Some(keyval) = Ref::<Keyval>::find(Id(keyval as u32)) {
        for set in [set::<MPI_Comm>, set::<MPI_Datatype>, set::<MPI_Win>] {
            set(&*keyval.callbacks, (copy, delete));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Errhandler_set_cxx(errhandler: MPI_Errhandler, proxy: HandlerProxy) {
    fn set<H: Handle>(function: &dyn Any, proxy: (HandlerProxy, c_int)) {
        function.downcast_ref::<Handler<H>>().map(|handler| handler.proxy.get_or_init(|| proxy));
    }
    if let Some(Errhandler::User { function, .. }) = handle::find(errhandler).map(|handler| &**handler) {
        // The proxy numbers the kinds of object in this order.
        for (set, kind) in [set::<MPI_Comm>, set::<MPI_File>, set::<MPI_Win>].into_iter().zip(0..) {
            set(&**function, (proxy, kind));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Op_set_cxx(op: MPI_Op, proxy: OpProxy) {
    if let Some(function) = handle::find(op).and_then(|op| op.function::<Function<c_int>>()) {
        function.proxy.get_or_init(|| proxy);
    }
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Grequest_set_lang_f77(request: MPI_Request) {
    if let Some(generalized) = request::decode(request).and_then(|request| request.extension::<Generalized>()) {
        generalized.set_fortran();
    }
}
