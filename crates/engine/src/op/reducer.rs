//! An operation bound to a datatype: it combines arrays that are laid out as the user's are.

use std::mem::MaybeUninit;

use super::{Action, Kernel, Op};
use crate::base::handle::Ref;
use crate::datatype::{Buffer, Datatype, Form, Predefined};

/// Bytes of scattered elements that are packed at a time: a multiple of every predefined size, the pairs' 6, 12 and 20
/// included, and small enough that two stages stay in the first-level cache.
const STAGE: usize = 7680;

/// Combines arrays of one datatype. It keeps the operation and the type alive.
///
/// `left` is the operand from the lower ranks. A user's function runs inside these calls, so never make them inside the
/// lane.
#[derive(Clone)]
pub struct Reducer {
    kernel: Option<Kernel>,
    op: Ref<Op>,
    datatype: Ref<Datatype>,
}

impl Reducer {
    #[inline]
    pub(super) fn new(kernel: Option<Kernel>, op: &Ref<Op>, datatype: &Ref<Datatype>) -> Self {
        Self { kernel, op: op.clone(), datatype: datatype.clone() }
    }

    /// For a predefined operation: the same for packed data, as bytes that are never cut inside an element.
    pub fn for_packed(&self) -> Self {
        debug_assert!(self.kernel.is_some());
        Self::new(self.kernel, &self.op, Datatype::predefined(Predefined::Byte))
    }

    /// Whether the operands may be swapped.
    #[inline]
    pub fn is_commutative(&self) -> bool {
        self.op.is_commutative()
    }

    /// Whether the result has the same bits in whatever order the operands are combined.
    pub fn ignores_order(&self) -> bool {
        let form = self.datatype.element().map(Predefined::form);
        self.kernel.is_some()
            && self.is_commutative()
            && matches!(form, Some(Form::Integer(_) | Form::Logical(_) | Form::Byte))
    }

    #[inline]
    pub fn datatype(&self) -> &Ref<Datatype> {
        &self.datatype
    }

    /// For a predefined operation, the code that combines packed data. That may be cut at any multiple of the size of
    /// the datatype's [element](Datatype::element).
    #[inline]
    pub fn kernel(&self) -> Option<Kernel> {
        self.kernel
    }

    /// Sets `inout` to `input` op `inout`.
    ///
    /// # Safety
    /// As for [`Reducer::combine`], and they must not overlap.
    #[inline]
    pub unsafe fn apply(&self, input: Buffer, inout: Buffer) {
        // SAFETY: the caller's promise.
        unsafe { self.combine(input, inout, inout) }
    }

    /// Sets `out` to `left` op `right`.
    ///
    /// # Safety
    /// `out` is empty or has the reducer's datatype, and the others hold as many such elements. It is writable, and may be
    /// the same as either of them, but must not overlap them otherwise.
    #[inline]
    pub unsafe fn combine(&self, left: Buffer, right: Buffer, out: Buffer) {
        // SAFETY: the caller's promise.
        unsafe {
            // With the one layout of `out`, it is looked at only once.
            let (left, right) = (left.shaped_like(out), right.shaped_like(out));
            match (self.kernel, left.host_bytes(), right.host_bytes(), out.host_bytes()) {
                (Some(kernel), Some(left), Some(right), Some(into)) => kernel.combine(left, right, into, out.bytes()),
                _ => self.combine_slowly(left.rebuilt(), right.rebuilt(), out.rebuilt()),
            }
        }
    }

    #[inline(never)]
    unsafe fn combine_slowly(&self, left: Buffer, right: Buffer, out: Buffer) {
        // SAFETY: the promise made to `combine`.
        unsafe {
            match (&self.op.action, self.kernel) {
                (_, Some(kernel)) => staged(kernel, left, right, out),
                (Action::User { function, .. }, _) if out.count() > 0 => {
                    in_two_addresses(left, right, out, |input, inout| {
                        function.call(
                            input.pointer_for_callback(),
                            inout.pointer_for_callback(),
                            out.count(),
                            out.datatype(),
                        )
                    })
                }
                _ => {}
            }
        }
    }
}

unsafe fn staged(kernel: Kernel, left: Buffer, right: Buffer, out: Buffer) {
    let mut stages = [MaybeUninit::<[u8; STAGE]>::uninit(); 2];
    let [first, second] = stages.each_mut().map(|stage| stage.as_mut_ptr().cast::<u8>());
    for offset in (0..out.bytes()).step_by(STAGE) {
        let len = STAGE.min(out.bytes() - offset);
        // SAFETY: the piece is whole elements within all three buffers, and fits a stage.
        unsafe {
            left.pack(offset, first, len);
            right.pack(offset, second, len);
            kernel.combine(first, second, second, len);
            out.unpack(offset, second, len);
        }
    }
}

/// Computes three addresses with a function that overwrites its right operand.
unsafe fn in_two_addresses(left: Buffer, right: Buffer, out: Buffer, function: impl Fn(Buffer, Buffer)) {
    // SAFETY: the promise made to `combine`; the spare memory covers all that the elements do.
    unsafe {
        if out.address() == right.address() {
            function(left, out);
        } else if out.address() != left.address() {
            out.copy_from(right);
            function(left, out);
        } else {
            let spare = Spare::like(out, 1);
            let copy = spare.buffer(out, 0);
            copy.copy_from(right);
            function(left, copy);
            out.copy_from(copy);
        }
    }
}

/// Room for copies of a buffer that the user's function will be given. That may assign whole structs, padding and all,
/// and may need the alignment that the user's buffer has.
pub struct Spare {
    /// Only its capacity is used.
    memory: Vec<u8>,
    /// From the start of the memory to the address of the first copy, and from one to the next.
    origin: isize,
    stride: usize,
}

impl Spare {
    pub fn like(model: Buffer, copies: usize) -> Self {
        const ALIGNMENT: usize = 64;
        let span = model.datatype().span(model.count()).expect("the elements are in memory");
        let margin = model.datatype().extent().unsigned_abs().min(span.len()) + ALIGNMENT;
        let stride = (span.len() + 2 * margin).next_multiple_of(ALIGNMENT);
        let memory = Vec::<u8>::with_capacity(copies * stride + ALIGNMENT);
        let origin = margin as isize - span.start;
        let padding = model.address().wrapping_sub(memory.as_ptr().wrapping_offset(origin).addr()) % ALIGNMENT;
        Self { memory, origin: origin + padding as isize, stride }
    }

    /// # Safety
    /// The `model` and the number of the copy are among those that the room was made for, and it outlives the buffer.
    pub unsafe fn buffer<'a>(&self, model: Buffer<'a>, copy: usize) -> Buffer<'a> {
        let address = self.memory.as_ptr().cast_mut().wrapping_offset(self.origin).wrapping_add(copy * self.stride);
        // SAFETY: the caller's promise.
        unsafe { Buffer::new(address, model.count(), model.datatype()) }
    }
}
