//! Decoding a datatype (MPI 4.1 §5.1.13): its recipe as the constructor's arguments, in the standard's arrays.

use std::ffi::c_int;

use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::datatype::{ArrayOrder, Datatype, Distribution, FortranKind, Recipe, Unit};
use skein_engine::error;

use crate::args::OutArray;
use crate::flavor::*;

/// The arguments of a constructor, apart from its datatypes.
#[derive(Default)]
struct Arguments {
    /// Whether it was a `_c` function, whose counts and addresses are all large counts.
    large: bool,
    integers: Vec<isize>,
    addresses: Vec<isize>,
    large_counts: Vec<isize>,
}

impl Arguments {
    fn integers(&mut self, values: impl IntoIterator<Item = c_int>) -> &mut Self {
        self.integers.extend(values.into_iter().map(|value| value as isize));
        self
    }

    fn counts(&mut self, counts: impl IntoIterator<Item = usize>) -> &mut Self {
        self.distances(Unit::Extents, counts.into_iter().map(usize::cast_signed))
    }

    fn distances(&mut self, unit: Unit, distances: impl IntoIterator<Item = isize>) -> &mut Self {
        match unit {
            _ if self.large => self.large_counts.extend(distances),
            Unit::Extents => self.integers.extend(distances),
            Unit::Bytes => self.addresses.extend(distances),
        }
        self
    }

    fn order(&mut self, order: ArrayOrder) -> &mut Self {
        self.integers([if order == ArrayOrder::C { MPI_ORDER_C } else { MPI_ORDER_FORTRAN }])
    }

    fn of(datatype: &Datatype) -> Self {
        let mut all = Self { large: datatype.is_large(), ..Self::default() };
        match datatype.recipe() {
            Recipe::Named(_) | Recipe::Received(_) | Recipe::Dup(_) => &mut all,
            Recipe::Fortran(FortranKind::Integer { range }, _) => all.integers([*range]),
            Recipe::Fortran(FortranKind::Real { precision, range } | FortranKind::Complex { precision, range }, _) => {
                all.integers([precision, range].map(|number| number.unwrap_or(MPI_UNDEFINED)))
            }
            Recipe::Contiguous { count, .. } => all.counts([*count]),
            Recipe::Vector { count, blocklength, stride, unit, .. } => {
                all.counts([*count, *blocklength]).distances(*unit, [*stride])
            }
            Recipe::Indexed { blocklengths, displacements, unit, .. } => {
                all.counts([blocklengths.len()]).counts(blocklengths.clone()).distances(*unit, displacements.clone())
            }
            Recipe::IndexedBlock { blocklength, displacements, unit, .. } => {
                all.counts([displacements.len(), *blocklength]).distances(*unit, displacements.clone())
            }
            Recipe::Struct { blocklengths, displacements, .. } => all
                .counts([blocklengths.len()])
                .counts(blocklengths.clone())
                .distances(Unit::Bytes, displacements.clone()),
            Recipe::Subarray { dimensions, order, .. } => all
                .integers([dimensions.len() as c_int])
                .counts(dimensions.iter().map(|slab| slab.size))
                .counts(dimensions.iter().map(|slab| slab.subsize))
                .counts(dimensions.iter().map(|slab| slab.start))
                .order(*order),
            Recipe::Darray { size, rank, dimensions, order, .. } => all
                .integers([*size, *rank, dimensions.len()].map(|number| number as c_int))
                .counts(dimensions.iter().map(|dimension| dimension.gsize))
                .integers(dimensions.iter().map(|dimension| match dimension.distribution {
                    Distribution::Block => MPI_DISTRIBUTE_BLOCK,
                    Distribution::Cyclic => MPI_DISTRIBUTE_CYCLIC,
                    Distribution::None => MPI_DISTRIBUTE_NONE,
                }))
                .integers(dimensions.iter().map(|dimension| dimension.darg.unwrap_or(MPI_DISTRIBUTE_DFLT_DARG)))
                .integers(dimensions.iter().map(|dimension| dimension.psize as c_int))
                .order(*order),
            Recipe::Resized { lb, extent, .. } => all.distances(Unit::Bytes, [*lb, *extent]),
        };
        all
    }
}

