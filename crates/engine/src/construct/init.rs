//! Starting and ending the library (MPI 4.1 §11.2).
//!
//! The runtime is counted: the world model is one [`Client`] of it, and each session is another. It starts with the
//! first client, and its queues and peers then last as long as the process, so that another can follow the last.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use nix::unistd::{Pid, gettid};

use super::dynamic::{lifeline, spawn};
use super::parting::finish_sends;
use super::{recovery, startup};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::coll::{self, Purpose};
use crate::error;
use crate::object::{Comm, Context, Group, Members, Team, comm};
use crate::progress;
use crate::pt2pt::buffered::Pool;
use crate::runtime::{self, Job, deaths};
use crate::sys::sync::Mutex;
use crate::sys::{exit, gpu};
use crate::transport::Peer;

/// The levels of thread support. The library is always thread-safe, so it grants whichever is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

/// What `MPI_Init` recorded.
pub struct World {
    pub thread_level: ThreadLevel,
    main_thread: Pid,
    client: Mutex<Option<Client>>,
}

static CLIENTS: Mutex<usize> = Mutex::new(0);
static WORLD: OnceLock<World> = OnceLock::new();
/// The job's ranks, from the start of the runtime until `MPI_Init` makes them a communicator.
static WORLD_TEAM: Mutex<Option<Arc<Team>>> = Mutex::new(None);
static FINALIZED: AtomicBool = AtomicBool::new(false);

/// The process that owes the launcher a farewell at exit, or zero. A forked child must not say it.
static OWES_FAREWELL: AtomicU32 = AtomicU32::new(0);

/// Keeps the runtime going.
#[must_use]
pub struct Client(&'static Job);

impl Client {
    /// Starts the runtime if need be. That is local, unless the job was spawned and its parents wait for it.
    pub fn acquire() -> Result<Self> {
        Self::join(false)
    }

    /// If `together`, all ranks of the job make the same call, and none returns before the last has come.
    fn join(together: bool) -> Result<Self> {
        let mut clients = CLIENTS.lock();
        let job = gpu::watch_after(|| {
            let job = Job::join()?;
            if !progress::is_open() {
                start(job, together)?;
            } else if *clients == 0 {
                job.sign_on_again()?;
                progress::deputy::open();
            }
            Result::Ok(job)
        })?;
        *clients += 1;
        OWES_FAREWELL.store(0, Release);
        drop(clients);
        if together {
            startup::meet(job)?;
        }
        Ok(Self(job))
    }

    pub fn job(&self) -> &'static Job {
        self.0
    }

    /// Whether no other session, nor the world model, is open.
    pub fn is_last(&self) -> bool {
        has_one_client()
    }

    /// After the last client, the launcher and connected jobs are told that this process may end.
    pub fn release(self) -> Result {
        let mut clients = CLIENTS.lock();
        *clients -= 1;
        if *clients == 0 {
            progress::deputy::stop();
            progress::close_gpu_mappings();
            progress::part_network();
            lifeline::cut(|_| true);
            self.0.sign_off()?;
            OWES_FAREWELL.store(std::process::id(), Release);
        }
        Ok(())
    }
}

extern "C" fn at_exit() {
    if let Some(job) = Job::get().filter(|_| OWES_FAREWELL.load(Acquire) == std::process::id()) {
        exit::end_if_heap_is_locked();
        job.leave().unwrap_or_else(runtime::report);
    }
}

fn start(job: &Job, together: bool) -> Result {
    if job.client().is_some() {
        runtime::unbuffer_output();
    }
    deaths::subscribe(job)?;
    let parents = job.client().filter(|client| client.place().is_spawned);
    if together || parents.is_some() { startup::meet(job) } else { startup::start_alone(job) }?;
    // SAFETY: the library is never unloaded, so the function stays.
    unsafe { libc::atexit(at_exit) };
    exit::watch();
    progress::open()?;
    let world = fixed_team(Context::WORLD, Group::job(job.size));
    parents.map_or(Ok(()), |launcher| spawn::meet_parent(launcher, &world)).inspect_err(spawn::die_if_orphaned)?;
    *WORLD_TEAM.lock() = Some(world);
    Ok(())
}

