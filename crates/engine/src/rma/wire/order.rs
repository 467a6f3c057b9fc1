//! A piece of an operation as bytes, for the target to carry out.
//!
//! An order is a head, the given data, the target buffer's count and the piece's offset unless the piece is all of a
//! contiguous buffer, and the datatype of a scattered one. The origin has checked the range, if it can see it. If not,
//! each order names the whole buffer, so that the target refuses all of an operation's pieces or none.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable, bytes_of, pod_read_unaligned};

use crate::base::error::{Class, Result};
use crate::datatype::{Datatype, Footprint, Predefined};
use crate::op::Builtin;
use crate::rma::operation::{Action, Operation, PIECE, Piece, Scratch, Site};

/// A piece has this many times the bytes of its datatype's description, which makes parsing that a small part.
const DATA_PER_LAYOUT: usize = 4;

/// No shorter operation is cut into pieces, whatever its elements.
const LEAST_CUT: usize = PIECE / 2;

/// Its length must fit a head.
const LONGEST_PIECE: usize = 1 << 30;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    /// That of the target buffer, or of its data if that is contiguous.
    address: usize,
    len: u32,
    given_len: u32,
    action: [u8; 3],
    fetches: u8,
    /// Twice the number of its operation, plus one if more pieces follow.
    series: u32,
}

/// The bytes of an order besides its data and its datatype.
pub const HEAD: usize = size_of::<Head>();

/// The count of a scattered buffer or the length of a contiguous one, and the offset of the piece in its stream.
type Position = [usize; 2];

impl Action {
    fn encode(self) -> [u8; 3] {
        match self {
            Self::Put => [0, 0, 0],
            Self::Get => [1, 0, 0],
            Self::CompareAndSwap => [2, 0, 0],
            Self::Accumulate(op, element) => [3, op as u8, element as u8],
        }
    }

    fn decode(code: [u8; 3]) -> Self {
        match code.map(usize::from) {
            [0, ..] => Self::Put,
            [1, ..] => Self::Get,
            [2, ..] => Self::CompareAndSwap,
            [_, op, element] => Self::Accumulate(Builtin::ALL[op], Predefined::ALL[element]),
        }
    }
}

/// Writes the orders of one operation.
pub struct Writer<'a> {
    operation: &'a Operation<'a>,
    /// Empty if the target buffer is contiguous.
    layout: Vec<u8>,
    /// Tells the pieces of this operation from those that other threads send meanwhile. Zero if it is short.
    number: u32,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(operation: &'a Operation<'a>) -> Self {
        let mut layout = Vec::new();
        if !operation.target.is_contiguous() {
            operation.target.datatype.serialize(&mut layout);
        }
        static OPERATIONS: AtomicU32 = AtomicU32::new(0);
        let number = if operation.len > LEAST_CUT { OPERATIONS.fetch_add(1, Relaxed) % (u32::MAX / 2) + 1 } else { 0 };
        Self { operation, layout, number }
    }

    /// The pieces that make one order each.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        self.operation.pieces((DATA_PER_LAYOUT * self.layout.len()).clamp(PIECE, LONGEST_PIECE))
    }

    /// Appends the order for a piece.
    #[inline]
    pub fn write(&self, piece: &Range<usize>, out: &mut Scratch) {
        let Operation { action, given, fetched, target, len } = *self.operation;
        let part = self.operation.given_for(piece);
        let head = Head {
            address: target.start().unwrap_or(target.origin),
            len: piece.len() as u32,
            given_len: part.len() as u32,
            action: action.encode(),
            fetches: fetched.is_some().into(),
            series: 2 * self.number + u32::from(piece.end < len),
        };
        out.reserve_exact(HEAD + part.len() + size_of::<Position>() + self.layout.len());
        out.extend_from_slice(bytes_of(&head));
        // SAFETY: the part lies within the user's buffer, and there is room for it.
        unsafe {
            given.pack(part.start, out.as_mut_ptr().add(out.len()), part.len());
            out.set_len(out.len() + part.len());
        }
        if !self.layout.is_empty() || piece.len() < len {
            let count = if self.layout.is_empty() { len } else { target.count };
            out.extend_from_slice(bytes_of::<Position>(&[count, piece.start]));
            out.extend_from_slice(&self.layout);
        }
    }
}

