//! Seeded random datatypes, checked against the standard's definition: a list of typed displacements.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::base::error::Class;

#[derive(Clone, Default)]
pub(super) struct Model {
    entries: Vec<(Predefined, isize)>,
    /// Lower and upper bounds, from markers and from data.
    marked: Vec<(isize, isize)>,
    natural: Vec<(isize, isize)>,
}

impl Model {
    fn bounds(&self) -> (isize, isize) {
        let all = if self.marked.is_empty() { &self.natural } else { &self.marked };
        all.iter().copied().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0, 0))
    }

    fn extent(&self) -> isize {
        self.bounds().1 - self.bounds().0
    }

    fn append(&mut self, old: &Model, at: isize, count: usize) {
        for at in (0..count as isize).map(|index| at + index * old.extent()) {
            self.entries.extend(old.entries.iter().map(|entry| (entry.0, entry.1 + at)));
            let bounds = [(old.bounds().0 + at, old.bounds().1 + at)];
            self.marked.extend(bounds.iter().filter(|_| !old.marked.is_empty()));
            self.natural.extend(bounds.iter().filter(|_| !old.natural.is_empty()));
        }
    }

    /// The displacement of every byte of the packed stream.
    pub fn bytes(&self) -> Vec<isize> {
        self.entries.iter().flat_map(|&(basic, at)| at..at + basic.size() as isize).collect()
    }

    /// The elements of an array that `keep` accepts, given a dimension and an index in it.
    fn array(old: &Model, sizes: &[usize], order: ArrayOrder, keep: impl Fn(usize, usize) -> bool) -> Model {
        let mut dimensions: Vec<_> = (0..sizes.len()).collect();
        if order == ArrayOrder::C {
            dimensions.reverse();
        }
        let (mut model, total) = (Model::default(), sizes.iter().product::<usize>());
        for element in 0..total {
            let kept = |rest: usize, &at: &usize| keep(at, rest % sizes[at]).then_some(rest / sizes[at]);
            if dimensions.iter().try_fold(element, kept).is_some() {
                model.append(old, element as isize * old.extent(), 1);
            }
        }
        Model { marked: vec![(0, total as isize * old.extent())], ..model }
    }

    fn of(recipe: &Recipe) -> Model {
        let olds: Vec<_> = recipe.types().iter().map(|old| Model::of(old.recipe())).collect();
        let scale = |unit: &Unit| if *unit == Unit::Bytes { 1 } else { olds[0].extent() };
        let mut model = Model::default();
        match recipe {
            Recipe::Named(Predefined::ShortInt) => {
                model.entries = vec![(Predefined::Short, 0), (Predefined::Int, 4)];
                model.natural = vec![(0, 8)];
            }
            Recipe::Named(basic) => (model.entries, model.natural) = (vec![(*basic, 0)], vec![(0, basic.size() as _)]),
            Recipe::Dup(_) | Recipe::Fortran(..) | Recipe::Received(_) => model.append(&olds[0], 0, 1),
            Recipe::Contiguous { count, .. } => model.append(&olds[0], 0, *count),
            Recipe::Vector { count, blocklength, stride, unit, .. } => {
                (0..*count as isize).for_each(|at| model.append(&olds[0], at * stride * scale(unit), *blocklength))
            }
            Recipe::Indexed { blocklengths, displacements, unit, .. } => std::iter::zip(displacements, blocklengths)
                .for_each(|(at, &n)| model.append(&olds[0], at * scale(unit), n)),
            Recipe::IndexedBlock { blocklength, displacements, unit, .. } => {
                displacements.iter().for_each(|at| model.append(&olds[0], at * scale(unit), *blocklength))
            }
            Recipe::Struct { blocklengths, displacements, .. } => {
                (0..olds.len()).for_each(|at| model.append(&olds[at], displacements[at], blocklengths[at]));
                if let Some(alignment) = model.entries.iter().map(|entry| entry.0.alignment()).max() {
                    let (lb, extent) = (model.bounds().0, model.extent().max(0) as usize);
                    model.natural.push((lb, lb + extent.next_multiple_of(alignment) as isize));
                }
            }
            Recipe::Subarray { dimensions, order, .. } => {
                let sizes: Vec<_> = dimensions.iter().map(|slab| slab.size).collect();
                let keep = |at: usize, index: usize| index.wrapping_sub(dimensions[at].start) < dimensions[at].subsize;
                model = Model::array(&olds[0], &sizes, *order, keep);
            }
            Recipe::Darray { rank, dimensions, order, .. } => {
                let sizes: Vec<_> = dimensions.iter().map(|dimension| dimension.gsize).collect();
                model = Model::array(&olds[0], &sizes, *order, |at, index| {
                    let Distributed { gsize, distribution, darg, psize } = dimensions[at];
                    let default = if distribution == Distribution::Cyclic { 1 } else { gsize.div_ceil(psize) };
                    let later: usize = dimensions[at + 1..].iter().map(|dimension| dimension.psize).product();
                    index / darg.map_or(default, |darg| darg as usize) % psize == rank / later % psize
                });
            }
            Recipe::Resized { lb, extent, .. } => model = Model { marked: vec![(*lb, lb + extent)], ..olds[0].clone() },
        }
        model
    }
}

