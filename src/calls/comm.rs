//! The calls on communicators and groups that need more than one engine function.

use std::ffi::c_int;

use skein_engine::base::errhandler::Errhandler;
use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::base::info::Info;
use skein_engine::construct::hardware;
use skein_engine::construct::inter::{self, Counterpart};
use skein_engine::construct::{comm, group};
use skein_engine::object::{Comm, Group};
use skein_engine::sys::sync::Mutex;

use crate::args::comm::Splitting;
use crate::args::{self, Held, Lazy, OutArray, handle};
use crate::flavor::*;

pub fn translate_ranks(from: &Group, ranks: &[c_int], to: &Group, translated: OutArray<c_int>) -> Result {
    (0..ranks.len()).try_for_each(|index| match ranks[index] {
        MPI_PROC_NULL => translated.put_at(index, MPI_PROC_NULL),
        rank => {
            let rank = group::rank_in(from, format_args!("ranks1[{index}]"), rank.into())?;
            translated.put_at(index, to.rank_of(from.peer(rank)))
        }
    })
}

/// A name is cut to the length that fits, and its trailing spaces do not count.
pub fn set_name(place: &Mutex<Vec<u8>>, name: &[u8]) {
    *place.lock() = name[..name.len().min(MPI_MAX_OBJECT_NAME - 1)].trim_ascii_end().into();
}

/// The null handle has a name too.
pub fn name(comm: Lazy<MPI_Comm>) -> Result<Vec<u8>> {
    let comm = handle::optional(comm.name, comm.raw)?;
    Ok(comm.map_or_else(|| MPI_Comm::NULL_NAME.into(), |comm| comm.name.lock().clone()))
}

/// An unguided split writes the resource that it chose into the user's info object.
pub fn split_type(comm: &Comm, kind: Option<Splitting>, key: c_int, info: Lazy<MPI_Info>) -> Result<Option<Ref<Comm>>> {
    let mut hints = args::info::hints(info.name, info.raw)?;
    if let Some((_, Some(resource))) = kind {
        hints.set(hardware::RESOURCE_KEY, resource);
    }
    let split = hardware::split(comm, kind.map(|kind| kind.0), key, &hints)?;
    if let Some((info, resource)) = handle::find(info.raw).zip(split.resource) {
        info.lock().set(hardware::RESOURCE_KEY, resource);
    }
    Ok(split.comm)
}

pub fn free(comm: Held<MPI_Comm>) -> Result {
    comm.check_freeable()?;
    comm::retire(&comm)?;
    comm.free()
}

pub fn counterpart<'call>(comm: Lazy<MPI_Comm>, leader: Lazy<c_int>, tag: Lazy<c_int>) -> Result<Counterpart<'call>> {
    let comm = handle::object(comm.name, comm.raw)?;
    let rank = args::comm::member(leader.name, leader.raw, comm)?;
    Ok(Counterpart { comm, rank, tag: args::pt2pt::tag(tag.name, tag.raw)? })
}

/// `MPI_Intercomm_create_from_groups`. An empty group makes it a local call with no result.
pub fn join_groups(
    local: &Ref<Group>,
    local_leader: Lazy<c_int>,
    remote: Lazy<MPI_Group>,
    remote_leader: Lazy<c_int>,
    string_tag: &[u8],
    hints: &Info,
    errhandler: &Ref<Errhandler>,
) -> Result<Option<Ref<Comm>>> {
    if local.size() == 0 || remote.raw.code() == MPI_GROUP_EMPTY {
        return Ok(None);
    }
    let leader_of = |group: &Group, leader: Lazy<c_int>| group::rank_in(group, leader.name, leader.raw.into());
    let other = handle::object(remote.name, remote.raw).and_then(|it| Ok(it.peer(leader_of(it, remote_leader)?)));
    inter::create_from_groups(local, leader_of(local, local_leader)?, || other, string_tag, hints, errhandler).map(Some)
}