fn combiner(recipe: &Recipe) -> c_int {
    match recipe {
        Recipe::Named(_) | Recipe::Received(_) => MPI_COMBINER_NAMED,
        Recipe::Fortran(FortranKind::Integer { .. }, _) => MPI_COMBINER_F90_INTEGER,
        Recipe::Fortran(FortranKind::Real { .. }, _) => MPI_COMBINER_F90_REAL,
        Recipe::Fortran(FortranKind::Complex { .. }, _) => MPI_COMBINER_F90_COMPLEX,
        Recipe::Dup(_) => MPI_COMBINER_DUP,
        Recipe::Contiguous { .. } => MPI_COMBINER_CONTIGUOUS,
        Recipe::Vector { unit: Unit::Extents, .. } => MPI_COMBINER_VECTOR,
        Recipe::Vector { unit: Unit::Bytes, .. } => MPI_COMBINER_HVECTOR,
        Recipe::Indexed { unit: Unit::Extents, .. } => MPI_COMBINER_INDEXED,
        Recipe::Indexed { unit: Unit::Bytes, .. } => MPI_COMBINER_HINDEXED,
        Recipe::IndexedBlock { unit: Unit::Extents, .. } => MPI_COMBINER_INDEXED_BLOCK,
        Recipe::IndexedBlock { unit: Unit::Bytes, .. } => MPI_COMBINER_HINDEXED_BLOCK,
        Recipe::Struct { .. } => MPI_COMBINER_STRUCT,
        Recipe::Subarray { .. } => MPI_COMBINER_SUBARRAY,
        Recipe::Darray { .. } => MPI_COMBINER_DARRAY,
        Recipe::Resized { .. } => MPI_COMBINER_RESIZED,
    }
}

/// The datatypes that the user passed.
fn types(datatype: &Datatype) -> &[Ref<Datatype>] {
    if datatype.is_derived() { datatype.recipe().types() } else { &[] }
}

fn refuse_large(datatype: &Datatype) -> Result {
    match datatype.is_large() {
        true => Err(error!(Type, "datatype was made by a _c function, so only the _c functions can decode it")),
        false => Ok(()),
    }
}

/// The numbers of integers, addresses, large counts and datatypes, and the combiner.
pub fn large_envelope(datatype: &Datatype) -> (usize, usize, usize, usize, c_int) {
    let Arguments { integers, addresses, large_counts, .. } = Arguments::of(datatype);
    (integers.len(), addresses.len(), large_counts.len(), types(datatype).len(), combiner(datatype.recipe()))
}

/// The same without the large counts.
pub fn envelope(datatype: &Datatype) -> Result<(usize, usize, usize, c_int)> {
    let (integers, addresses, _, datatypes, combiner) = large_envelope(datatype);
    refuse_large(datatype).and(Ok((integers, addresses, datatypes, combiner)))
}

pub fn contents(
    datatype: &Datatype,
    integers: OutArray<c_int>,
    addresses: OutArray<MPI_Aint>,
    large_counts: Option<OutArray<MPI_Count>>,
    datatypes: OutArray<MPI_Datatype>,
) -> Result {
    if datatype.named().is_some() {
        return Err(error!(Type, "datatype is {datatype}, which is predefined and has no contents"));
    }
    let (arguments, types) = (Arguments::of(datatype), types(datatype));
    large_counts.map_or_else(|| refuse_large(datatype), |places| places.put(arguments.large_counts))?;
    integers.put(arguments.integers)?;
    addresses.put(arguments.addresses)?;
    // Last first, so that too short an array is found before any handle is made.
    types.iter().enumerate().rev().try_for_each(|(at, old)| datatypes.put_at(at, old))
}