pub(super) struct Dice(TestRng);

impl Dice {
    fn new() -> Self {
        Self(TestRng::deterministic_rng(RngAlgorithm::ChaCha))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Often a multiple of four, so that runs touch.
    fn distance(&mut self) -> isize {
        (self.below(12) as isize - 3) * self.pick(&[1, 1, 4, 8])
    }

    fn several<T>(&mut self, count: usize, mut roll: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..count).map(|_| roll(self)).collect()
    }

    fn datatype(&mut self, depth: usize) -> Ref<Datatype> {
        use Predefined::*;
        if depth == 0 {
            return Datatype::predefined(self.pick(&[Char, Short, Int, Int, Double, Complex16, ShortInt])).clone();
        }
        let length = |dice: &mut Self| dice.pick(&[0, 1, 1, 1, 2, 2, 3, 5]);
        let (old, count, blocklength) = (self.datatype(depth - 1), length(self), length(self));
        let (blocklengths, displacements) = (self.several(count, length), self.several(count, Self::distance));
        let (unit, order) =
            (self.pick(&[Unit::Bytes, Unit::Extents]), self.pick(&[ArrayOrder::C, ArrayOrder::Fortran]));
        let ndims = 1 + self.below(3);
        let recipe = match self.below(9) {
            0 => Recipe::Dup(old),
            1 => Recipe::Contiguous { count, old },
            2 => Recipe::Vector { count, blocklength, stride: self.distance(), unit, old },
            3 => Recipe::Indexed { blocklengths, displacements, unit, old },
            4 => Recipe::IndexedBlock { blocklength, displacements, unit, old },
            5 => {
                let member = |dice: &mut Self| if dice.below(2) == 0 { old.clone() } else { dice.datatype(depth / 2) };
                Recipe::Struct { blocklengths, displacements, types: self.several(count, member) }
            }
            6 => {
                let slab = |dice: &mut Self| {
                    let (start, subsize) = (dice.below(2), dice.pick(&[0, 1, 1, 1, 2, 2, 2, 2]));
                    Slab { size: start + subsize + dice.below(2), subsize, start }
                };
                Recipe::Subarray { dimensions: self.several(ndims, slab), order, old }
            }
            7 => {
                let dimensions = self.several(ndims.min(2), Self::distributed);
                let size = dimensions.iter().map(|dimension| dimension.psize).product();
                Recipe::Darray { size, rank: self.below(size), dimensions, order, old }
            }
            _ => Recipe::Resized { lb: self.distance(), extent: self.distance(), old },
        };
        Datatype::create(recipe, false).unwrap()
    }

    fn distributed(&mut self) -> Distributed {
        let (gsize, psize) = (1 + self.below(8), 1 + self.below(3));
        let (distribution, darg, psize) = self.pick(&[
            (Distribution::None, None, 1),
            (Distribution::Block, None, psize),
            (Distribution::Block, Some(gsize.div_ceil(psize) as i32 + 1), psize),
            (Distribution::Cyclic, None, psize),
            (Distribution::Cyclic, Some(2), psize),
            (Distribution::Cyclic, Some(3), psize),
        ]);
        Distributed { gsize, distribution, darg, psize }
    }
}

/// Runs a check on random types, each with a count and the model of so many elements.
pub(super) fn for_random_types(check: impl Fn(&mut Dice, &Ref<Datatype>, usize, &Model)) {
    let mut dice = Dice::new();
    for case in 0..3000 {
        let (datatype, count) = (dice.datatype(case % 4), 1 + dice.below(9));
        let mut model = Model::default();
        model.append(&Model::of(datatype.recipe()), 0, count);
        check(&mut dice, &datatype, count, &model);
    }
}

