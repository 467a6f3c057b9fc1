//! A gather whose send buffer is the start of its receive buffer, which Open MPI accepts.
//!
//! On rank 0 that is the rank's own block, which [`super::coll`] takes for `MPI_IN_PLACE`. On the others it is a block
//! that the call overwrites, so the data must first move to its place. The other flavors stop at rank 0.

use skein_engine::base::error::Result;
use skein_engine::base::leniency;
use skein_engine::coll::{Blocks, Call};
use skein_engine::datatype::Buffer;
use skein_engine::object::Comm;

use super::coll::{aliased, overlap};

/// The send buffer and this rank's own block, if the former is another rank's block.
#[inline(always)]
fn find<'call>(call: &Call<'call>, comm: &Comm) -> Option<[Buffer<'call>; 2]> {
    let (send, all) = call.gathered().filter(|_| cfg!(flavor = "openmpi") && !comm.team.is_inter())?;
    let (rank, size) = (comm.team.rank(), comm.team.size());
    if let Blocks::Even(first) = all {
        let span = (first.datatype().extent() as usize).saturating_mul(first.count() * size);
        if send.address().wrapping_sub(first.address()) >= span {
            return None;
        }
    }
    // SAFETY: the call has a block for each rank.
    let block = |rank| unsafe { all.block(rank) };
    (0..size).filter(|&other| other != rank).filter_map(block).find(|&other| overlap(send, other))?;
    Some([send, block(rank)?])
}

/// For a call that runs once, and starts now. Passing the call by value would hide from the compiler which it is.
///
/// # Safety
/// The call's buffers are as it describes them.
#[inline(always)]
pub unsafe fn settle(call: &mut Call, comm: &Comm) -> Result {
    let Some([send, own]) = find(call, comm) else { return Ok(()) };
    // SAFETY: the caller's promise.
    unsafe { move_block(send, own) }?;
    call.make_in_place();
    Ok(())
}

#[cold]
unsafe fn move_block(send: Buffer, own: Buffer) -> Result {
    if send.bytes() != own.bytes() || !leniency::forgives(|| aliased(send.address())) {
        return Err(aliased(send.address()));
    }
    // The two overlap if blocks differ in length.
    let mut data = vec![0; send.bytes()];
    // SAFETY: all three have that many bytes.
    unsafe {
        send.pack(0, data.as_mut_ptr(), data.len());
        own.unpack(0, data.as_ptr(), data.len());
    }
    Ok(())
}

/// For a persistent call, whose data is not there yet.
pub fn refused<'call>(call: Call<'call>, comm: &Comm) -> Result<Call<'call>> {
    match find(&call, comm) {
        Some([send, _]) => Err(aliased(send.address())),
        None => Ok(call),
    }
}
