//! The tools' own messages. Sends are synchronous, so rank 0 gets the others' findings one at a time.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::error;
use crate::object::{Space, Team};
use crate::progress::{self, Awaited, Mode, Owner, Pattern};

/// `MPI_Intercomm_create` uses the same space with the program's tags, none of which is negative.
const TAG: i32 = i32::MIN;

pub fn send(world: &Team, rank: usize, value: &impl Serialize) -> Result {
    let mut bytes = postcard::to_stdvec(value).expect("findings are plain data");
    // SAFETY: the send blocks.
    let buffer = unsafe { Buffer::bytes_at(bytes.as_mut_ptr(), bytes.len()) };
    let sending = progress::send(world.route(Space::Internal, rank), TAG, buffer, Mode::Synchronous)?;
    // Rank 0 stops collecting at the first death, whoever's it is.
    progress::wait_for(|| Awaited::team(world), || sending.is_complete()).unwrap_or_else(|error| sending.abort(&error));
    sending.wait().1
}

pub fn receive<T: DeserializeOwned>(world: &Team, rank: usize) -> Result<T> {
    let (pattern, mut len) = (Pattern::new(world, Space::Internal, Some(rank), Some(TAG)), 0);
    progress::wait_for(
        || Awaited::team(world),
        || progress::probe(pattern).map(|status| len = status.bytes).is_some(),
    )?;
    let mut bytes = vec![0; len];
    // SAFETY: the receive blocks.
    let buffer = unsafe { Buffer::bytes_at(bytes.as_mut_ptr(), len) };
    progress::receive_and_wait(pattern, buffer, || Owner::Nobody).1?;
    postcard::from_bytes(&bytes).map_err(|why| error!(Intern, "cannot read the findings of rank {rank}: {why}"))
}