#[test]
fn bounds_and_order_match_the_model() {
    for_random_types(|_, datatype, count, all| {
        let one = Model::of(datatype.recipe());
        let span = |bytes: Vec<isize>| *bytes.iter().min().unwrap_or(&0)..bytes.iter().max().map_or(0, |last| last + 1);
        let ascending = |model: &Model| model.bytes().is_sorted_by(|a, b| a < b);
        assert_eq!(
            (datatype.size(), datatype.lb(), datatype.extent()),
            (one.bytes().len(), one.bounds().0, one.extent())
        );
        assert_eq!(datatype.true_lb()..datatype.true_lb() + datatype.true_extent(), span(one.bytes()));
        assert_eq!(datatype.span(count), Some(span(all.bytes())));
        assert_eq!(datatype.order() == Order::Ascending, ascending(&one));
        assert!(count == 1 || datatype.size() == 0 || (datatype.tiled_order() == Order::Ascending) == ascending(all));
    });
}

#[test]
fn any_range_packs_unpacks_and_lists_the_bytes_of_the_model() {
    for_random_types(|dice, datatype, count, model| {
        let (places, span) = (model.bytes(), datatype.span(count).unwrap());
        let offset = dice.below(places.len() + 1) * dice.below(2);
        let len = if dice.below(2) == 0 { places.len() - offset } else { dice.below(places.len() - offset + 1) };
        let indices: Vec<_> = places[offset..offset + len].iter().map(|place| (place - span.start) as usize).collect();
        let mut memory: Vec<_> = (0..span.len()).map(|at| (at % 251) as u8).collect();
        let (mut expected, start) = (memory.clone(), memory.as_mut_ptr());
        // SAFETY: the memory covers the span.
        let buffer = unsafe { Buffer::new(start.wrapping_offset(-span.start), count, datatype) };

        let runs: Vec<_> =
            buffer.footprint().runs(offset..offset + len).map(|(at, len)| (at - start.addr(), len)).collect();
        assert_eq!(runs.iter().flat_map(|&(at, len)| at..at + len).collect::<Vec<_>>(), indices);
        assert!(runs.windows(2).all(|pair| pair[0].0 + pair[0].1 != pair[1].0));
        assert!(runs.len() <= count * datatype.runs());

        let mut packed = vec![255; len + 1];
        // SAFETY: the range is within the stream.
        unsafe { buffer.pack(offset, packed.as_mut_ptr(), len) };
        assert_eq!(packed, indices.iter().map(|&at| expected[at]).chain([255]).collect::<Vec<_>>());

        let fresh: Vec<_> = (0..len).map(|at| !at as u8).collect();
        std::iter::zip(&indices, &fresh).for_each(|(&at, &byte)| expected[at] = byte);
        // SAFETY: as above.
        unsafe { buffer.unpack(offset, fresh.as_ptr(), len) };
        assert_eq!(memory, expected);
    });
}

#[test]
fn basic_elements_are_counted_as_in_the_model() {
    for_random_types(|dice, datatype, _, model| {
        let elements = dice.below(model.entries.len() + 1);
        let bytes = model.entries[..elements].iter().map(|entry| entry.0.size()).sum();
        assert_eq!((datatype.elements_in(bytes), datatype.bytes_of_elements(elements)), (Some(elements), Some(bytes)));
        if model.entries.get(elements).is_some_and(|next| next.0.size() > 1) {
            assert_eq!(datatype.elements_in(bytes + 1), None);
        }
    });
}

#[test]
fn external32_reverses_each_number_and_comes_back() {
    for_random_types(|_, datatype, count, model| {
        let span = datatype.span(count).unwrap();
        let (mut memory, mut copy) =
            ((0..span.len()).map(|at| (at % 251) as u8).collect::<Vec<_>>(), vec![0; span.len()]);
        // SAFETY: each covers the span.
        let [from, to] = [&mut memory, &mut copy]
            .map(|bytes| unsafe { Buffer::new(bytes.as_mut_ptr().wrapping_offset(-span.start), count, datatype) });
        let mut external = vec![0; from.external_bytes()];
        // SAFETY: the lengths are right.
        unsafe {
            from.pack_external(external.as_mut_ptr()).unwrap();
            assert_eq!(to.unpack_external(external.as_ptr(), external.len()).unwrap(), to.bytes());
        }
        let numbers = model
            .entries
            .iter()
            .flat_map(|&(basic, at)| memory[(at - span.start) as usize..][..basic.size()].chunks(basic.alignment()));
        assert_eq!(external, numbers.flat_map(|number| number.iter().rev().copied()).collect::<Vec<_>>());
        assert!(model.bytes().iter().map(|at| (at - span.start) as usize).all(|at| copy[at] == memory[at]));
    });
}

