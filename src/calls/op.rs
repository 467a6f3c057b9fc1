//! Users' reduction operations (MPI 4.1 §6.9.5), and applying an operation locally (§6.9.7).

use std::ffi::{c_int, c_void};
use std::mem;
use std::sync::OnceLock;

use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::datatype::{Buffer, Datatype};
use skein_engine::error;
use skein_engine::op::{Op, UserFunction};

use crate::args::handle;
use crate::args::scalar::Int;
use crate::flavor::*;

/// Calls a user's function for MPICH's C++ library: the operands, the count, the datatype and the function.
pub type OpProxy = unsafe extern "C-unwind" fn(*const c_void, *mut c_void, c_int, MPI_Datatype, usize);

type LongerFn<C> = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut C, *mut MPI_Datatype, usize);

/// A user's function that takes a count of type `C`.
pub struct Function<C> {
    function: UserFn<C>,
    pub proxy: OnceLock<OpProxy>,
    /// What the function takes after the datatype, if it belongs to Open MPI's C++ library.
    pub fifth_argument: OnceLock<usize>,
}

/// The user may have freed the datatype since a nonblocking reduction started.
fn with_handle(datatype: &Ref<Datatype>, call: impl FnOnce(MPI_Datatype)) {
    handle::lend(datatype, call).expect("a datatype that had a handle keeps its id");
}

impl<C: Int> UserFunction for Function<C> {
    unsafe fn call(&self, input: *const u8, inout: *mut u8, count: usize, datatype: &Ref<Datatype>) {
        let most = if size_of::<C>() == size_of::<c_int>() { c_int::MAX as usize } else { count };
        for first in (0..count).step_by(most) {
            let (len, offset) = (most.min(count - first), datatype.extent().wrapping_mul(first as isize));
            let (input, inout) =
                (input.wrapping_offset(offset).cast_mut().cast(), inout.wrapping_offset(offset).cast());
            let Ok(mut narrow) = C::try_from(len as i64) else { unreachable!("`most` fits") };
            // SAFETY: the user gave these functions for this purpose, and the operands have `len` elements.
            with_handle(datatype, |mut handle| unsafe {
                match (self.proxy.get(), self.fifth_argument.get()) {
                    (Some(proxy), _) => proxy(input, inout, len as c_int, handle, self.function as usize),
                    (_, Some(&fifth)) => {
                        let function = mem::transmute::<UserFn<C>, LongerFn<C>>(self.function);
                        function(input, inout, &mut narrow, &mut handle, fifth)
                    }
                    _ => (self.function)(input, inout, &mut narrow, &mut handle),
                }
            });
        }
    }
}

pub fn create<C: Int>(function: UserFn<C>, commutative: bool) -> Ref<Op> {
    Op::user(Function { function, proxy: OnceLock::new(), fifth_argument: OnceLock::new() }, commutative)
}

#[cfg(flavor = "mpich")]
pub fn create_with_state(
    function: UserWithStateFn,
    destructor: Option<DestructorFn>,
    commutative: bool,
    state: *mut c_void,
) -> Ref<Op> {
    use crate::callback::State;
    use crate::destructor::OwnedState;
    let state = OwnedState(State::new(state), destructor);
    let call = move |input: *const u8, inout: *mut u8, count, datatype: &Ref<Datatype>| {
        // Naming the whole makes the closure own the destructor too.
        let state = &state;
        // SAFETY: the user gave the function for this state, and the operands have `count` elements.
        with_handle(datatype, |handle| unsafe {
            function(input.cast_mut().cast(), inout.cast(), count as MPI_Count, handle, state.0.get())
        })
    };
    Op::user(call, commutative)
}

pub unsafe fn reduce_local(input: Buffer, inout: Buffer, op: &Ref<Op>) -> Result {
    let reducer = op.reducer(inout.datatype())?;
    if input.address() == inout.address() && inout.bytes() > 0 {
        return Err(error!(Buffer, "inbuf and inoutbuf are both {:#x}, but must not overlap", inout.address()));
    }
    // SAFETY: the user promises both buffers.
    unsafe {
        if input.is_on_device() || inout.is_on_device() {
            return input.on_host(false, |input| {
                inout.on_host(true, |inout| {
                    reducer.apply(input, inout);
                    Ok(())
                })
            });
        }
        reducer.apply(input, inout);
    }
    Ok(())
}
