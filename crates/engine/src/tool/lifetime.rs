//! What the tools do when the library starts and ends.

use super::check::{collective, leaks};
use super::recorder;
use crate::base::handle::Ref;
use crate::coll::Form;
use crate::construct::init;
use crate::object::{Comm, Session};
use crate::runtime::{self, Job};

/// Follows `MPI_Init` and `MPI_Session_init`. Says whether any tool is on, so that calls must be observed.
pub fn start() -> bool {
    let settings = &skein_settings::get().tools;
    Job::get().into_iter().for_each(recorder::start);
    settings.check || settings.profile || settings.trace
}

/// The tools' part of `MPI_Finalize`, after the program's last callback.
pub fn finalize(world: &Ref<Comm>) {
    let settings = &skein_settings::get().tools;
    let write = recorder::stop();
    if settings.check {
        collective::compare("MPI_Finalize", world, None, Form::Blocking);
        collective::settle();
    }
    let reported = if settings.check && settings.check_leaks { leaks::report(&world.team) } else { Ok(()) };
    reported.and_then(|()| write(&world.team)).unwrap_or_else(|error| runtime::fatal(&error));
}

/// Comes before `MPI_Session_finalize`.
pub fn finalize_session() {
    let settings = &skein_settings::get().tools;
    if Ref::<Session>::published().len() > 1 || init::is_initialized() && !init::is_finalized() {
        return;
    }
    collective::settle();
    if (settings.profile || settings.trace) && !init::is_initialized() && Job::get().is_some_and(|job| job.rank == 0) {
        runtime::report("a profile or trace is written only by MPI_Finalize, and this program has not called MPI_Init");
    }
}
