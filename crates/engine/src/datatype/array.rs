//! Parts of multidimensional arrays (MPI 4.1 §5.1.3, §5.1.4): their arguments, checks and type maps.

use super::typemap::Typemap;
use crate::base::error::Result;
use crate::error;

/// Which index of an array varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArrayOrder {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// One dimension of `MPI_Type_create_subarray`.
#[derive(Clone, Copy, Debug)]
pub struct Slab {
    pub size: usize,
    pub subsize: usize,
    pub start: usize,
}

/// How one dimension is dealt out to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block,
    Cyclic,
    None,
}

/// One dimension of `MPI_Type_create_darray`.
#[derive(Clone, Copy, Debug)]
pub struct Distributed {
    pub gsize: usize,
    pub distribution: Distribution,
    /// `None` for `MPI_DISTRIBUTE_DFLT_DARG`. Any value is ignored in a dimension that is not distributed.
    pub darg: Option<i32>,
    pub psize: usize,
}

pub(super) fn check_subarray(dimensions: &[Slab]) -> Result {
    if dimensions.is_empty() {
        return Err(error!(Dims, "ndims is 0, but must be positive"));
    }
    for (index, &Slab { size, subsize, start }) in dimensions.iter().enumerate() {
        if subsize > size {
            return Err(error!(Arg, "array_of_subsizes[{index}] is {subsize}, but the array's size there is {size}"));
        }
        if start > size - subsize {
            return Err(error!(Arg, "array_of_starts[{index}] is {start}, so {subsize} elements do not fit in {size}"));
        }
    }
    Ok(())
}

pub(super) fn check_darray(size: usize, rank: usize, dimensions: &[Distributed]) -> Result {
    if dimensions.is_empty() {
        return Err(error!(Dims, "ndims is 0, but must be positive"));
    }
    if rank >= size {
        return Err(error!(Rank, "rank is {rank}, but size is {size}"));
    }
    if dimensions.iter().try_fold(1_usize, |product, dimension| product.checked_mul(dimension.psize)) != Some(size) {
        return Err(error!(Arg, "size is {size}, which is not the product of array_of_psizes"));
    }
    for (index, &Distributed { gsize, distribution, darg, psize }) in dimensions.iter().enumerate() {
        match (distribution, darg) {
            (Distribution::None, _) if psize != 1 => {
                return Err(error!(Arg, "array_of_psizes[{index}] is {psize}, but that dimension is not distributed"));
            }
            (Distribution::Block | Distribution::Cyclic, Some(darg @ ..=0)) => {
                return Err(error!(Arg, "array_of_dargs[{index}] is {darg}, but must be positive"));
            }
            (Distribution::Block, Some(darg)) if (darg as usize) < gsize.div_ceil(psize) => {
                return Err(error!(Arg, "array_of_dargs[{index}] is {darg}: {psize} such blocks do not cover {gsize}"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn fastest_first<T>(mut dimensions: Vec<T>, order: ArrayOrder) -> Vec<T> {
    if order == ArrayOrder::C {
        dimensions.reverse();
    }
    dimensions
}

fn times(count: usize, extent: isize) -> Option<isize> {
    extent.checked_mul(count.try_into().ok()?)
}

pub(super) fn subarray(dimensions: &[Slab], order: ArrayOrder, old: Typemap) -> Option<Typemap> {
    fastest_first(dimensions.to_vec(), order).into_iter().try_fold(old, |inner, Slab { size, subsize, start }| {
        let extent = inner.extent();
        inner.contiguous(subsize)?.shifted(times(start, extent)?)?.resized(0, times(size, extent)?)
    })
}

pub(super) fn darray(rank: usize, dimensions: &[Distributed], order: ArrayOrder, old: Typemap) -> Option<Typemap> {
    // The grid of processes is in C's order, whatever the array's is.
    let mut placed: Vec<_> = dimensions.iter().map(|&dimension| (dimension, 0)).collect();
    placed.iter_mut().rfold(rank, |rest, (dimension, coordinate)| {
        *coordinate = rest % dimension.psize;
        rest / dimension.psize
    });
    fastest_first(placed, order).into_iter().try_fold(old, |inner, (dimension, at)| dealt(dimension, at, inner))
}

/// The share of the process at `coordinate`. Every distribution is a cyclic one with a suitable block.
fn dealt(dimension: Distributed, coordinate: usize, inner: Typemap) -> Option<Typemap> {
    let Distributed { gsize, distribution, darg, psize } = dimension;
    let block = match (distribution, darg) {
        (Distribution::None, _) | (Distribution::Block, None) => gsize.div_ceil(psize).max(1),
        (Distribution::Cyclic, None) => 1,
        (_, Some(darg)) => darg as usize,
    };
    let extent = inner.extent();
    let (first, cycle) = (coordinate.saturating_mul(block).min(gsize), psize.saturating_mul(block).min(gsize).max(1));
    let whole = if gsize - first < block { 0 } else { (gsize - first - block) / cycle + 1 };
    let rest = (first + whole * cycle).min(gsize);
    let blocks = inner.clone().contiguous(block.min(gsize))?.repeated(whole, times(cycle, extent)?)?;
    let remainder = inner.contiguous(gsize - rest)?;
    Typemap::list([blocks.shifted(times(first, extent)?), remainder.shifted(times(rest, extent)?)])?
        .resized(0, times(gsize, extent)?)
}
