//! The algebra of type maps (MPI 4.1 §5.1): a layout together with the bounds that give it an extent.
//!
//! A bound set by a marker (`MPI_Type_create_resized`, `MPI_LB`, `MPI_UB`) outranks all others in every type made from
//! it. Each function returns `None` if a size, a bound or the extent would not fit an `isize`.

use std::cmp::Ordering;

use super::layout::Layout;
use super::{Form, Predefined};

/// What sets a bound. The greater outranks the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// There is only a marker for the other bound. As in MPICH, this one is then 0.
    Nothing,
    Data,
    Marker,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bound {
    pub at: isize,
    source: Source,
}

impl Bound {
    fn shifted(self, by: isize) -> Option<Self> {
        if self.source == Source::Nothing { Some(self) } else { Some(Self { at: self.at.checked_add(by)?, ..self }) }
    }

    fn outermost(self, other: Self, pick: fn(isize, isize) -> isize) -> Self {
        match self.source.cmp(&other.source) {
            Ordering::Greater => self,
            Ordering::Less => other,
            Ordering::Equal => Self { at: pick(self.at, other.at), ..self },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub lower: Bound,
    pub upper: Bound,
}

impl Bounds {
    fn new(lower: Bound, upper: Bound) -> Option<Self> {
        upper.at.checked_sub(lower.at).map(|_| Self { lower, upper })
    }

    fn shifted(self, by: isize) -> Option<Self> {
        Self::new(self.lower.shifted(by)?, self.upper.shifted(by)?)
    }

    fn union(self, other: Self) -> Option<Self> {
        Self::new(self.lower.outermost(other.lower, isize::min), self.upper.outermost(other.upper, isize::max))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Typemap {
    pub layout: Layout,
    /// `None` if there is neither data nor a marker.
    pub bounds: Option<Bounds>,
}

impl Typemap {
    const EMPTY: Self = Self { layout: Layout::run(0), bounds: None };

    /// `size` bytes from offset 0 on.
    pub fn run(size: usize) -> Self {
        let bound = |at| Bound { at, source: Source::Data };
        Self { layout: Layout::run(size), bounds: Some(Bounds { lower: bound(0), upper: bound(size as isize) }) }
    }

    pub fn predefined(predefined: Predefined) -> Self {
        let bound = |marked| Bound { at: 0, source: if marked { Source::Marker } else { Source::Nothing } };
        match predefined.form() {
            Form::Marker => {
                let (lower, upper) = (bound(predefined == Predefined::Lb), bound(predefined == Predefined::Ub));
                Self { bounds: Some(Bounds { lower, upper }), ..Self::EMPTY }
            }
            Form::Pair(value, index) => {
                let index = Self::run(index.size()).shifted(value.size().next_multiple_of(index.size()) as isize);
                let pair = Self::list([Some(Self::run(value.size())), index]);
                pair.and_then(|pair| pair.padded(predefined.alignment())).expect("a pair is small")
            }
            _ => Self::run(predefined.size()),
        }
    }

    pub fn extent(&self) -> isize {
        self.bounds.map_or(0, |bounds| bounds.upper.at - bounds.lower.at)
    }

    pub fn shifted(self, by: isize) -> Option<Self> {
        let Some(bounds) = self.bounds else { return Some(self) };
        Some(Self { layout: self.layout.shifted(by)?, bounds: Some(bounds.shifted(by)?) })
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(self, count: usize, stride: isize) -> Option<Self> {
        let Some(bounds) = self.bounds.filter(|_| count > 0) else { return Some(Self::EMPTY) };
        let last = bounds.shifted(stride.checked_mul(isize::try_from(count - 1).ok()?)?)?;
        Some(Self { layout: self.layout.repeated(count, stride)?, bounds: Some(bounds.union(last)?) })
    }

    /// `count` copies, an extent apart.
    pub fn contiguous(self, count: usize) -> Option<Self> {
        let extent = self.extent();
        self.repeated(count, extent)
    }

    /// The parts, one after the other.
    pub fn list(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let mut bounds: Option<Bounds> = None;
        let layout = Layout::list(parts.into_iter().map(|part| {
            let part = part?;
            if let Some(more) = part.bounds {
                bounds = Some(bounds.unwrap_or(more).union(more)?);
            }
            Some(part.layout)
        }))?;
        Some(Self { layout, bounds })
    }

    pub fn resized(self, lb: isize, extent: isize) -> Option<Self> {
        let bound = |at| Bound { at, source: Source::Marker };
        Some(Self { bounds: Some(Bounds::new(bound(lb), bound(lb.checked_add(extent)?))?), ..self })
    }

    /// Rounds the extent up as C does for a struct, unless a marker sets the upper bound.
    pub fn padded(self, alignment: usize) -> Option<Self> {
        let Some(Bounds { lower, upper }) = self.bounds.filter(|bounds| bounds.upper.source == Source::Data) else {
            return Some(self);
        };
        let padding = self.extent().wrapping_neg().rem_euclid(alignment as isize);
        Some(Self { bounds: Some(Bounds::new(lower, upper.shifted(padding)?)?), ..self })
    }
}
