//! The internals of Open MPI 4.1 that its C++ library imports, so that `libmpi_cxx.so.40` runs on top of this one.
//!
//! That library also reaches into a few of Open MPI's objects. The offsets here are those of its 64-bit builds.

#![allow(non_upper_case_globals, reason = "the names are C's")]

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;
use std::{mem, ptr};

use skein_engine::base::errhandler::{Errhandler, UserHandler};
use skein_engine::base::error::Result;
use skein_engine::base::handle::{Id, Kind, Ref};
use skein_engine::object::topology::Topology;

use super::op::Function;
use super::{attr, errors};
use crate::args::{Out, handle};
use crate::entry;
use crate::flavor::*;

/// In an error handler: the function for communicators, and the one that calls a C++ function.
const HANDLER_FUNCTION: usize = 0x58;
const HANDLER_DISPATCH: usize = 0x78;

/// In a communicator: the flags that tell its class.
const COMM_FLAGS: usize = 0xe8;
const INTER: u32 = 0x1;
const CARTESIAN: u32 = 0x100;
const GRAPH: u32 = 0x200;

/// No error code needs translating, so the table of such codes is empty.
#[unsafe(no_mangle)]
static mut ompi_errcode_intern_lastused: c_int = 0;
#[unsafe(no_mangle)]
static mut ompi_errcodes_intern: [usize; 15] = [0; 15];

/// An empty list, to which the library adds: an object's header, the sentinel with its two links, and the length.
#[unsafe(no_mangle)]
static mut ompi_registered_datareps: [*const usize; 8] = {
    let (none, sentinel) = (ptr::null(), (&raw const ompi_registered_datareps).cast::<usize>().wrapping_add(2));
    [none, none, none, none, sentinel, sentinel, none, none]
};

/// The operation was made with the library's own function, which takes the user's as a fifth argument.
#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback(op: MPI_Op, users: usize) {
    if let Some(function) = handle::find(op).and_then(|op| op.function::<Function<c_int>>()) {
        function.fifth_argument.get_or_init(|| users);
    }
}

/// `MPI::ERRORS_THROW_EXCEPTIONS`, which suits every kind of object.
pub fn throwing() -> &'static Ref<Errhandler> {
    static THROWING: LazyLock<Ref<Errhandler>> =
        LazyLock::new(|| Ref::predefined(Errhandler::User { kind: Kind::Comm, function: Box::new(Throwing) }));
    &THROWING
}

struct Throwing;

impl UserHandler for Throwing {
    fn call(&self, _: u32, mut code: c_int) -> c_int {
        // SAFETY: `MPI::Init` stores a function there, which throws the code whatever the object.
        unsafe {
            let place = (&raw const ompi_mpi_errors_throw_exceptions).byte_add(HANDLER_FUNCTION);
            if let Some(throw) = place.cast::<Option<ErrhandlerFn<MPI_Comm>>>().read_volatile() {
                throw(&mut MPI_Comm::null(), &mut code, ptr::null::<c_void>());
            }
        }
        code
    }
}

type Dispatch = unsafe extern "C-unwind" fn(*mut usize, *mut c_int, *const c_char, usize);

struct Dispatched {
    kind: Kind,
    function: usize,
    stand_in: StandIn,
}