/// An order that a [`Writer`] wrote.
pub struct Order<'a> {
    head: Head,
    rest: &'a [u8],
}

impl<'a> Order<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Self {
        let (head, rest) = bytes.split_at(HEAD);
        Self { head: pod_read_unaligned(head), rest }
    }

    /// What the pieces of one operation of one origin have in common.
    pub fn operation(&self) -> u32 {
        self.head.series / 2
    }

    pub fn is_last(&self) -> bool {
        self.head.series.is_multiple_of(2)
    }

    /// How many bytes it sends back.
    pub fn fetched_len(&self) -> usize {
        if self.head.fetches != 0 { self.head.len as usize } else { 0 }
    }

    /// # Safety
    /// The order is meant for the window's memory at `site`, and `fetched` has room for what it sends back.
    #[inline]
    pub unsafe fn carry_out(&self, site: Site, fetched: *mut u8) -> Result {
        // SAFETY: passed on.
        unsafe { self.carry_out_if(site, fetched, |_| Ok(true)) }.map(drop)
    }

    /// The same, if `admit` accepts the target buffer. Says whether it did.
    ///
    /// # Safety
    /// As for [`Order::carry_out`], if the buffer is accepted.
    #[inline]
    pub unsafe fn carry_out_if(
        &self,
        site: Site,
        fetched: *mut u8,
        admit: impl FnOnce(Footprint) -> Result<bool>,
    ) -> Result<bool> {
        let (address, len) = (self.head.address, self.head.len as usize);
        let (given, scatter) = self.rest.split_at(self.head.given_len as usize);
        let fetched = if self.head.fetches != 0 { fetched } else { ptr::null_mut() };
        let piece = |start| Piece { range: start..start + len, given: given.as_ptr(), given_len: given.len(), fetched };
        let action = Action::decode(self.head.action);
        // SAFETY: the caller's promise.
        unsafe {
            let apply = |target: Footprint, start| match admit(target)? {
                true => site.apply(action, target, piece(start)).and(Ok(true)),
                false => Ok(false),
            };
            let Some((position, layout)) = scatter.split_at_checked(size_of::<Position>()) else {
                return apply(Footprint::bytes_at(address, len), 0);
            };
            let [count, start]: Position = pod_read_unaligned(position);
            if layout.is_empty() {
                return apply(Footprint::bytes_at(address, count), start);
            }
            apply(Footprint { origin: address, count, datatype: &Datatype::deserialize(layout)? }, start)
        }
    }
}

/// Appends an *area*: the target buffer of an operation whose data travels apart. That is its address and count, and
/// its datatype unless it is so many bytes.
pub fn write_area(operation: &Operation, out: &mut Scratch) {
    let Operation { target, len, .. } = *operation;
    let (address, count) = target.start().map_or((target.origin, target.count), |start| (start, len));
    out.extend_from_slice(bytes_of(&[address, count]));
    out.extend_from_slice(&Writer::new(operation).layout);
}

/// Reads what [`write_area`] wrote.
pub fn with_area<R>(area: &[u8], work: impl FnOnce(Footprint) -> Result<R>) -> Result<R> {
    let (words, layout) = area.split_at(size_of::<[usize; 2]>());
    let [address, count]: [usize; 2] = pod_read_unaligned(words);
    let datatype = (!layout.is_empty()).then(|| Datatype::deserialize(layout)).transpose()?;
    work(Footprint {
        origin: address,
        count,
        datatype: datatype.as_ref().unwrap_or(Datatype::predefined(Predefined::Byte)),
    })
}

/// The outcome of moving an area's data. The origin has compared the lengths, and an area that was refused is empty.
pub fn forgive_lengths(outcome: Result) -> Result {
    outcome.or_else(|error| if matches!(error.class(), Class::Truncate | Class::Type) { Ok(()) } else { Err(error) })
}
