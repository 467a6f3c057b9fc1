//! A user's buffer: an address, a count and a datatype, seen as a packed stream of bytes.
//!
//! The address may be null (`MPI_BOTTOM`), unaligned or uninitialised, so it is never made into a reference.
//!
//! Code outside this folder reaches the data by [`Buffer::pack`], [`Buffer::unpack`] and [`Buffer::copy_from`], which
//! serve every layout and every kind of [`Memory`], or by a short cut that [`Buffer::host_bytes`] has allowed. The one
//! other way out is [`Buffer::pointer_for_callback`].

use std::mem::MaybeUninit;
use std::ops::Range;

use super::copy::Copier;
use super::cursor::Elements;
use super::{Datatype, Footprint, Predefined};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::runtime;
use crate::sys::copy;

/// Bytes staged at a time between two buffers that are both scattered; it stays in the first-level cache.
const STAGE: usize = 8 << 10;

/// The kind of memory that a buffer lies in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    /// The CPU, the kernel and the network may read and write it.
    Host,
    /// At least some of it is a GPU's, which only the driver can copy.
    Device,
}

/// The bit of a buffer's count that stands for [`Memory::Device`]. No real count has it, so the one comparison that finds
/// data contiguous finds it in host memory too.
const ON_DEVICE: usize = 1 << (usize::BITS - 1);

/// `count` elements of `datatype`, the first of which has its displacements from `address`.
///
/// Only unsafe code can make one, or make one reach other memory:
///
/// ```compile_fail,E0133
/// skein_engine::datatype::Buffer::empty().slice(1, 1);
/// ```
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    address: *mut u8,
    /// With [`ON_DEVICE`].
    count: usize,
    datatype: &'a Ref<Datatype>,
}

// Every transfer passes one by value.
const _: () = assert!(size_of::<Buffer>() == 3 * size_of::<usize>());

impl Buffer<'static> {
    /// `len` elements of `MPI_BYTE` in host memory.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn bytes_at(address: *mut u8, len: usize) -> Self {
        Self { address, count: len, datatype: Datatype::predefined(Predefined::Byte) }
    }

    /// A buffer of no bytes.
    #[inline]
    pub fn empty() -> Self {
        // SAFETY: it names no memory.
        unsafe { Self::bytes_at(std::ptr::dangling_mut(), 0) }
    }
}

impl<'a> Buffer<'a> {
    /// A buffer in host memory, such as the library's own. The count must have passed [`Datatype::bytes`].
    ///
    /// # Safety
    /// The memory must stay valid for as long as any operation that is given the buffer uses it.
    #[inline]
    pub unsafe fn new(address: *mut u8, count: usize, datatype: &'a Ref<Datatype>) -> Self {
        Self { address, count, datatype }
    }

    /// A buffer of the program's, from one that was made as if in host memory.
    ///
    /// # Safety
    /// The memory is of that kind.
    #[inline(always)]
    pub unsafe fn in_kind(self, memory: Memory) -> Self {
        Self { count: self.count | if memory == Memory::Device { ON_DEVICE } else { 0 }, ..self }
    }

    #[inline(always)]
    pub fn is_on_device(self) -> bool {
        self.count & ON_DEVICE != 0
    }

    /// A copy made field by field, which lets the original stay in registers.
    #[inline(always)]
    pub fn rebuilt(self) -> Self {
        Self { address: self.address, count: self.count, datatype: self.datatype }
    }