impl UserHandler for Dispatched {
    fn call(&self, handle: u32, mut code: c_int) -> c_int {
        // SAFETY: the library stores the dispatcher as soon as it has made the handler.
        unsafe {
            let dispatch = self.stand_in.address().add(HANDLER_DISPATCH).cast::<Dispatch>().read();
            dispatch(&mut handle_of_code(self.kind, handle), &mut code, c"".as_ptr(), self.function);
        }
        code
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn ompi_errhandler_create(kind: c_int, function: usize, _language: c_int) -> MPI_Errhandler {
    let kind = match kind {
        1 => Kind::Comm,
        2 => Kind::Win,
        _ => Kind::File,
    };
    let function = Box::new(Dispatched { kind, function, stand_in: StandIn::new() });
    let stand_in = &raw const function.stand_in;
    let handler = Ref::new(Errhandler::User { kind, function });
    let id = handler.publish().expect("the C++ library has no way to fail here");
    // SAFETY: the box belongs to the handler, which is alive.
    unsafe { &*stand_in }.stand_for(id);
    MPI_Errhandler::from_code(id.0)
}

/// The library raises its own errors on `MPI_COMM_WORLD` or `MPI_FILE_NULL`.
#[unsafe(no_mangle)]
extern "C-unwind" fn ompi_errhandler_invoke(_: usize, comm: MPI_Comm, _: c_int, code: c_int, _: usize) -> c_int {
    if let Some(comm) = handle::find(comm) {
        errors::call::<MPI_Comm>(comm, code);
    }
    code
}

/// The library's functions for a communicator's keyval.
struct CommKeyval {
    copy: CopyFn<usize>,
    delete: DeleteFn<usize>,
    state: *mut c_void,
}

/// Gives the library a handle through which it can read the communicator's class.
fn with_flags(comm: MPI_Comm, call: impl FnOnce(usize) -> c_int) -> c_int {
    let id = Id(comm.code());
    let Some(object) = handle::find(comm).filter(|_| id.is_dynamic()) else {
        return call(handle_of_code(Kind::Comm, id.0));
    };
    let flags = match object.topology.as_deref() {
        Some(Topology::Cartesian(_)) => CARTESIAN,
        Some(Topology::Graph(_)) => GRAPH,
        _ if object.team.is_inter() => INTER,
        _ => 0,
    };
    let stand_in = StandIn::new();
    stand_in.stand_for(id);
    // SAFETY: the offset is within the memory, which nobody else knows yet.
    unsafe { stand_in.address().add(COMM_FLAGS).cast::<u32>().write(flags) };
    call(stand_in.address().addr())
}

unsafe extern "C-unwind" fn copy_of_comm(
    comm: MPI_Comm,
    keyval: c_int,
    functions: *mut c_void,
    value: *mut c_void,
    copy: *mut c_void,
    flag: *mut c_int,
) -> c_int {
    // SAFETY: this is the state that the keyval was made with.
    let functions = unsafe { &*functions.cast::<CommKeyval>() };
    // SAFETY: the library gave the function for that state.
    with_flags(comm, |comm| unsafe { (functions.copy)(comm, keyval, functions.state, value, copy, flag) })
}

unsafe extern "C-unwind" fn delete_of_comm(
    comm: MPI_Comm,
    keyval: c_int,
    value: *mut c_void,
    functions: *mut c_void,
) -> c_int {
    // SAFETY: this is the state that the keyval was made with.
    let functions = unsafe { &*functions.cast::<CommKeyval>() };
    // SAFETY: the library gave the function for that state.
    with_flags(comm, |comm| unsafe { (functions.delete)(comm, keyval, value, functions.state) })
}

/// The few words of a keyval's state are never freed, since attributes may outlive the keyval's handle.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ompi_attr_create_keyval(
    kind: c_int,
    copy: CopyFn<usize>,
    delete: DeleteFn<usize>,
    keyval: *mut c_int,
    state: *mut c_void,
) -> c_int {
    fn direct<H: handle::Names>(copy: CopyFn<usize>, delete: DeleteFn<usize>, state: *mut c_void) -> Result<c_int> {
        // SAFETY: a handle is a word.
        let (copy, delete) = unsafe {
            (mem::transmute::<CopyFn<usize>, CopyFn<H>>(copy), mem::transmute::<DeleteFn<usize>, DeleteFn<H>>(delete))
        };
        attr::create(Some(copy), Some(delete), state)
    }
    let made = match kind {
        1 => {
            let functions = Box::into_raw(Box::new(CommKeyval { copy, delete, state }));
            attr::create(Some(copy_of_comm), Some(delete_of_comm), functions.cast())
        }
        2 => direct::<MPI_Datatype>(copy, delete, state),
        _ => direct::<MPI_Win>(copy, delete, state),
    };
    // SAFETY: the library passes the place of its result.
    entry::finish("Create_keyval", made.and_then(|made| unsafe { Out::new("keyval", keyval) }?.put(made)), ())
}
