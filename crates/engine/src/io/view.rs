//! A file view (MPI 4.1 §14.3): which bytes of the file a process sees, as one stream.
//!
//! A *position* counts bytes of that stream, and an *offset* bytes of the file. The filetype, as it lies in the file, is
//! traversed as a footprint whose origin is the displacement.

use std::ops::Range;

use super::representation::Representation;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::{Datatype, Footprint, Order, Predefined};
use crate::error;

pub(super) struct View {
    pub displacement: usize,
    /// What the user gave.
    pub etype: Ref<Datatype>,
    pub filetype: Ref<Datatype>,
    pub datarep: String,
    pub representation: Representation,
    /// The size of the etype in the file, which is not zero.
    pub unit: usize,
    /// The filetype in the file.
    tile: Ref<Datatype>,
}

impl Default for View {
    fn default() -> Self {
        let byte = Datatype::predefined(Predefined::Byte);
        Self::new(byte, byte, "native", true).expect("a stream of bytes is a view")
    }
}

/// The class is the one that programs know from MPICH.
fn check_displacements(name: &str, datatype: &Datatype, writable: bool) -> Result {
    match datatype.order() {
        _ if datatype.true_lb() < 0 => Err(error!(Io, "{name} has a negative displacement, {}", datatype.true_lb())),
        Order::Unordered => Err(error!(Io, "{name} has displacements that decrease")),
        Order::Overlapping if writable => Err(error!(Io, "{name} overlaps itself, but the file is open for writing")),
        _ => Ok(()),
    }
}

impl View {
    /// A view with a displacement of zero.
    pub fn new(etype: &Ref<Datatype>, filetype: &Ref<Datatype>, datarep: &str, writable: bool) -> Result<Self> {
        let representation = Representation::find(datarep)?;
        let (element, tile) = (representation.in_file(etype)?, representation.in_file(filetype)?);
        check_displacements("etype", &element, writable)?;
        check_displacements("filetype", &tile, writable)?;
        let unit = element.size();
        if unit == 0 {
            return Err(error!(Type, "etype is {}, which holds no data", **etype));
        }
        if !tile.size().is_multiple_of(unit) {
            return Err(error!(Type, "filetype has {} bytes, which is no multiple of etype's {unit}", tile.size()));
        }
        let (etype, filetype) = (etype.clone(), filetype.clone());
        Ok(Self { displacement: 0, etype, filetype, datarep: datarep.into(), representation, unit, tile })
    }

    /// Whether the view has no bytes, as for a process that takes no part of an array.
    pub fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// Whether each byte of the stream lies after the one before, as far as position `end`.
    pub fn is_ascending(&self, end: usize) -> bool {
        (if end <= self.tile.size() { self.tile.order() } else { self.tile.tiled_order() }) == Order::Ascending
    }

    /// The position of an offset in etypes, such as users give.
    pub fn position_of(&self, etypes: i64) -> Result<usize> {
        match etypes.checked_mul(self.unit as i64) {
            Some(position @ 0..) => Ok(position as usize),
            _ if etypes < 0 => Err(error!(Arg, "offset is {etypes}, but must not be negative")),
            _ => Err(error!(Arg, "offset is {etypes}, which is beyond the largest file")),
        }
    }

    /// The offsets between which the tiles lie that the stream covers up to `end`, unless they are in no file. Every
    /// other function needs positions that have passed this.
    pub fn reach(&self, end: usize) -> Result<Range<usize>> {
        let span = self.tile.span(end.div_ceil(self.tile.size().max(1))).filter(|_| isize::try_from(end).is_ok());
        let place = |at: isize| usize::try_from(at.checked_add(self.displacement as isize)?).ok();
        let reach = span.and_then(|span| Some(place(span.start)?..place(span.end)?));
        reach.ok_or_else(|| error!(Arg, "byte {end} of the view would lie outside the largest file"))
    }

