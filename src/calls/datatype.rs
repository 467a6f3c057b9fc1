//! Making, freeing and measuring datatypes (MPI 4.1 §5.1).

use std::ffi::c_int;

use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::datatype::{ArrayOrder, Datatype, Distributed, Distribution, Predefined, Recipe, Slab, Unit};
use skein_engine::error;

use crate::args::Held;
use crate::flavor::*;

pub fn indexed(blocklengths: Vec<usize>, displacements: Vec<isize>, unit: Unit, old: &Ref<Datatype>) -> Recipe {
    Recipe::Indexed { blocklengths, displacements, unit, old: old.clone() }
}

pub fn subarray(
    sizes: &[usize],
    subsizes: &[usize],
    starts: &[usize],
    order: ArrayOrder,
    old: &Ref<Datatype>,
) -> Recipe {
    let slab = |at| Slab { size: sizes[at], subsize: subsizes[at], start: starts[at] };
    Recipe::Subarray { dimensions: (0..sizes.len()).map(slab).collect(), order, old: old.clone() }
}

pub fn distributed(
    gsizes: &[usize],
    distributions: &[Distribution],
    dargs: &[c_int],
    psizes: &[usize],
) -> Vec<Distributed> {
    let darg = |at| Some(dargs[at]).filter(|&darg| darg != MPI_DISTRIBUTE_DFLT_DARG);
    let dimension =
        |at| Distributed { gsize: gsizes[at], distribution: distributions[at], darg: darg(at), psize: psizes[at] };
    (0..gsizes.len()).map(dimension).collect()
}

pub fn dup(old: &Ref<Datatype>) -> Result<Ref<Datatype>> {
    let (old, new) = (old.clone(), Datatype::create(Recipe::Dup(old.clone()), false)?);
    // The copy function's error is the one to report, whatever the delete functions say.
    old.attributes.copy_to(&old, &new.attributes).inspect_err(|_| drop(new.attributes.clear(&new)))?;
    Ok(new)
}

/// `MPI_Type_get_contents` gives further handles to the same type, so its attributes go with the last.
pub fn free(datatype: Held<MPI_Datatype>) -> Result {
    datatype.check_freeable()?;
    if !datatype.is_derived() {
        return Err(error!(Type, "datatype came from MPI_Type_create_f90_*, so it is predefined and cannot be freed"));
    }
    if datatype.handles() == 1 {
        datatype.attributes.clear(&datatype)?;
    }
    datatype.free()
}

pub fn value_index(value: &Datatype, index: &Datatype) -> Option<&'static Ref<Datatype>> {
    Predefined::pair(value.named()?, index.named()?).map(Datatype::predefined)
}

/// MPICH's calls that list the runs of one element.
#[cfg(flavor = "mpich")]
pub mod iov {
    use std::ptr;

    use skein_engine::datatype::{Footprint, Runs};

    use super::*;
    use crate::args::OutArray;
    use crate::args::out::Encode;

    fn runs(datatype: &Ref<Datatype>) -> Runs<'_> {
        Footprint { origin: 0, count: 1, datatype }.runs(0..datatype.size())
    }

    /// The number and the bytes of the whole runs within `limit` bytes. A negative limit is none.
    pub fn length(datatype: &Ref<Datatype>, limit: MPI_Count) -> (usize, usize) {
        let totals = runs(datatype).scan(0, |total, (_, len)| {
            *total += len;
            Some(*total)
        });
        (1..).zip(totals.take_while(|&total| total <= limit as usize)).last().unwrap_or_default()
    }

    /// Stores as many runs as fit, from the one at index `first` on, and tells how many.
    pub fn list(datatype: &Ref<Datatype>, first: usize, places: OutArray<MPIX_Iov>) -> Result<usize> {
        let mut wanted = runs(datatype).skip(first).take(places.capacity());
        wanted.try_fold(0, |at, run| places.put_at(at, run).and(Ok(at + 1)))
    }

    impl Encode<MPIX_Iov> for (usize, usize) {
        fn encode(self, _: &str) -> Result<MPIX_Iov> {
            Ok(MPIX_Iov { iov_base: ptr::without_provenance_mut(self.0), iov_len: self.1 as MPI_Aint })
        }
    }
}
