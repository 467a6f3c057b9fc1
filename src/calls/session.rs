//! Starting and ending sessions, and naming their process sets.

use std::ffi::c_int;

use skein_engine::base::errhandler::Errhandler;
use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::base::info::Info;
use skein_engine::construct::pset::ProcessSet;
use skein_engine::construct::session;
use skein_engine::object::Session;

use super::{env, errors};
use crate::args::{Held, Out, OutText, scalar};
use crate::flavor::*;

pub fn init(hints: &Info, errhandler: &Ref<Errhandler>) -> Result<Ref<Session>> {
    env::prepare()?;
    session::init(hints, errors::suitable::<MPI_Session>(errhandler)?)
}

pub fn finalize(session: Held<MPI_Session>) -> Result {
    let settled = skein_engine::io::settle_open_files();
    session::finalize(&session)?;
    settled.and_then(|()| session.free())
}

/// `length` comes in as the room in `name`, and goes out as the room that the whole name needs.
///
/// # Safety
/// `name` has that much room.
pub unsafe fn name_set(set: ProcessSet, length: Out<c_int>, name: OutText) -> Result {
    // SAFETY: the caller's promise.
    unsafe { name.put(set.name(), scalar::natural(length.name(), length.get())?) }?;
    length.put(set.name().len() + 1)
}