    /// The stream, if the first byte of the file is at `origin`.
    pub fn at(&self, origin: usize) -> Footprint<'_> {
        let count = (isize::MAX as usize / self.tile.size().max(1) + 1).min(isize::MAX as usize);
        Footprint { origin: origin.wrapping_add(self.displacement), count, datatype: &self.tile }
    }

    /// The ranges of offsets that hold these positions.
    pub fn runs(&self, positions: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.at(0).runs(positions).map(|(offset, len)| offset..offset + len)
    }

    /// The offset of one position. The view must not be empty.
    pub fn offset(&self, position: usize) -> usize {
        self.runs(position..position + 1).next().expect("a byte is somewhere").start
    }

    /// The offset of any position. An empty view stays at its displacement.
    pub fn checked_offset(&self, position: usize) -> Result<usize> {
        if self.is_empty() { Ok(self.displacement) } else { self.reach(position + 1).map(|_| self.offset(position)) }
    }

    /// The offsets between which these positions lie.
    pub fn span(&self, positions: Range<usize>) -> Range<usize> {
        match positions.is_empty() {
            true => 0..0,
            false if self.is_ascending(positions.end) => {
                self.offset(positions.start)..self.offset(positions.end - 1) + 1
            }
            false => self.reach(positions.end).expect("the positions were checked"),
        }
    }

    /// The first of these ascending positions that lies at `offset` or after it, or else their end.
    pub fn position_from(&self, offset: usize, positions: Range<usize>) -> usize {
        let Range { start: mut low, end: mut high } = positions;
        if low == high || self.offset(high - 1) < offset {
            return high;
        }
        while low < high {
            let middle = low.midpoint(high);
            if self.offset(middle) < offset { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The position of the first etype that starts at or after the end of a file of `size` bytes.
    pub fn end_of_file(&self, size: usize) -> Result<usize> {
        if self.is_empty() || self.tile.extent() <= 0 {
            return Ok(0);
        }
        let tiles = size.saturating_sub(self.displacement).div_ceil(self.tile.extent() as usize);
        let end = tiles.saturating_mul(self.tile.size());
        self.reach(end)?;
        Ok(self.position_from(size, 0..end).next_multiple_of(self.unit))
    }

    /// About how many runs these positions are.
    pub fn runs_in(&self, positions: Range<usize>) -> usize {
        match self.at(0).is_contiguous() {
            true => positions.len().min(1),
            false => positions.len().div_ceil(self.tile.size() / self.tile.runs()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::{Recipe, Unit};

    /// Longs 0, 1, 3, 8, 9 and 11 of every twelve, from byte 100 on.
    fn view(datarep: &str) -> View {
        let long = Datatype::predefined(Predefined::Long);
        let (blocklengths, displacements) = (vec![2, 1], vec![0, 3]);
        let indexed = Recipe::Indexed { blocklengths, displacements, unit: Unit::Extents, old: long.clone() };
        let old = Datatype::create(indexed, false).unwrap();
        let filetype =
            Datatype::create(Recipe::Vector { count: 2, blocklength: 1, stride: 2, unit: Unit::Extents, old }, false);
        View { displacement: 100, ..View::new(long, &filetype.unwrap(), datarep, true).unwrap() }
    }

    #[test]
    fn positions_and_offsets_are_each_others_inverse() {
        let view = view("native");
        let offsets: Vec<_> = view.runs(0..200).flatten().collect();
        assert_eq!(view.span(8..17), 108..125);
        for offset in 0..offsets[199] {
            let position = offsets.partition_point(|&each| each < offset);
            assert_eq!(view.position_from(offset, 0..200), position);
            assert_eq!(view.end_of_file(offset).unwrap(), position.next_multiple_of(8));
        }
    }

    #[test]
    fn external32_scales_a_portable_filetype() {
        assert_eq!(view("external32").runs(0..28).collect::<Vec<_>>(), [100..108, 112..116, 132..140, 144..152]);
    }

    #[test]
    fn no_position_lies_outside_the_largest_file() {
        let view = view("native");
        assert!(view.position_of(i64::MAX / 4).is_err() && view.reach(1 << 62).is_err() && view.reach(1 << 61).is_ok());
    }
}