fn fixed_team(context: Context, group: Ref<Group>) -> Arc<Team> {
    let members = Members::fixed(group, &context);
    Team::new(context, members)
}

/// `MPI_Init_thread`
pub fn init(thread_level: ThreadLevel) -> Result {
    if is_initialized() {
        return Err(error!(Other, "MPI has been initialised already, and that can be done only once"));
    }
    let client = Client::join(true)?;
    let world = WORLD_TEAM.lock().take().ok_or_else(|| error!(Other, "an earlier start of MPI has failed"))?;
    if thread_level == ThreadLevel::Multiple {
        progress::note_overlapping_calls();
    }
    progress::deputy::note_thread_level(thread_level == ThreadLevel::Multiple);
    coll::prepare(&world);
    comm::WORLD.open("MPI_COMM_WORLD", world);
    comm::SELF.open("MPI_COMM_SELF", fixed_team(Context::SELF, Group::new([Peer::me()])));
    WORLD.get_or_init(|| World { thread_level, main_thread: gettid(), client: Some(client).into() });
    Ok(())
}

/// `MPI_Finalize`
pub fn finalize() -> Result {
    finalize_with(|_| ())
}

/// The same with a step that follows the program's callbacks, and may still communicate on the world.
pub fn finalize_with(last: impl FnOnce(&Ref<Comm>)) -> Result {
    let (Some(state), Some(world), Some(own)) = (world(), comm::WORLD.get(), comm::SELF.get()) else {
        return Err(error!(Other, "MPI is not initialised, or has been finalised already"));
    };
    // Libraries clean up in these callbacks, and may still communicate.
    let cleared = own.attributes.clear(own).and(world.attributes.clear(world));
    let _pursuit = Purpose::Finalize.pursue();
    last(world);
    progress::close_gpu_mappings();
    // The barriers do not hold this process for a receiver in another job, which needs the data to stay here.
    finish_sends(|peer| !peer.is_of_our_job())?;
    quiesce(&world.team)?;
    if deaths::are_announced() {
        // After a death, another rank may need this one to finish that agreement.
        Job::join()?.await_living(progress::poll)?;
    }
    // Every buffered message that anybody wanted has been received by now.
    Pool::of_process().forget();
    comm::WORLD.close();
    comm::SELF.close();
    FINALIZED.store(true, Release);
    let client = state.client.lock().take();
    if client.as_ref().is_some_and(Client::is_last) {
        comm::close_all();
    }
    client.map_or(Ok(()), Client::release).and(cleared)
}

/// Waits until no member of the team needs another any more, for transfers whose requests were freed either.
pub fn quiesce(team: &Arc<Team>) -> Result {
    let is_member = |peer| team.remote_group().rank_of(peer).or(team.group().rank_of(peer)).is_some();
    // After one barrier all have opened the lanes that they ever will. Another follows each step of a rendezvous: the
    // offers, the answers, and the data.
    for _ in 0..4 {
        progress::drain();
        progress::flush(|peer, lane| is_member(peer) && lane.is_open_at(peer))?;
        recovery::part(team)?;
    }
    progress::confirm_arrivals();
    Ok(())
}

/// Whether only the world model, or only one session, is open.
pub fn has_one_client() -> bool {
    *CLIENTS.lock() == 1
}

/// `MPI_Initialized`
pub fn is_initialized() -> bool {
    WORLD.get().is_some()
}

/// `MPI_Finalized`
pub fn is_finalized() -> bool {
    FINALIZED.load(Acquire)
}

/// What `MPI_Init` recorded, once it has been called.
pub fn world() -> Option<&'static World> {
    WORLD.get()
}

impl World {
    /// `MPI_Is_thread_main`
    pub fn is_main_thread(&self) -> bool {
        gettid() == self.main_thread
    }
}
