//! The arguments of one collective, the same for its blocking, nonblocking and persistent forms.

use std::ops::Range;

use super::algorithm::{Neighbors, Root, Shape, Sizes};
use super::purpose::Purpose;
use super::select::Collective;
use crate::base::error::{Error, Result};
use crate::base::handle::Ref;
use crate::datatype::{Buffer, Datatype};
use crate::error;
use crate::op::Op;

/// The send or the receive buffer of a collective.
pub enum Blocks<'a> {
    /// It is `MPI_IN_PLACE`, or this rank does not use it.
    Absent,
    /// The first of equal blocks that follow each other, or the only block.
    Even(Buffer<'a>),
    /// Each block.
    Uneven(Vec<Buffer<'a>>),
}

impl<'a> Blocks<'a> {
    /// The buffer of [`Blocks::Even`].
    #[inline]
    pub(super) fn first(&self) -> Option<Buffer<'a>> {
        if let Self::Even(buffer) = self { Some(*buffer) } else { None }
    }

    /// One block, unless the buffer is absent.
    ///
    /// # Safety
    /// The call has a block of that index.
    #[inline]
    pub unsafe fn block(&self, index: usize) -> Option<Buffer<'a>> {
        match self {
            Self::Absent => None,
            // SAFETY: the caller's promise.
            Self::Even(first) => Some(unsafe { first.slice((index * first.count()) as isize, first.count()) }),
            Self::Uneven(buffers) => Some(buffers[index]),
        }
    }

    /// The derived datatypes of [`Blocks::Uneven`].
    pub(super) fn uneven_datatypes(&self) -> impl Iterator<Item = &Ref<Datatype>> {
        let buffers = if let Self::Uneven(buffers) = self { &buffers[..] } else { &[] };
        let distinct = buffers.chunk_by(|a, b| a.datatype().same(b.datatype())).map(|alike| alike[0].datatype());
        distinct.filter(|datatype| !datatype.is_predefined())
    }

    fn sizes(&self) -> Sizes {
        match self {
            Self::Absent => Sizes::Even(0),
            Self::Even(buffer) => Sizes::Even(buffer.bytes()),
            Self::Uneven(buffers) => Sizes::Uneven(buffers.iter().map(|buffer| buffer.bytes()).collect()),
        }
    }
}

impl<'a> From<Option<Buffer<'a>>> for Blocks<'a> {
    #[inline]
    fn from(buffer: Option<Buffer<'a>>) -> Self {
        buffer.map_or(Self::Absent, Self::Even)
    }
}

/// A collective with arguments that have been checked against its communicator.
pub struct Call<'a> {
    pub(super) collective: Collective,
    pub(super) root: Root,
    pub(super) send: Blocks<'a>,
    pub(super) receive: Blocks<'a>,
    pub(super) op: Option<&'a Ref<Op>>,
    /// Only the library's own collectives have one.
    pub(super) purpose: Option<Purpose>,
    detail: Detail,
}

enum Detail {
    None,
    /// Each rank's bytes of a reduce-scatter.
    Shares(Sizes),
    Neighbors(Neighbors),
    /// Each block of an Alltoallv is known to be empty at both ends or at neither.
    AgreedCounts,
}

impl<'a> Call<'a> {
    /// A collective that only moves data. A broadcast's buffer is `receive`.
    #[inline]
    pub fn new(collective: Collective, send: Blocks<'a>, receive: Blocks<'a>) -> Self {
        Self { collective, root: Root::Rank(0), send, receive, op: None, purpose: None, detail: Detail::None }
    }

    /// An allgather of the bytes of one value from each rank.
    ///
    /// # Safety
    /// `mine` holds one value and `all` has room for one of each rank, until the call completes.
    pub(super) unsafe fn allgather_of<T>(mine: *const T, all: *mut T) -> Self {
        // SAFETY: the caller's promise.
        let block = |start: *mut T| Blocks::Even(unsafe { Buffer::bytes_at(start.cast(), size_of::<T>()) });
        Self::new(Collective::Allgather, block(mine.cast_mut()), block(all))
    }

    #[inline]
    pub fn barrier() -> Self {
        Self::new(Collective::Barrier, Blocks::Absent, Blocks::Absent)
    }

    /// A reduction or scan of whole vectors.
    #[inline]
    pub fn reduction(
        collective: Collective,
        send: Option<Buffer<'a>>,
        receive: Option<Buffer<'a>>,
        op: &'a Ref<Op>,
    ) -> Self {
        Self { op: Some(op), ..Self::new(collective, send.into(), receive.into()) }
    }

