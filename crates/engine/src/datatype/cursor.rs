//! The one traversal of a layout, from any position of the packed stream.
//!
//! A position is just a byte count, so there is no state to save: seeking costs a division per loop and a binary search
//! per list. Addresses are computed with wrapping arithmetic and never read here, so they may be offsets in a file.

use std::ops::ControlFlow::{self, Break, Continue};

use super::layout::{Layout, Shape};

/// Receives the runs of a traversal in order, and may end it.
pub(super) trait Visitor {
    /// `count` runs of `len` bytes, `stride` apart. Neither number is zero.
    fn strided(&mut self, address: *mut u8, len: usize, count: usize, stride: isize) -> ControlFlow<()>;

    #[inline]
    fn run(&mut self, address: *mut u8, len: usize) -> ControlFlow<()> {
        self.strided(address, len, 1, 0)
    }

    #[inline]
    fn indexed(&mut self, base: *mut u8, len: usize, offsets: &[isize]) -> ControlFlow<()> {
        offsets.iter().try_for_each(|&offset| self.run(base.wrapping_offset(offset), len))
    }

    /// Offers `count` copies of a scattered `body` all at once. If it declines, they come run by run.
    #[inline(always)]
    fn takes_loop(&mut self, _body: &Layout, _base: *mut u8, _count: usize, _stride: isize) -> bool {
        false
    }
}

/// Where the copies of a body lie.
#[derive(Clone, Copy)]
enum Places<'a> {
    Strided(isize),
    Indexed(&'a [isize]),
}

impl Places<'_> {
    #[inline]
    fn at(self, base: *mut u8, index: usize) -> *mut u8 {
        base.wrapping_offset(match self {
            Self::Strided(stride) => stride.wrapping_mul(index as isize),
            Self::Indexed(offsets) => offsets[index],
        })
    }
}

/// Elements of one layout, `extent` apart from `base` on.
#[derive(Clone, Copy)]
pub(super) struct Elements<'a> {
    pub layout: &'a Layout,
    pub base: *mut u8,
    pub extent: isize,
}

impl Elements<'_> {
    /// Visits `len` bytes of the packed stream, from `skip` on.
    #[inline]
    pub fn visit(self, skip: usize, len: usize, visitor: &mut impl Visitor) {
        if len > 0 {
            let _ = copies(self.layout, self.base, Places::Strided(self.extent), skip, len, visitor);
        }
    }
}

/// Visits a range of copies of `body`: the end of one, some whole ones, and the start of another.
fn copies(
    body: &Layout,
    base: *mut u8,
    places: Places,
    skip: usize,
    mut len: usize,
    visitor: &mut impl Visitor,
) -> ControlFlow<()> {
    let (mut index, inside) = (skip / body.size, skip % body.size);
    if inside > 0 {
        let head = len.min(body.size - inside);
        partial(body, places.at(base, index), inside, head, visitor)?;
        (index, len) = (index + 1, len - head);
    }
    let (count, tail) = (len / body.size, len % body.size);
    if count > 0 {
        whole_copies(body, base, places, index, count, visitor)?;
    }
    if tail > 0 {
        partial(body, places.at(base, index + count), 0, tail, visitor)?;
    }
    Continue(())
}

#[inline]
fn whole_copies(
    body: &Layout,
    base: *mut u8,
    places: Places,
    first: usize,
    count: usize,
    visitor: &mut impl Visitor,
) -> ControlFlow<()> {
    if let (Some(_), Places::Strided(stride)) = (&body.nest, places)
        && visitor.takes_loop(body, places.at(base, first), count, stride)
    {
        return Continue(());
    }
    let base = base.wrapping_offset(body.offset);
    match (&body.nest, places) {
        (None, Places::Strided(stride)) => visitor.strided(places.at(base, first), body.size, count, stride),
        (None, Places::Indexed(offsets)) => visitor.indexed(base, body.size, &offsets[first..first + count]),
        (Some(nest), _) => (first..first + count).try_for_each(|at| whole(&nest.shape, places.at(base, at), visitor)),
    }
}

fn whole(shape: &Shape, base: *mut u8, visitor: &mut impl Visitor) -> ControlFlow<()> {
    match shape {
        Shape::Loop { count, stride, body } => whole_copies(body, base, Places::Strided(*stride), 0, *count, visitor),
        Shape::Indexed { offsets, body } => {
            whole_copies(body, base, Places::Indexed(offsets), 0, offsets.len(), visitor)
        }
        Shape::List(parts) => parts.iter().try_for_each(|part| whole_part(&part.layout, base, visitor)),
    }
}

