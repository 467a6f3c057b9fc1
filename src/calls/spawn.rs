//! Dynamic processes.

use std::ffi::c_int;
use std::sync::Arc;

use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::construct::dynamic::spawn::{self, Command};
use skein_engine::construct::dynamic::{self, port, ties};
use skein_engine::construct::{comm, init};
use skein_engine::io::File;
use skein_engine::object::{Comm, Group, Team};
use skein_engine::rma::Window;
use skein_engine::sys::sync::Mutex;

use crate::args::{Held, Out, OutText, handle};
use crate::codes;
use crate::flavor::*;

pub unsafe fn open_port(place: OutText) -> Result {
    let name = port::open()?;
    // SAFETY: the standard asks for this much room.
    unsafe { place.put(&name, MPI_MAX_PORT_NAME) }.map(drop).inspect_err(|_| drop(port::close(name.as_bytes())))
}

/// Stores the new intercommunicator, which inherits the handler of `comm`, or null if there is none.
pub fn finish(team: Result<Arc<Team>>, comm: &Comm, place: Out<MPI_Comm>) -> Result {
    place.set(MPI_Comm::null());
    place.put(comm::child(comm, team?))
}

pub fn join(fd: c_int, place: Out<MPI_Comm>) -> Result {
    let own = handle::object("the joining process", MPI_Comm::from_code(MPI_COMM_SELF))?;
    finish(dynamic::join(&own.team, fd), own, place)
}

pub fn disconnect(comm: Held<MPI_Comm>) -> Result {
    comm.check_freeable()?;
    comm::retire(&comm)?;
    init::quiesce(&comm.team)?;
    ties::disconnect(&comm.team, held_groups)?;
    spawn::note_disconnect(&comm);
    comm.free().inspect(|()| skein_engine::progress::release_outsiders())
}

/// Follows the freeing of a window or a file.
pub fn review_ties() -> Result {
    ties::review(held_groups)
}

/// The groups of all windows and files.
fn held_groups() -> Vec<Ref<Group>> {
    let windows = Ref::<Window>::published().into_iter().map(|window| window.team.group().clone());
    windows.chain(Ref::<File>::published().iter().map(|file| file.group().clone())).collect()
}

/// Gives the same handle each time, until that is freed.
pub fn get_parent(place: Out<MPI_Comm>) -> Result {
    static PUBLISHING: Mutex<()> = Mutex::new(());
    let _alone = PUBLISHING.lock();
    place.set(match &spawn::parent() {
        Some(parent) if parent.id().is_none() => handle::publish(parent)?,
        Some(parent) if parent.handles() > 0 => handle::of(parent),
        _ => MPI_Comm::null(),
    });
    Ok(())
}

/// Spawns, and gives each process that was asked for the same error code.
pub unsafe fn start<'call>(
    commands: impl FnOnce() -> Result<Vec<Command<'call>>>,
    root: usize,
    comm: &Comm,
    intercomm: Out<MPI_Comm>,
    errcodes: *mut c_int,
) -> Result {
    let (asked, children) = spawn::spawn(&comm.team, root, commands)?;
    if !errcodes.is_null() {
        let code = children.as_ref().map_or_else(|error| codes::number(error.class()), |_| MPI_SUCCESS);
        // SAFETY: the caller promises room for a code for each.
        (0..asked).for_each(|at| unsafe { errcodes.add(at).write(code) });
    }
    finish(children, comm, intercomm)
}