    /// A reduce-scatter. `send` is the whole vector, and `shares` has each rank's bytes of it. In place, `receive` is
    /// the whole vector too.
    pub fn reduce_scatter(send: Option<Buffer<'a>>, receive: Buffer<'a>, shares: Sizes, op: &'a Ref<Op>) -> Self {
        let call = Self::reduction(Collective::ReduceScatter, send, Some(receive), op);
        Self { detail: Detail::Shares(shares), ..call }
    }

    #[inline]
    pub fn with_root(self, root: Root) -> Self {
        Self { root, ..self }
    }

    #[inline]
    pub(super) fn with_purpose(self, purpose: Purpose) -> Self {
        Self { purpose: Some(purpose), ..self }
    }

    /// The block that this rank gives to a gather or allgather, and the blocks that it gets, if it has both.
    #[inline]
    pub fn gathered(&self) -> Option<(Buffer<'a>, &Blocks<'a>)> {
        use Collective::{Allgather, Allgatherv, Gather, Gatherv};
        let gathers = matches!(self.collective, Gather | Gatherv | Allgather | Allgatherv);
        Some((self.send.first().filter(|_| gathers && !matches!(self.receive, Blocks::Absent))?, &self.receive))
    }

    /// Makes `MPI_IN_PLACE` its send buffer.
    #[inline]
    pub fn make_in_place(&mut self) {
        self.send = Blocks::Absent;
    }

    /// Drops it field by field, which leaves nothing to do where the compiler knows the fields.
    #[inline(always)]
    pub(super) fn discard(self) {
        let Self { send: _send, receive: _receive, detail: _detail, .. } = self;
    }

    pub fn with_neighbors(self, neighbors: Neighbors) -> Self {
        Self { detail: Detail::Neighbors(neighbors), ..self }
    }

    /// For an Alltoallv on an intracommunicator whose receivers have their counts from the senders. Empty blocks then
    /// need no message.
    pub fn with_agreed_counts(self) -> Self {
        Self { detail: Detail::AgreedCounts, ..self }
    }

    pub(super) fn neighbors(&self) -> Option<&Neighbors> {
        if let Detail::Neighbors(neighbors) = &self.detail { Some(neighbors) } else { None }
    }

    pub(super) fn has_agreed_counts(&self) -> bool {
        matches!(self.detail, Detail::AgreedCounts)
    }

    /// The buffer that holds this rank's operand of a reduction, or else the one for the result.
    #[inline]
    pub(super) fn vector(&self) -> Option<Buffer<'a>> {
        self.send.first().or(self.receive.first())
    }

    /// Each rank's bytes of a reduce-scatter.
    pub(super) fn shares(&self) -> Option<&Sizes> {
        if let Detail::Shares(shares) = &self.detail { Some(shares) } else { None }
    }

    /// The bytes of a reduce-scatter's vector that are for `rank`.
    pub(super) fn share(&self, rank: usize) -> Range<usize> {
        let Detail::Shares(shares) = &self.detail else { return 0..0 };
        let start = (0..rank).map(|lower| shares.of(lower)).sum();
        start..start + shares.of(rank)
    }

    /// What schedules need to know of the call. It takes the details, and leaves the buffers.
    pub(super) fn take_shape(&mut self) -> Shape {
        let replaceable = match self.collective {
            Collective::Scatter | Collective::Scatterv => &self.receive,
            _ => &self.send,
        };
        let in_place = matches!(replaceable, Blocks::Absent);
        let mut shape =
            Shape { root: self.root, in_place, ..Shape::new(self.collective, self.send.sizes(), self.receive.sizes()) };
        if let Some(vector) = self.vector().filter(|_| self.collective.reduces()) {
            (shape.send, shape.element_size) = (Sizes::Even(vector.bytes()), vector.datatype().size());
        }
        match std::mem::replace(&mut self.detail, Detail::None) {
            Detail::None | Detail::AgreedCounts => {}
            Detail::Shares(shares) => shape.receive = shares,
            Detail::Neighbors(neighbors) => shape.neighbors = neighbors,
        }
        shape
    }
}

/// Accepts `found` bytes where there is `room` for just so many, or for more unless the size must be exact.
#[inline]
pub(super) fn check_size(is_exact: bool, source: std::fmt::Arguments, found: usize, room: usize) -> Result {
    let fits = found == room || (found < room && !is_exact);
    if fits { Ok(()) } else { Err(size_mismatch(source, found, room)) }
}

/// The error for `found` bytes from `source`, such as "the root", where this rank's arguments describe `expected`.
#[cold]
pub(super) fn size_mismatch(source: std::fmt::Arguments, found: usize, expected: usize) -> Error {
    let what = format!("{source} has {found} bytes, but this rank's count and datatype describe {expected}");
    if found > expected { error!(Truncate, "{what}") } else { error!(NotSame, "{what}") }
}
