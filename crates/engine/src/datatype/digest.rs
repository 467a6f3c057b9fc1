//! A type signature in 16 bytes, which another process can compare with its own.
//!
//! The hash is a polynomial in the basic elements. It does not depend on how constructors grouped them, and a count
//! costs only its logarithm.

use bytemuck::{Pod, Zeroable};

use super::{Datatype, Form, Predefined};

const PRIME: u128 = (1 << 61) - 1;
const BASE: u128 = 0x0123_4567_89ab_cdef;

/// Stands for the signature of a packed stream.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Digest {
    hash: u64,
    /// For messages: the basic types, in order of first appearance.
    types: [u8; 6],
    /// One more than `types` holds if there are more.
    type_count: u8,
    /// Whether it has `MPI_BYTE` or `MPI_PACKED`.
    is_untyped: u8,
}

/// The hash of a stretch of elements, and the base raised to their number.
#[derive(Clone, Copy)]
struct Stretch(u128, u128);

impl Stretch {
    const EMPTY: Self = Self(0, 1);
    /// A byte of an element that is cut short.
    const FRAGMENT: Self = Self(1, BASE);

    /// Types that hold the same kind of number in the same size, as `MPI_INT` and `MPI_INT32_T` do, are alike.
    fn of(basic: Predefined) -> Self {
        let kind = match basic.form() {
            Form::Integer(scalar) => 0x100 + scalar as u128,
            Form::Real(scalar) => 0x200 + scalar as u128,
            Form::Complex(scalar) => 0x300 + scalar as u128,
            Form::Logical(scalar) => 0x400 + scalar as u128,
            Form::Opaque(_) | Form::Byte | Form::Pair(..) | Form::Marker => 0x500,
        };
        Self(kind, BASE)
    }

    fn then(self, next: Self) -> Self {
        let fold = |number: u128| (number & PRIME) + (number >> 61);
        let reduce = |number| u128::from(fold(fold(number)) as u64 % PRIME as u64);
        Self(reduce(self.0 * next.1 + next.0), reduce(self.1 * next.1))
    }

    fn repeated(self, count: usize) -> Self {
        (0..usize::BITS - count.leading_zeros()).rev().fold(Self::EMPTY, |half, bit| {
            if count >> bit & 1 == 1 { half.then(half).then(self) } else { half.then(half) }
        })
    }
}

impl Digest {
    /// That of the first `bytes` of a stream of `datatype`.
    pub fn of(datatype: &Datatype, bytes: usize) -> Self {
        let mut digest = Self::zeroed();
        digest.hash = digest.read(datatype, bytes).0 as u64;
        digest
    }

    /// Whether streams of equal length may be sent and received as these two. Bytes and packed data go with anything.
    pub fn matches(&self, other: &Self) -> bool {
        self.hash == other.hash || self.is_untyped != 0 || other.is_untyped != 0
    }

    /// Words the stream, which has so many bytes, as in `3 of MPI_INT`.
    pub fn describe(&self, bytes: usize) -> String {
        let types = self.types.iter().take(self.type_count.into()).map(|&index| Predefined::ALL[usize::from(index)]);
        match types.collect::<Vec<_>>()[..] {
            [] => "no data".into(),
            [only] if bytes.is_multiple_of(only.size()) => format!("{} of {}", bytes / only.size(), only.name()),
            ref several => {
                let more = (usize::from(self.type_count) > several.len()).then_some("others");
                let names: Vec<_> = several.iter().map(|basic| basic.name()).chain(more).collect();
                format!("{bytes} bytes of {} (signature {:04x})", names.join(", "), self.hash as u16)
            }
        }
    }

    fn read(&mut self, datatype: &Datatype, bytes: usize) -> Stretch {
        if bytes == 0 {
            return Stretch::EMPTY;
        }
        if let Some(basic) = datatype.basic() {
            self.note(basic);
            let whole = Stretch::of(basic).repeated(bytes / basic.size());
            return whole.then(Stretch::FRAGMENT.repeated(bytes % basic.size()));
        }
        let mut members = |mut left: usize| {
            datatype.members().fold(Stretch::EMPTY, |before, (count, member)| {
                let taken = left.min(count * member.size());
                left -= taken;
                before.then(self.read(member, taken))
            })
        };
        let (count, rest) = (bytes / datatype.size(), bytes % datatype.size());
        members(count.min(1) * datatype.size()).repeated(count).then(members(rest))
    }

    fn note(&mut self, basic: Predefined) {
        self.is_untyped |= u8::from(matches!(basic, Predefined::Byte | Predefined::Packed));
        let known = self.types.len().min(self.type_count.into());
        if !self.types[..known].contains(&(basic as u8)) {
            self.types.iter_mut().skip(known).take(1).for_each(|place| *place = basic as u8);
            self.type_count = known as u8 + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::handle::Ref;
    use crate::datatype::Recipe;

    const BASICS: [Predefined; 3] = [Predefined::Int, Predefined::Float, Predefined::Unsigned];

    fn structure(members: Vec<(usize, Ref<Datatype>)>) -> Ref<Datatype> {
        let (blocklengths, types): (Vec<_>, Vec<_>) = members.into_iter().unzip();
        let displacements = vec![0; types.len()];
        Datatype::create(Recipe::Struct { blocklengths, displacements, types }, false).unwrap()
    }

    fn flat(elements: &[usize]) -> Ref<Datatype> {
        structure(elements.iter().map(|&index| (1, Datatype::predefined(BASICS[index]).clone())).collect())
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        /// The model is the list of basic elements.
        #[test]
        fn digests_match_exactly_when_the_elements_do(
            members in prop::collection::vec((1..5usize, prop::collection::vec(0..3usize, 1..4)), 1..4),
            len in 1..100usize,
            changed: prop::sample::Index,
        ) {
            let nested = structure(members.iter().map(|(count, elements)| (*count, flat(elements))).collect());
            let once = members.iter().flat_map(|(count, elements)| elements.repeat(*count));
            let mut model: Vec<_> = once.cycle().take(len).collect();
            prop_assert!(Digest::of(&nested, 4 * len).matches(&Digest::of(&flat(&model), 4 * len)));
            *changed.get_mut(&mut model) = (changed.get(&model) + 1) % 3;
            prop_assert!(!Digest::of(&nested, 4 * len).matches(&Digest::of(&flat(&model), 4 * len)));
        }
    }
}