#[inline(always)]
fn whole_part(layout: &Layout, base: *mut u8, visitor: &mut impl Visitor) -> ControlFlow<()> {
    let base = base.wrapping_offset(layout.offset);
    match &layout.nest {
        None => visitor.run(base, layout.size),
        Some(nest) => whole(&nest.shape, base, visitor),
    }
}

/// Visits a range, not empty, inside one copy of `layout`.
fn partial(layout: &Layout, base: *mut u8, skip: usize, len: usize, visitor: &mut impl Visitor) -> ControlFlow<()> {
    let base = base.wrapping_offset(layout.offset);
    match layout.nest.as_ref().map(|nest| &nest.shape) {
        None => visitor.run(base.wrapping_add(skip), len),
        Some(Shape::Loop { stride, body, .. }) => copies(body, base, Places::Strided(*stride), skip, len, visitor),
        Some(Shape::Indexed { offsets, body }) => copies(body, base, Places::Indexed(offsets), skip, len, visitor),
        Some(Shape::List(parts)) => {
            let (first, end) = (parts.partition_point(|part| part.start <= skip) - 1, skip + len);
            parts[first..].iter().take_while(|part| part.start < end).try_for_each(|part| {
                let (from, to) = (skip.saturating_sub(part.start), part.layout.size.min(end - part.start));
                match to - from == part.layout.size {
                    true => whole_part(&part.layout, base, visitor),
                    false => partial(&part.layout, base, from, to - from, visitor),
                }
            })
        }
    }
}

#[derive(Clone, Copy)]
struct Strip {
    address: *mut u8,
    len: usize,
    count: usize,
    stride: isize,
}

/// Enough that a seek costs little per run, and few enough that [`Runs`] is cheap to make.
const BATCH: usize = 16;

struct Batch {
    strips: [Strip; BATCH],
    filled: usize,
    bytes: usize,
}

impl Visitor for Batch {
    fn strided(&mut self, address: *mut u8, len: usize, count: usize, stride: isize) -> ControlFlow<()> {
        let (len, count) = if stride == len as isize { (len * count, 1) } else { (len, count) };
        self.strips[self.filled] = Strip { address, len, count, stride };
        self.filled += 1;
        self.bytes += len * count;
        if self.filled == BATCH { Break(()) } else { Continue(()) }
    }
}

/// The pieces of memory that hold a range of a buffer's packed stream, in order, as `(address, length)`.
///
/// No piece is empty, and none starts where the one before it ends.
pub struct Runs<'a> {
    elements: Elements<'a>,
    /// What has not been put in a batch yet.
    position: usize,
    end: usize,
    batch: Batch,
    next: usize,
}

impl<'a> Runs<'a> {
    pub(super) fn new(elements: Elements<'a>, skip: usize, len: usize) -> Self {
        let strips = [Strip { address: std::ptr::null_mut(), len: 0, count: 0, stride: 0 }; BATCH];
        Self { elements, position: skip, end: skip + len, batch: Batch { strips, filled: 0, bytes: 0 }, next: 0 }
    }

    #[inline]
    fn peek(&mut self) -> Option<Strip> {
        if self.next == self.batch.filled {
            self.refill();
        }
        self.batch.strips[..self.batch.filled].get(self.next).copied()
    }

    fn refill(&mut self) {
        (self.next, self.batch.filled, self.batch.bytes) = (0, 0, 0);
        self.elements.visit(self.position, self.end - self.position, &mut self.batch);
        self.position += self.batch.bytes;
    }

    #[inline]
    fn advance(&mut self) {
        let strip = &mut self.batch.strips[self.next];
        strip.address = strip.address.wrapping_offset(strip.stride);
        strip.count -= 1;
        self.next += usize::from(strip.count == 0);
    }
}

impl Iterator for Runs<'_> {
    type Item = (usize, usize);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Strip { address, mut len, .. } = self.peek()?;
        self.advance();
        while let Some(strip) = self.peek().filter(|strip| strip.address == address.wrapping_add(len)) {
            len += strip.len;
            self.advance();
        }
        Some((address.addr(), len))
    }
}