    /// The same count and datatype at another address, in the same kind of memory.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn moved_to(self, address: *mut u8) -> Self {
        Self { address, ..self }
    }

    /// The same address with the count and datatype of `model`.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    pub unsafe fn shaped_like(self, model: Self) -> Self {
        Self { count: model.count() | self.count & ON_DEVICE, datatype: model.datatype, ..self }
    }

    /// For comparing and for messages. It is no way to the data.
    #[inline(always)]
    pub fn address(self) -> usize {
        self.address.addr()
    }

    /// What to pass to a function of the program's, which applies the datatype itself. The library must not follow it.
    #[inline(always)]
    pub fn pointer_for_callback(self) -> *mut u8 {
        self.address
    }

    #[inline(always)]
    pub fn count(self) -> usize {
        self.count & !ON_DEVICE
    }

    #[inline(always)]
    pub fn datatype(self) -> &'a Ref<Datatype> {
        self.datatype
    }

    /// The length of the packed stream.
    #[inline]
    pub fn bytes(self) -> usize {
        self.count().wrapping_mul(self.datatype.size())
    }

    /// Where the data lies, without the right to touch it.
    #[inline]
    pub fn footprint(self) -> Footprint<'a> {
        Footprint { origin: self.address(), count: self.count(), datatype: self.datatype }
    }

    /// Whether the packed stream lies in memory as it is, whatever the kind of memory.
    #[inline]
    pub fn is_contiguous(self) -> bool {
        self.footprint().is_contiguous()
    }

    /// Where the packed stream is, if it is contiguous and the CPU may touch it. Otherwise pack and unpack it.
    #[inline]
    pub fn host_bytes(self) -> Option<*mut u8> {
        let datatype: &Datatype = self.datatype;
        (self.count <= datatype.contiguous_up_to).then(|| self.address.wrapping_offset(datatype.layout.offset))
    }

    /// [`Buffer::host_bytes`] and [`Buffer::bytes`] together, which is quicker.
    #[inline(always)]
    pub fn host_span(self) -> Option<(*mut u8, usize)> {
        Some((self.host_bytes()?, self.count.wrapping_mul(self.datatype.size())))
    }

    /// [`Buffer::host_bytes`], if it has just this count and datatype.
    #[inline(always)]
    pub fn host_bytes_of(self, count: usize, datatype: &Ref<Datatype>) -> Option<*mut u8> {
        (self.count == count && self.datatype.same(datatype)).then(|| self.host_bytes())?
    }

    /// A range of the packed stream as a buffer of bytes in the same kind of memory, if the stream is contiguous.
    ///
    /// # Safety
    /// As for [`Buffer::moved_to`].
    #[inline]
    pub unsafe fn byte_range(self, range: Range<usize>) -> Option<Buffer<'static>> {
        let address = self.address.with_addr(self.footprint().start()?.wrapping_add(range.start));
        // SAFETY: the caller's promise.
        Some(unsafe { Buffer::bytes_at(address, range.len() | self.count & ON_DEVICE) })
    }

    /// `count` elements from the one at index `first` on. They need not be among this buffer's own.
    ///
    /// # Safety
    /// As for [`Buffer::moved_to`], for those of the elements that are used.
    #[inline]
    pub unsafe fn slice(self, first: isize, count: usize) -> Self {
        let count = count | self.count & ON_DEVICE;
        Self { address: self.address.wrapping_offset(first.wrapping_mul(self.datatype.extent())), count, ..self }
    }

    #[inline]
    pub(super) fn elements(self) -> Elements<'a> {
        Elements { layout: &self.datatype.layout, base: self.address, extent: self.datatype.extent() }
    }

    /// Copies `len` bytes of the packed stream, from `offset` on, to `into`.
    ///
    /// # Safety
    /// The range must lie within [`Buffer::bytes`], and `into` must have room for it.
    #[inline]
    pub unsafe fn pack(self, offset: usize, into: *mut u8, len: usize) {
        // SAFETY: the caller's promise, and the one made to `new`.
        unsafe {
            match self.host_bytes() {
                Some(start) => copy::bulk(start.wrapping_add(offset), into, len),
                None => self.copy_scattered::<true>(offset, into, len),
            }
        }
    }

    /// Fills `len` bytes of the packed stream, from `offset` on, with those at `from`.
    ///
    /// # Safety
    /// The range must lie within [`Buffer::bytes`], `from` must hold as much, and the buffer must be writable.
    #[inline]
    pub unsafe fn unpack(self, offset: usize, from: *const u8, len: usize) {
        // SAFETY: the caller's promise, and the one made to `new`.
        unsafe {
            match self.host_bytes() {
                Some(start) => copy::bulk(from, start.wrapping_add(offset), len),
                None => self.copy_scattered::<false>(offset, from.cast_mut(), len),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_scattered<const PACK: bool>(self, offset: usize, packed: *mut u8, len: usize) {
        debug_assert!(offset + len <= self.bytes());
        if self.is_on_device() {
            // SAFETY: passed on from `pack` and `unpack`.
            return insist(unsafe {
                if PACK { self.try_pack(offset, packed, len) } else { self.try_unpack(offset, packed, len) }
            });
        }
        // SAFETY: passed on from `pack` and `unpack`.
        self.elements().visit(offset, len, &mut unsafe { Copier::<PACK>::new(packed) });
    }

    /// Fills the packed stream with that of `source`, as far as the shorter of the two goes.
    ///
    /// # Safety
    /// This buffer must be writable.
    #[inline]
    pub unsafe fn copy_from(self, source: Buffer) {
        let len = self.bytes().min(source.bytes());
        // SAFETY: `len` is within both streams.
        unsafe {
            match (self.host_bytes(), source.host_bytes()) {
                (Some(into), _) => source.pack(0, into, len),
                (None, Some(from)) => self.unpack(0, from, len),
                (None, None) => self.copy_staged(source, len),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_staged(self, source: Buffer, len: usize) {
        if self.is_on_device() || source.is_on_device() {
            // SAFETY: passed on from `copy_from`.
            return insist(unsafe { self.try_copy_from(source) });
        }
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        for offset in (0..len).step_by(STAGE) {
            let piece = STAGE.min(len - offset);
            // SAFETY: the piece is within both streams and fits the stage.
            unsafe {
                source.pack(offset, stage.as_mut_ptr().cast(), piece);
                self.unpack(offset, stage.as_ptr().cast(), piece);
            }
        }
    }

    /// The same buffer for an operation that outlives the call: the user may free the datatype meanwhile.
    #[inline]
    pub fn hold(self) -> HeldBuffer {
        HeldBuffer { address: self.address, count: self.count, datatype: self.datatype.clone() }
    }
}

/// For a copy on a GPU whose caller has no way to give an error.
#[cold]
fn insist(outcome: Result) {
    if let Err(error) = outcome {
        let call = runtime::call::latest().map(|call| format!("{call}: ")).unwrap_or_default();
        runtime::report(format_args!("{call}{error}"));
        runtime::abort(1)
    }
}

/// A [`Buffer`] that keeps its datatype alive.
#[derive(Clone)]
pub struct HeldBuffer {
    address: *mut u8,
    count: usize,
    datatype: Ref<Datatype>,
}

// SAFETY: the user hands the memory to MPI, not to a thread, until the operation completes.
unsafe impl Send for HeldBuffer {}
// SAFETY: sharing it shares only the address; touching the memory is unsafe in itself.
unsafe impl Sync for HeldBuffer {}

impl HeldBuffer {
    #[inline]
    pub fn get(&self) -> Buffer<'_> {
        Buffer { address: self.address, count: self.count, datatype: &self.datatype }
    }
}
