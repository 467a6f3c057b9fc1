//! Where a datatype's bytes lie: a nest of loops and lists around runs of bytes.
//!
//! A layout knows nothing of element types or extents. Its memory grows with the constructors' arguments, never with
//! the number of elements. The constructors keep it normal:
//! - no part is empty, and a loop or list has at least two turns or parts;
//! - runs that touch are one run, and a loop that continues its inner loop is one loop;
//! - a list of equal parts is an `Indexed`, or a `Loop` if they are evenly spaced;
//! - a nest's first byte is at offset 0, so that equal nests at different places can be shared.
//!
//! Every size and offset fits an `isize`; the constructors return `None` where one would not.

use std::ops::Range;
use std::sync::Arc;

/// The bytes of one element, in the order in which they are packed.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// Where the first byte is.
    pub offset: isize,
    pub size: usize,
    /// `None` for one run of bytes.
    pub nest: Option<Arc<Nest>>,
}

#[derive(Debug)]
pub(super) struct Nest {
    pub shape: Shape,
    /// The lowest offset and one past the highest.
    span: Range<isize>,
    /// The offset of the last run, and of its end.
    last: Range<isize>,
    runs: usize,
    order: Order,
}

/// How the runs follow each other in memory. Worse is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Each starts at or after the end of the one before.
    Ascending,
    /// None starts before the one before, but some overlap.
    Overlapping,
    /// Some run starts before the one before it.
    Unordered,
}

#[derive(Debug)]
pub(super) enum Shape {
    Loop { count: usize, stride: isize, body: Layout },
    Indexed { offsets: Box<[isize]>, body: Layout },
    List(Box<[Part]>),
}

#[derive(Debug)]
pub(super) struct Part {
    /// How many packed bytes of the list come before this part.
    pub start: usize,
    pub layout: Layout,
}

impl Layout {
    pub const fn run(size: usize) -> Self {
        Self { offset: 0, size, nest: None }
    }

    /// The lowest offset and one past the highest.
    pub fn span(&self) -> Range<isize> {
        self.place(self.nest.as_ref().map(|nest| &nest.span))
    }

    fn last(&self) -> Range<isize> {
        self.place(self.nest.as_ref().map(|nest| &nest.last))
    }

    fn place(&self, range: Option<&Range<isize>>) -> Range<isize> {
        let range = range.cloned().unwrap_or(0..self.size as isize);
        self.offset + range.start..self.offset + range.end
    }

    /// How many runs there are, at most.
    pub fn runs(&self) -> usize {
        self.nest.as_ref().map_or(1, |nest| nest.runs)
    }

    pub fn order(&self) -> Order {
        self.nest.as_ref().map_or(Order::Ascending, |nest| nest.order)
    }

    /// The order of this layout's runs and the one after them, which is at `next`.
    pub fn order_before(&self, next: isize) -> Order {
        let last = self.last();
        self.order().max(match next {
            _ if next >= last.end => Order::Ascending,
            _ if next >= last.start => Order::Overlapping,
            _ => Order::Unordered,
        })
    }

    /// The same bytes, `by` further on.
    pub fn shifted(mut self, by: isize) -> Option<Self> {
        if self.size > 0 {
            let span = self.span();
            span.start.checked_add(by).and(span.end.checked_add(by))?;
            self.offset += by;
        }
        Some(self)
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(self, count: usize, stride: isize) -> Option<Self> {
        let size = isize::try_from(self.size.checked_mul(count)?).ok()? as usize;
        if size == 0 {
            return Some(Self::run(0));
        }
        if count == 1 {
            return Some(self);
        }
        match self.nest.as_ref().map(|nest| &nest.shape) {
            None if stride == self.size as isize => return Self::run(size).shifted(self.offset),
            Some(Shape::Loop { count: turns, stride: step, body }) if step.checked_mul(*turns as _) == Some(stride) => {
                return body.clone().repeated(count * turns, *step)?.shifted(self.offset);
            }
            _ => {}
        }
        let (offset, body) = (self.offset, self.at_zero());
        let end = body.clone().shifted(stride.checked_mul(count as isize - 1)?)?;
        let nest = Nest {
            span: hull(body.span(), end.span()),
            last: end.last(),
            runs: body.runs() * count,
            order: body.order_before(stride),
            shape: Shape::Loop { count, stride, body },
        };
        Self::nested(size, nest)?.shifted(offset)
    }

    /// The parts, one after the other.
    pub fn list(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let mut kept: Vec<Part> = Vec::new();
        let (mut size, mut origin) = (0_usize, None);
        for layout in parts {
            let layout = layout?;
            if layout.size == 0 {
                continue;
            }
            let origin = *origin.get_or_insert(layout.offset);
            let layout = layout.shifted(origin.checked_neg()?)?;
            let start = size;
            size = (size as isize).checked_add(layout.size as isize)? as usize;
            match kept.last_mut() {
                Some(Part { layout: last, .. })
                    if last.nest.is_none() && layout.nest.is_none() && last.span().end == layout.offset =>
                {
                    last.size += layout.size
                }
                _ => kept.push(Part { start, layout }),
            }
        }
        let Some(origin) = origin else { return Some(Self::run(0)) };
        Self::joined(kept, size)?.shifted(origin)
    }

    /// Joins parts of which the first is at offset 0.
    fn joined(parts: Vec<Part>, size: usize) -> Option<Self> {
        let body = parts[0].layout.clone();
        let uniform = parts.iter().all(|part| part.layout.same_bytes(&body));
        let stride = parts.get(1).map_or(0, |part| part.layout.offset);
        let steps = || parts.windows(2).map(|pair| (&pair[0].layout, pair[1].layout.offset));
        if uniform && steps().all(|(part, next)| part.offset.checked_add(stride) == Some(next)) {
            return body.repeated(parts.len(), stride);
        }
        let last = &parts[parts.len() - 1].layout;
        let nest = Nest {
            span: parts.iter().map(|part| part.layout.span()).fold(body.span(), hull),
            last: last.last(),
            runs: parts.iter().map(|part| part.layout.runs()).sum(),
            order: steps().map(|(part, next)| part.order_before(next)).fold(last.order(), Order::max),
            shape: match uniform {
                true => Shape::Indexed { offsets: parts.iter().map(|part| part.layout.offset).collect(), body },
                false => Shape::List(parts.into()),
            },
        };
        Self::nested(size, nest)
    }

    fn nested(size: usize, nest: Nest) -> Option<Self> {
        nest.span.end.checked_sub(nest.span.start)?;
        Some(Self { offset: 0, size, nest: Some(Arc::new(nest)) })
    }

    fn at_zero(self) -> Self {
        Self { offset: 0, ..self }
    }

    /// Whether the two differ in their offset at most.
    fn same_bytes(&self, other: &Self) -> bool {
        self.size == other.size && self.nest.as_ref().map(Arc::as_ptr) == other.nest.as_ref().map(Arc::as_ptr)
    }
}

fn hull(a: Range<isize>, b: Range<isize>) -> Range<isize> {
    a.start.min(b.start)..a.end.max(b.end)
}
