//! Type signatures (MPI 4.1 §5.1.11): the basic elements of a packed stream, and counting them.
//!
//! A pair type is two basic elements. The signature is read from the recipes, so it is never stored.

use std::ops::ControlFlow::{self, Continue};

use super::{Datatype, Form, Predefined, Recipe};

/// Visits `count` elements of a basic type, and may end the traversal.
type BasicVisitor<'a> = dyn FnMut(Predefined, usize) -> ControlFlow<()> + 'a;

impl Datatype {
    /// The types that one element consists of, with their counts. A basic type has none.
    pub(super) fn members(&self) -> impl Iterator<Item = (usize, &Datatype)> {
        let pair = match self.named().map(Predefined::form) {
            Some(Form::Pair(value, index)) => Some([value, index].map(|half| (1, &**Self::predefined(half)))),
            _ => None,
        };
        pair.into_iter().flatten().chain(self.recipe.members(self.size()))
    }

    /// The basic type of all the data, if there is one.
    pub(super) fn basic(&self) -> Option<Predefined> {
        self.element.filter(|element| !matches!(element.form(), Form::Pair(..) | Form::Marker))
    }

    /// `MPI_Get_count`: how many elements `bytes` are, if that is a whole number.
    #[inline]
    pub fn count_in(&self, bytes: usize) -> Option<usize> {
        bytes.is_multiple_of(self.size()).then(|| bytes.checked_div(self.size()).unwrap_or(0))
    }

    /// `MPI_Get_elements`: how many basic elements `bytes` are, unless they end inside one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, Self::size, |datatype| datatype.signature.elements)
    }

    /// `MPI_Status_set_elements`: the bytes of so many basic elements, unless the type has none or they overflow.
    pub fn bytes_of_elements(&self, elements: usize) -> Option<usize> {
        self.convert(elements, |datatype| datatype.signature.elements, Self::size)
    }

    /// Measures the start of a packed stream by `to`, given its `amount` by `from`.
    fn convert(&self, amount: usize, from: fn(&Self) -> usize, to: fn(&Self) -> usize) -> Option<usize> {
        if amount == 0 {
            return Some(0);
        }
        let mut total = amount.checked_div(from(self))?.checked_mul(to(self))?;
        let mut rest = amount % from(self);
        for (count, member) in self.members() {
            if rest < count * from(member) {
                return total.checked_add(member.convert(rest, from, to)?);
            }
            (total, rest) = (total.checked_add(count * to(member))?, rest - count * from(member));
        }
        (rest == 0).then_some(total)
    }

    /// Visits the signature of `count` elements in order.
    pub fn visit_signature(&self, count: usize, visit: &mut BasicVisitor) -> ControlFlow<()> {
        match self.basic() {
            _ if self.size() == 0 => Continue(()),
            Some(basic) => visit(basic, count * (self.size() / basic.size())),
            None => (0..count)
                .try_for_each(|_| self.members().try_for_each(|(count, member)| member.visit_signature(count, visit))),
        }
    }
}

/// Sums over the signature of one element.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub elements: usize,
    pub external_size: usize,
}

impl Totals {
    /// Neither sum exceeds the size, so neither overflows.
    pub fn new(recipe: &Recipe, size: usize) -> Self {
        if let Recipe::Named(predefined) = recipe {
            let elements = if matches!(predefined.form(), Form::Pair(..)) { 2 } else { size.min(1) };
            return Self { elements, external_size: predefined.external_size() };
        }
        recipe.members(size).fold(Self::default(), |sum, (count, member)| Self {
            elements: sum.elements + count * member.signature.elements,
            external_size: sum.external_size + count * member.signature.external_size,
        })
    }
}
