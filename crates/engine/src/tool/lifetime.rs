//! What the tools do when the library starts and ends.

use std::sync::{Arc, Once};

use super::check::{collective, leaks};
use super::record::journal::Journal;
use super::results::{Findings, Results};
use super::{collect, record};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::coll::{Form, plain};
use crate::construct::init;
use crate::object::{Comm, Session, Team, comm};
use crate::progress::check;
use crate::runtime::{self, Job};

/// Follows `MPI_Init` and `MPI_Session_init`. Says whether any tool is on, so that calls must be observed.
pub fn start() -> bool {
    let settings = &skein_settings::get().tools;
    if let Some(job) = Job::get().filter(|_| settings.profile || settings.trace) {
        static LINED_UP: Once = Once::new();
        record::start(job);
        if let Some(world) = comm::WORLD.get().filter(|_| init::is_initialized()) {
            // If a rank is lost meanwhile, the clocks stay as they are.
            LINED_UP.call_once(|| drop(record::line_up(&world.team, job)));
        }
    }
    check::MAKER_OF.get_or_init(|| leaks::maker_of_request);
    settings.check || settings.profile || settings.trace
}

/// The tools' part of `MPI_Finalize`, after the program's last callback.
pub fn finalize(world: &Ref<Comm>) {
    let settings = &skein_settings::get().tools;
    let mut journal = record::stop();
    let findings = journal.as_ref().zip(record::now()).map(|(journal, now)| Findings::of(journal, now, false));
    if settings.check {
        collective::compare("MPI_Finalize", world, None, Form::Blocking);
        collective::settle();
    }
    if settings.check && settings.check_leaks {
        match leaks::report(&world.team) {
            Err(error) if !error.is_fault() => runtime::fatal(&error),
            _ => {}
        }
    }
    // If that fails, the launcher writes the files.
    if record::is_on() && write_files(&world.team, findings).is_ok() {
        journal.iter_mut().for_each(Journal::note_collected);
    }
}

/// Returns on any rank only once rank 0 has written them.
fn write_files(world: &Arc<Team>, own: Option<Findings>) -> Result {
    if world.rank() == 0 {
        let mut results = Results::default();
        own.into_iter().for_each(|findings| results.add(findings));
        for rank in 1..world.size() {
            collect::receive::<Option<_>>(world, rank)?.into_iter().for_each(|findings| results.add(findings));
        }
        results.write().into_iter().for_each(runtime::report);
    } else {
        collect::send(world, 0, &own)?;
    }
    plain::barrier(world)
}

/// Comes before `MPI_Session_finalize`.
pub fn finalize_session() {
    if Ref::<Session>::published().len() > 1 || init::is_initialized() && !init::is_finalized() {
        return;
    }
    collective::settle();
    let is_lost = record::is_on() && !record::is_with_launcher() && !init::is_initialized();
    if is_lost && Job::get().is_some_and(|job| job.rank == 0) {
        runtime::report("a program that does not call MPI_Init gets a profile or trace only under Skein's mpiexec");
    }
}
