//! Datatypes (MPI 4.1 §5) and the buffers that they describe.
//!
//! A [`Recipe`] is a constructor's arguments. Making a [`Datatype`] turns it into a type map, whose layout is a compact
//! nest of loops. One traversal of that layout serves packing, chunked sends, one-sided access and file views. Apart
//! from its name, its attributes and the fact of being committed, a datatype never changes.

mod array;
mod buffer;
mod copy;
mod cursor;
mod device;
mod digest;
mod external32;
mod footprint;
mod layout;
mod lookup;
mod predefined;
mod recipe;
mod signature;
#[cfg(test)]
mod tests;
mod typemap;
mod wire;

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use array::{ArrayOrder, Distributed, Distribution, Slab};
pub use buffer::{Buffer, HeldBuffer, Memory};
pub use cursor::Runs;
pub use device::{Inflow, Outflow, Shadow};
pub use digest::Digest;
pub use footprint::Footprint;
use layout::Layout;
pub use layout::Order;
pub use lookup::TypeClass;
pub use predefined::{Form, Predefined, Scalar};
pub use recipe::{FortranKind, Recipe, Unit};
use signature::Totals;
use typemap::{Bounds, Typemap};

use crate::base::attribute::Attributes;
use crate::base::error::Result;
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::error;
use crate::sys::sync::Mutex;

/// How deeply constructors may nest. Traversing and dropping a type recurse, and this keeps them within a small stack.
pub const MAX_DEPTH: usize = 256;

/// A datatype. The fields that a send reads come first.
#[repr(C)]
pub struct Datatype {
    layout: Layout,
    /// The largest count of elements that is one run of bytes: 0, 1 or any. A buffer on a GPU seems to have more.
    contiguous_up_to: usize,
    committed: AtomicBool,
    element: Option<Predefined>,
    large: bool,
    extent: isize,
    bounds: Option<Bounds>,
    alignment: usize,
    signature: Totals,
    depth: usize,
    recipe: Recipe,
    /// `None` until the user sets one.
    name: Mutex<Option<Vec<u8>>>,
    pub attributes: Attributes<Datatype>,
}

impl Object for Datatype {
    const KIND: Kind = Kind::Datatype;

    #[inline]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<Datatype> = Table::new();
        &TABLE
    }
}

