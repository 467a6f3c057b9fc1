//! Bringing each rank's findings to rank 0 at `MPI_Finalize`. It takes them one at a time, which bounds its memory.

use std::path::{Path, PathBuf};

use bytemuck::Pod;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::Result;
use crate::construct::dynamic::spawn;
use crate::datatype::Buffer;
use crate::error;
use crate::object::{Space, Team};
use crate::progress::{self, Awaited, Mode, Owner, Pattern};

/// `MPI_Intercomm_create` uses the same space with the program's tags, none of which is negative.
const TAG: i32 = i32::MIN;

pub fn send(world: &Team, value: &impl Serialize) -> Result {
    send_list(world, &serde_json::to_vec(value).expect("findings are plain data"))
}

pub fn receive<T: DeserializeOwned>(world: &Team, rank: usize) -> Result<T> {
    serde_json::from_slice(&receive_list(world, rank)?)
        .map_err(|why| error!(Intern, "cannot read the findings of rank {rank}: {why}"))
}

pub fn send_list<T: Pod>(world: &Team, list: &[T]) -> Result {
    // SAFETY: the send blocks, and only reads.
    let buffer = unsafe { Buffer::bytes_at(list.as_ptr().cast_mut().cast(), size_of_val(list)) };
    progress::send_and_wait(world.route(Space::Internal, 0), TAG, buffer, Mode::Synchronous)
}

pub fn receive_list<T: Pod>(world: &Team, rank: usize) -> Result<Vec<T>> {
    let (pattern, mut bytes) = (Pattern::new(world, Space::Internal, Some(rank), Some(TAG)), 0);
    progress::wait_for(
        || Awaited::member(world, rank),
        || progress::probe(pattern).map(|status| bytes = status.bytes).is_some(),
    )?;
    let mut list = vec![T::zeroed(); bytes / size_of::<T>()];
    // SAFETY: the receive blocks, and any bytes make a `T`.
    let buffer = unsafe { Buffer::bytes_at(list.as_mut_ptr().cast(), size_of_val(&list[..])) };
    progress::receive_and_wait(pattern, buffer, || Owner::Nobody).1.and(Ok(list))
}

/// Where this job writes. A spawned one has its parent's settings, so it adds its process id to the name.
pub fn destination(path: &Path) -> PathBuf {
    if !spawn::is_spawned() {
        return path.into();
    }
    path.with_extension(std::process::id().to_string()).with_added_extension(path.extension().unwrap_or_default())
}
