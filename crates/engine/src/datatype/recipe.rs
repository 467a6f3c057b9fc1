//! The constructors of derived datatypes (MPI 4.1 §5.1.2 to §5.1.10), kept as values for `MPI_Type_get_contents`.

use super::array::{self, ArrayOrder, Distributed, Slab};
use super::typemap::Typemap;
use super::{Datatype, Predefined};
use crate::base::error::Result;
use crate::base::handle::Ref;

/// What a stride or displacement counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Extents of the old type.
    Extents,
    /// Bytes, as in the constructors with an `h`.
    Bytes,
}

/// The arguments of `MPI_Type_create_f90_*`. `None` is `MPI_UNDEFINED`.
#[derive(Clone, Copy, Debug)]
pub enum FortranKind {
    Integer { range: i32 },
    Real { precision: Option<i32>, range: Option<i32> },
    Complex { precision: Option<i32>, range: Option<i32> },
}

/// How a datatype was made. Arrays that belong together have the same length.
#[derive(Clone)]
pub enum Recipe {
    Named(Predefined),
    /// An unnamed predefined type, and the named one that it equals.
    Fortran(FortranKind, Ref<Datatype>),
    /// Not a constructor: a layout that a peer sent, and its element type. It never has a handle.
    Received(Ref<Datatype>),
    Dup(Ref<Datatype>),
    Contiguous {
        count: usize,
        old: Ref<Datatype>,
    },
    Vector {
        count: usize,
        blocklength: usize,
        stride: isize,
        unit: Unit,
        old: Ref<Datatype>,
    },
    Indexed {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
        unit: Unit,
        old: Ref<Datatype>,
    },
    IndexedBlock {
        blocklength: usize,
        displacements: Vec<isize>,
        unit: Unit,
        old: Ref<Datatype>,
    },
    Struct {
        blocklengths: Vec<usize>,
        displacements: Vec<isize>,
        types: Vec<Ref<Datatype>>,
    },
    Subarray {
        dimensions: Vec<Slab>,
        order: ArrayOrder,
        old: Ref<Datatype>,
    },
    Darray {
        size: usize,
        rank: usize,
        dimensions: Vec<Distributed>,
        order: ArrayOrder,
        old: Ref<Datatype>,
    },
    Resized {
        lb: isize,
        extent: isize,
        old: Ref<Datatype>,
    },
}

macro_rules! types_of {
    ($recipe:expr, $one:path) => {
        match $recipe {
            Recipe::Named(_) => &mut [],
            Recipe::Struct { types, .. } => types,
            Recipe::Fortran(_, old)
            | Recipe::Received(old)
            | Recipe::Dup(old)
            | Recipe::Contiguous { old, .. }
            | Recipe::Vector { old, .. }
            | Recipe::Indexed { old, .. }
            | Recipe::IndexedBlock { old, .. }
            | Recipe::Subarray { old, .. }
            | Recipe::Darray { old, .. }
            | Recipe::Resized { old, .. } => $one(old),
        }
    };
}

impl Recipe {
    /// The datatypes that it is made of.
    pub fn types(&self) -> &[Ref<Datatype>] {
        types_of!(self, std::slice::from_ref)
    }

    /// The same, for making the recipe again from other types.
    pub fn types_mut(&mut self) -> &mut [Ref<Datatype>] {
        types_of!(self, std::slice::from_mut)
    }

    pub(super) fn check(&self) -> Result {
        match self {
            Self::Subarray { dimensions, .. } => array::check_subarray(dimensions),
            Self::Darray { size, rank, dimensions, .. } => array::check_darray(*size, *rank, dimensions),
            _ => Ok(()),
        }
    }

    /// The type signature of `size` bytes made this way, as counts of the types that hold data.
    pub(super) fn members(&self, size: usize) -> impl Iterator<Item = (usize, &Datatype)> {
        let count = move |index: usize, old: &Datatype| match self {
            _ if old.size() == 0 => 0,
            Self::Struct { blocklengths, .. } => blocklengths[index],
            _ => size / old.size(),
        };
        self.types().iter().enumerate().map(move |(index, old)| (count(index, old), &**old)).filter(|each| each.0 > 0)
    }

    pub(super) fn typemap(&self) -> Option<Typemap> {
        match self {
            Self::Named(predefined) => Some(Typemap::predefined(*predefined)),
            Self::Received(_) => None,
            Self::Fortran(_, old) | Self::Dup(old) => Some(old.typemap()),
            Self::Contiguous { count, old } => old.typemap().contiguous(*count),
            Self::Vector { count, blocklength, stride, unit, old } => {
                let stride = if *count > 1 { unit.bytes(*stride, old)? } else { 0 };
                old.typemap().contiguous(*blocklength)?.repeated(*count, stride)
            }
            Self::Indexed { blocklengths, displacements, unit, old } => {
                blocks(displacements, *unit, |index| (blocklengths[index], old))
            }
            Self::IndexedBlock { blocklength, displacements, unit, old } => {
                blocks(displacements, *unit, |_| (*blocklength, old))
            }
            Self::Struct { blocklengths, displacements, types } => {
                let typemap = blocks(displacements, Unit::Bytes, |index| (blocklengths[index], &types[index]))?;
                let alignment = self.alignment(typemap.layout.size);
                typemap.padded(alignment)
            }
            Self::Subarray { dimensions, order, old } => array::subarray(dimensions, *order, old.typemap()),
            Self::Darray { rank, dimensions, order, old, .. } => {
                array::darray(*rank, dimensions, *order, old.typemap())
            }
            Self::Resized { lb, extent, old } => old.typemap().resized(*lb, *extent),
        }
    }

    /// The strictest alignment among `size` bytes of data made this way.
    pub(super) fn alignment(&self, size: usize) -> usize {
        match self {
            Self::Named(predefined) => predefined.alignment(),
            _ => self.members(size).map(|(_, member)| member.alignment).max().unwrap_or(1),
        }
    }
}

impl Unit {
    fn bytes(self, distance: isize, old: &Datatype) -> Option<isize> {
        match self {
            Self::Extents => distance.checked_mul(old.extent()),
            Self::Bytes => Some(distance),
        }
    }
}

/// A list of blocks, of which `block` gives the length and the type.
fn blocks<'a>(
    displacements: &[isize],
    unit: Unit,
    block: impl Fn(usize) -> (usize, &'a Ref<Datatype>),
) -> Option<Typemap> {
    // Equal blocks in a row share one nest, which is how the layout knows that they are equal.
    let mut previous: Option<(usize, &Ref<Datatype>, Typemap)> = None;
    let filled = displacements.iter().enumerate().filter(|&(index, _)| block(index).0 > 0);
    Typemap::list(filled.map(|(index, &displacement)| {
        let (length, old) = block(index);
        let typemap = match &previous {
            Some(previous) if previous.0 == length && previous.1.same(old) => &previous.2,
            _ => &previous.insert((length, old, old.typemap().contiguous(length)?)).2,
        };
        typemap.clone().shifted(unit.bytes(displacement, old)?)
    }))
}