impl Datatype {
    /// The datatype that a name in `mpi.h` stands for.
    #[inline]
    pub fn predefined(predefined: Predefined) -> &'static Ref<Self> {
        static ALL: LazyLock<[Ref<Datatype>; Predefined::ALL.len()]> = LazyLock::new(|| {
            std::array::from_fn(|index| {
                let predefined = Predefined::ALL[index];
                let datatype = Datatype::assemble(Recipe::Named(predefined), Typemap::predefined(predefined));
                Ref::predefined(Datatype { committed: true.into(), ..datatype })
            })
        });
        &ALL[predefined as usize]
    }

    /// Makes a derived datatype. `large` records that a `_c` constructor was called, which decoding reveals.
    pub fn create(recipe: Recipe, large: bool) -> Result<Ref<Self>> {
        recipe.check()?;
        if recipe.types().iter().any(|old| old.depth == MAX_DEPTH) {
            return Err(error!(Type, "the old datatype is nested {MAX_DEPTH} constructors deep, which is the limit"));
        }
        let too_large = || error!(Arg, "the datatype's size, extent or displacements would not fit in 63 bits");
        let typemap = recipe.typemap().ok_or_else(too_large)?;
        let committed = matches!(&recipe, Recipe::Dup(old) | Recipe::Fortran(_, old) if old.is_committed());
        Ok(Ref::new(Self { committed: committed.into(), large, ..Self::assemble(recipe, typemap) }))
    }

    fn assemble(recipe: Recipe, typemap: Typemap) -> Self {
        let (extent, size) = (typemap.extent(), typemap.layout.size);
        let element = match &recipe {
            Recipe::Named(predefined) => Some(*predefined),
            Recipe::Struct { .. } => {
                let elements = recipe.members(size).map(|(_, member)| member.element);
                elements.reduce(|a, b| a.filter(|_| a == b)).flatten()
            }
            _ => recipe.types()[0].element,
        };
        Self {
            contiguous_up_to: match typemap.layout.nest {
                Some(_) => 0,
                None if size == 0 || extent == size as isize => isize::MAX as usize,
                None => 1,
            },
            layout: typemap.layout,
            committed: false.into(),
            element,
            large: false,
            extent,
            bounds: typemap.bounds,
            alignment: recipe.alignment(size),
            signature: Totals::new(&recipe, size),
            depth: recipe.types().iter().map(|old| old.depth + 1).max().unwrap_or(0),
            recipe,
            name: Mutex::new(None),
            attributes: Attributes::new(),
        }
    }

    fn typemap(&self) -> Typemap {
        Typemap { layout: self.layout.clone(), bounds: self.bounds }
    }

    /// The bytes of data in one element.
    #[inline]
    pub fn size(&self) -> usize {
        self.layout.size
    }

    /// The bytes of data in `count` elements, unless that does not fit an `isize`.
    #[inline]
    pub fn bytes(&self, count: usize) -> Result<usize> {
        let bytes = count.checked_mul(self.size()).filter(|&bytes| isize::try_from(bytes).is_ok());
        bytes.ok_or_else(|| self.too_many(count))
    }

    #[cold]
    fn too_many(&self, count: usize) -> crate::base::error::Error {
        error!(Count, "count is {count}, and so many elements of {} bytes do not fit in 63 bits", self.size())
    }

    /// The distance from one element to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.extent
    }

    /// The lower bound.
    pub fn lb(&self) -> isize {
        self.bounds.map_or(0, |bounds| bounds.lower.at)
    }

    /// The lowest displacement of any data.
    pub fn true_lb(&self) -> isize {
        self.layout.span().start
    }

    /// The distance from the lowest byte of data to one past the highest.
    pub fn true_extent(&self) -> isize {
        self.layout.span().len() as isize
    }

    /// The displacements between which the data of `count` elements lies, unless they do not fit an `isize`.
    #[inline]
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        if count == 0 || self.size() == 0 {
            return Some(0..0);
        }
        let (one, last) = (self.layout.span(), self.extent.checked_mul(isize::try_from(count - 1).ok()?)?);
        Some(one.start.checked_add(last.min(0))?..one.end.checked_add(last.max(0))?)
    }

    /// How many runs of bytes one element has, at most.
    pub fn runs(&self) -> usize {
        self.layout.runs()
    }

    /// How the runs of one element follow each other.
    pub fn order(&self) -> Order {
        self.layout.order()
    }

    /// How the runs of several elements follow each other.
    pub fn tiled_order(&self) -> Order {
        self.layout.order_before(self.layout.offset.saturating_add(self.extent))
    }

    /// The one predefined type of which all its data consists, if there is one. A pair type counts as one.
    #[inline]
    pub fn element(&self) -> Option<Predefined> {
        self.element
    }

    /// Which predefined type this is, if it is a named one.
    #[inline]
    pub fn named(&self) -> Option<Predefined> {
        match self.recipe {
            Recipe::Named(predefined) => Some(predefined),
            _ => None,
        }
    }

    /// Whether the user made it, and so may free it.
    pub fn is_derived(&self) -> bool {
        !matches!(self.recipe, Recipe::Named(_) | Recipe::Fortran(..))
    }

    /// How it was made.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// Whether a `_c` constructor made it.
    pub fn is_large(&self) -> bool {
        self.large
    }

    /// Whether it may be used in communication.
    #[inline]
    pub fn is_committed(&self) -> bool {
        self.committed.load(Relaxed)
    }

    /// `MPI_Type_commit`. The layout was final when the type was made.
    pub fn commit(&self) {
        self.committed.store(true, Relaxed);
    }

    /// `MPI_Type_get_name`
    pub fn name(&self) -> Vec<u8> {
        self.name.lock().clone().unwrap_or_else(|| self.named().map_or("", Predefined::name).into())
    }

    /// `MPI_Type_set_name`
    pub fn set_name(&self, name: &[u8]) {
        *self.name.lock() = Some(name.to_vec());
    }
}

/// Names the datatype in a message.
impl std::fmt::Display for Datatype {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.name(), self.element) {
            (name, _) if !name.is_empty() => write!(out, "{}", String::from_utf8_lossy(&name)),
            (_, Some(element)) => write!(out, "a datatype made of {}", element.name()),
            (_, None) => write!(out, "a datatype made of several types"),
        }
    }
}