fn offsets(datatype: &Ref<Datatype>, count: usize) -> Vec<(usize, usize)> {
    let footprint = Footprint { origin: 0, count, datatype };
    footprint.runs(0..footprint.bytes()).collect()
}

#[test]
fn a_serialized_type_comes_back_and_a_damaged_one_does_no_harm() {
    for_random_types(|dice, datatype, count, _| {
        let mut bytes = Vec::new();
        datatype.serialize(&mut bytes);
        let received = Datatype::deserialize(&bytes).unwrap();
        assert_eq!((offsets(&received, count), received.span(count)), (offsets(datatype, count), datatype.span(count)));
        assert_eq!(received.element(), datatype.element().or(Some(Predefined::Byte)));

        assert!(Datatype::deserialize(&bytes[..dice.below(bytes.len())]).is_err());
        let at = 8 * dice.below(bytes.len() / 8);
        bytes[at..at + 8].copy_from_slice(&dice.pick(&[0, 1, 2, 3, 4, -1, 1 << 62, i64::MAX, i64::MIN]).to_le_bytes());
        if let Ok(damaged) = Datatype::deserialize(&bytes) {
            let span = damaged.span(1).unwrap();
            let runs = Footprint { origin: 0, count: 1, datatype: &damaged }.runs(0..damaged.size().min(1000));
            assert!(
                runs.map(|(at, len)| (at as isize, len as isize))
                    .all(|(at, len)| span.start <= at && at + len <= span.end)
            );
        }
    });
}

fn vector(count: usize, stride: isize) -> Result<Ref<Datatype>> {
    let old = Datatype::predefined(Predefined::Double).clone();
    Datatype::create(Recipe::Vector { count, blocklength: 1, stride, unit: Unit::Extents, old }, true)
}

#[test]
fn a_huge_vector_is_small_and_seeks_at_once() {
    let huge = vector(1 << 40, 2).unwrap();
    let mut bytes = Vec::new();
    huge.serialize(&mut bytes);
    assert!(bytes.len() < 100);
    let runs = Footprint { origin: 0, count: 1, datatype: &huge }.runs(huge.size() - 11..huge.size());
    assert_eq!(runs.collect::<Vec<_>>(), [((1 << 44) - 27, 3), ((1 << 44) - 16, 8)]);
}

#[test]
fn scattered_buffers_copy_into_each_other() {
    let (every_second, every_third) = (vector(3000, 2).unwrap(), vector(2500, 3).unwrap());
    let (mut from, mut to) = ((0..6000).collect::<Vec<u64>>(), vec![0_u64; 7500]);
    // SAFETY: each array covers its vector.
    unsafe {
        Buffer::new(to.as_mut_ptr().cast(), 1, &every_third).copy_from(Buffer::new(
            from.as_mut_ptr().cast(),
            1,
            &every_second,
        ))
    };
    assert_eq!(to, (0..7500).map(|at| if at % 3 == 0 { at / 3 * 2 } else { 0 }).collect::<Vec<_>>());
}

#[test]
fn overflow_is_refused() {
    for (count, stride) in [(1 << 60, 1), (1 << 60, 0), (3, 1 << 59), (2, isize::MIN)] {
        assert_eq!(vector(count, stride).err().unwrap().class(), Class::Arg);
    }
    assert_eq!(vector(1 << 40, 0).unwrap().bytes(1 << 20).unwrap_err().class(), Class::Count);
}

#[test]
fn the_deepest_type_works_and_a_deeper_one_is_refused() {
    let byte = Datatype::predefined(Predefined::Byte);
    let deeper = |inner| {
        let types = vec![byte.clone(), inner];
        Datatype::create(Recipe::Struct { blocklengths: vec![1, 1], displacements: vec![0, 2], types }, false)
    };
    let deepest = (0..MAX_DEPTH).fold(byte.clone(), |inner, _| deeper(inner).unwrap());
    let mut bytes = Vec::new();
    deepest.serialize(&mut bytes);
    assert_eq!(offsets(&Datatype::deserialize(&bytes).unwrap(), 1).len(), MAX_DEPTH + 1);
    assert_eq!(deepest.elements_in(MAX_DEPTH), Some(MAX_DEPTH));
    assert_eq!(deeper(deepest).err().unwrap().class(), Class::Type);
}
