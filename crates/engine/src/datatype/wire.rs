//! A datatype as bytes, so that the target of a one-sided operation can apply it.
//!
//! The bytes are little-endian 64-bit words: the element type, the bounds, and the layout from its root down. A nest
//! that occurs again is named by its index, so the length follows the layout's memory. The parser builds with the
//! checked constructors, so damaged bytes give an error or some valid type, whose span can then be trusted.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::layout::{Layout, Nest, Shape};
use super::typemap::Typemap;
use super::{Datatype, MAX_DEPTH, Predefined, Recipe};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::error;

const RUN: usize = 0;
const LOOP: usize = 1;
const INDEXED: usize = 2;
const LIST: usize = 3;
const AGAIN: usize = 4;

/// A constructor adds one list to a layout's depth. Any other level at least doubles the size.
const MAX_NESTING: usize = MAX_DEPTH + usize::BITS as usize;

struct Writer<'a> {
    out: &'a mut Vec<u8>,
    written: FxHashMap<*const Nest, usize>,
}

impl Writer<'_> {
    fn words(&mut self, words: impl IntoIterator<Item = usize>) {
        words.into_iter().for_each(|word| self.out.extend_from_slice(&word.to_le_bytes()));
    }

    fn layout(&mut self, layout: &Layout) {
        self.words([layout.offset as usize]);
        let Some(nest) = &layout.nest else { return self.words([RUN, layout.size]) };
        if let Some(&index) = self.written.get(&Arc::as_ptr(nest)) {
            return self.words([AGAIN, index]);
        }
        match &nest.shape {
            Shape::Loop { count, stride, body } => {
                self.words([LOOP, *count, *stride as usize]);
                self.layout(body);
            }
            Shape::Indexed { offsets, body } => {
                self.words([INDEXED, offsets.len()]);
                self.layout(body);
                self.words(offsets.iter().map(|&offset| offset as usize));
            }
            Shape::List(parts) => {
                self.words([LIST, parts.len()]);
                parts.iter().for_each(|part| self.layout(&part.layout));
            }
        }
        self.written.insert(Arc::as_ptr(nest), self.written.len());
    }
}

struct Parser<'a> {
    rest: &'a [u8],
    /// Each nest so far, with its height.
    nests: Vec<(Layout, usize)>,
}

impl Parser<'_> {
    fn word(&mut self) -> Option<usize> {
        let (word, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(usize::from_le_bytes(*word))
    }

    fn signed(&mut self) -> Option<isize> {
        self.word().map(usize::cast_signed)
    }

    /// A layout and its height, which may be `room` at most.
    fn layout(&mut self, room: usize) -> Option<(Layout, usize)> {
        let (offset, tag, number) = (self.signed()?, self.word()?, self.word()?);
        let (layout, height) = match tag {
            RUN => (Layout::run(isize::try_from(number).ok()? as usize), 0),
            AGAIN => self.nests.get(number).filter(|nest| nest.1 <= room)?.clone(),
            _ => {
                let nest = self.nest(tag, number, room.checked_sub(1)?)?;
                self.nests.push(nest.clone());
                nest
            }
        };
        Some((layout.shifted(offset)?, height))
    }

    fn nest(&mut self, tag: usize, count: usize, room: usize) -> Option<(Layout, usize)> {
        let mut height = 0;
        let mut inner = |parser: &mut Self| {
            let (layout, below) = parser.layout(room)?;
            height = height.max(below + 1);
            Some(layout)
        };
        let layout = match tag {
            LOOP => {
                let stride = self.signed()?;
                inner(self)?.repeated(count, stride)?
            }
            INDEXED => {
                let body = inner(self)?;
                Layout::list((0..count).map(|_| body.clone().shifted(self.signed()?)))?
            }
            LIST => Layout::list((0..count).map(|_| inner(self)))?,
            _ => return None,
        };
        Some((layout, height))
    }

    fn datatype(&mut self) -> Option<Datatype> {
        let (element, lb, extent) = (*Predefined::ALL.get(self.word()?)?, self.signed()?, self.signed()?);
        let (layout, _) = self.layout(MAX_NESTING)?;
        let whole = self.rest.is_empty() && layout.size.is_multiple_of(element.size());
        let typemap = Typemap { layout, bounds: None }.resized(lb, extent).filter(|_| whole)?;
        Some(Datatype::assemble(Recipe::Received(Datatype::predefined(element).clone()), typemap))
    }
}

impl Datatype {
    /// Appends the layout, the bounds and the element type. A type of mixed elements arrives as one of `MPI_BYTE`.
    pub fn serialize(&self, out: &mut Vec<u8>) {
        let mut writer = Writer { out, written: FxHashMap::default() };
        writer.words([self.element.unwrap_or(Predefined::Byte) as usize, self.lb() as usize, self.extent as usize]);
        writer.layout(&self.layout);
    }

    /// Makes a committed type from exactly the bytes that [`Datatype::serialize`] wrote.
    pub fn deserialize(bytes: &[u8]) -> Result<Ref<Self>> {
        let datatype = Parser { rest: bytes, nests: Vec::new() }.datatype();
        let datatype =
            datatype.ok_or_else(|| error!(Intern, "a peer sent a damaged datatype of {} bytes", bytes.len()))?;
        datatype.commit();
        Ok(Ref::new(datatype))
    }
}
