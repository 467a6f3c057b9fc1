//! What a library for Fortran or C++ needs beyond the C interface: integer attributes, and its own ways to call back.
//!
//! Such a library makes an object with the C call, then says how its functions must be called. Our Fortran library
//! imports the `skein_` names, and MPICH's libraries come through `hooks`.

use std::any::Any;
use std::ffi::{c_int, c_void};

use skein_engine::base::attribute::Keyval;
use skein_engine::base::errhandler::Errhandler;
use skein_engine::base::error::Result;
use skein_engine::base::handle::{Id, Ref};

use super::attr::{self, Attributed};
use super::generalized::Generalized;
use super::op::{Function, OpProxy};
use crate::args::{Out, handle, request};
use crate::callback::{self, AS_POINTER, CopyProxy, DeleteProxy, Handler, HandlerProxy, KeyvalFunctions};
use crate::flavor::*;

pub unsafe fn get_attribute<H: Attributed>(
    object: H,
    keyval: c_int,
    value: *mut c_void,
    flag: *mut c_int,
    way: c_int,
) -> Result {
    let object = handle::object("the handle", object)?;
    // SAFETY: the library passes a word for the value, whichever way it reads it.
    let (value, flag) = unsafe { (Out::pointer("attribute_val", value)?, Out::new("flag", flag)?) };
    let word = match way {
        AS_POINTER => attr::inspect::<H>(object, keyval, callback::seen_from_c),
        _ => attr::inspect::<H>(object, keyval, |value| callback::word_of(*value).0),
    };
    flag.put(word?.map(|word| value.set(word)).is_some())
}

pub fn set_attribute<H: Attributed>(object: H, keyval: c_int, word: *mut c_void, way: c_int) -> Result {
    attr::set_value::<H>(handle::object("the handle", object)?, keyval, callback::value_of(word, way))
}

#[unsafe(export_name = "skein_keyval_by_proxy")]
pub extern "C" fn keyval_by_proxy(keyval: c_int, copy: CopyProxy, delete: DeleteProxy) {
    fn set<H: Handle>(functions: &dyn Any, proxies: (CopyProxy, DeleteProxy)) {
        functions.downcast_ref::<KeyvalFunctions<H>>().map(|functions| functions.proxies.get_or_init(|| proxies));
    }
    if let Some(keyval) = Ref::<Keyval>::find(Id(keyval as u32)) {
        for set in [set::<MPI_Comm>, set::<MPI_Datatype>, set::<MPI_Win>] {
            set(&*keyval.callbacks, (copy, delete));
        }
    }
}

#[unsafe(export_name = "skein_errhandler_by_proxy")]
pub extern "C" fn errhandler_by_proxy(errhandler: MPI_Errhandler, proxy: HandlerProxy) {
    fn set<H: Handle>(function: &dyn Any, proxy: (HandlerProxy, c_int)) {
        function.downcast_ref::<Handler<H>>().map(|handler| handler.proxy.get_or_init(|| proxy));
    }
    if let Some(Errhandler::User { function, .. }) = handle::find(errhandler).map(|handler| &**handler) {
        // The proxy numbers the kinds of object in this order.
        for (set, kind) in [set::<MPI_Comm>, set::<MPI_File>, set::<MPI_Win>, set::<MPI_Session>].into_iter().zip(0..) {
            set(&**function, (proxy, kind));
        }
    }
}

#[unsafe(export_name = "skein_op_by_proxy")]
pub extern "C" fn op_by_proxy(op: MPI_Op, proxy: OpProxy) {
    if let Some(function) = handle::find(op).and_then(|op| op.function::<Function<c_int>>()) {
        function.proxy.get_or_init(|| proxy);
    }
}

#[unsafe(export_name = "skein_grequest_in_fortran")]
pub extern "C" fn grequest_in_fortran(request: MPI_Request) {
    if let Some(generalized) = request::decode(request).and_then(|request| request.extension::<Generalized>()) {
        generalized.set_fortran();
    }
}
