//! Where data lies, apart from any memory: in a window of another process, in a file, or from address zero.

use std::ops::Range;

use super::cursor::{Elements, Runs};
use super::{Buffer, Datatype, Predefined};
use crate::base::handle::Ref;

/// `count` elements of `datatype`, the first of which has its displacements from `origin`. Unlike a [`Buffer`] it cannot
/// be read or written, so anyone may make one.
#[derive(Clone, Copy)]
pub struct Footprint<'a> {
    pub origin: usize,
    pub count: usize,
    pub datatype: &'a Ref<Datatype>,
}

impl<'a> Footprint<'a> {
    /// `len` elements of `MPI_BYTE`.
    #[inline]
    pub fn bytes_at(origin: usize, len: usize) -> Self {
        Self { origin, count: len, datatype: Datatype::predefined(Predefined::Byte) }
    }

    /// The length of the packed stream.
    #[inline]
    pub fn bytes(self) -> usize {
        self.count.wrapping_mul(self.datatype.size())
    }

    /// Whether the packed stream lies there as it is.
    #[inline]
    pub fn is_contiguous(self) -> bool {
        self.count <= self.datatype.contiguous_up_to
    }

    /// Where the packed stream starts, if it is contiguous.
    #[inline]
    pub fn start(self) -> Option<usize> {
        let datatype: &Datatype = self.datatype;
        (self.count <= datatype.contiguous_up_to).then(|| self.origin.wrapping_add_signed(datatype.layout.offset))
    }

    /// The pieces that hold these bytes of the packed stream, each as its start and its length.
    pub fn runs(self, stream: Range<usize>) -> Runs<'a> {
        let base = std::ptr::without_provenance_mut(self.origin);
        let elements = Elements { layout: &self.datatype.layout, base, extent: self.datatype.extent() };
        Runs::new(elements, stream.start, stream.len())
    }

    /// Takes the origin for an address in this process's host memory.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn in_host_memory(self) -> Buffer<'a> {
        // SAFETY: the caller's promise.
        unsafe { Buffer::new(std::ptr::with_exposed_provenance_mut(self.origin), self.count, self.datatype) }
    }
}
