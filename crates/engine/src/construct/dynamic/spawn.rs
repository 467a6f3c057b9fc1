//! Spawning (MPI 4.1 §11.8). The launcher starts a new job and tells it of a port, to which it connects as it starts MPI.
//!
//! That port is not on the network, since children are usually on their parent's host. One that finds itself elsewhere
//! opens a port of its own and publishes it through the launcher, and the parent calls that.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use skein_pmi::Manager;
use skein_pmi::spawn::{Program, locate};
use skein_settings::kind::Kind;
use skein_settings::{InitialErrhandler, Ports};

use super::link::{Line, link};
use super::listener::Listener;
use super::port::{self, deadline_after};
use crate::base::errhandler::ErrhandlerCell;
use crate::base::error::{Error, Result};
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::coll::plain;
use crate::error;
use crate::object::{Comm, Team};
use crate::progress;
use crate::runtime::{self, Job, deaths};
use crate::sys::sync::Mutex;

/// How often a parent asks the launcher whether its children have opened a port.
const GLANCE: Duration = Duration::from_millis(50);

/// It is set in a spawned job, and emptied by a disconnect.
static PARENT: OnceLock<Mutex<Option<Ref<Comm>>>> = OnceLock::new();

/// One program to spawn.
pub struct Command<'a> {
    pub command: &'a [u8],
    pub arguments: Vec<&'a [u8]>,
    pub count: usize,
    pub info: Info,
}

/// `MPI_Comm_spawn_multiple`. `commands` is called only at the root.
///
/// Gives, on every rank, the number of processes that were asked for, and whether they all started. None runs
/// otherwise.
pub fn spawn<'a>(
    team: &Arc<Team>,
    root: usize,
    commands: impl FnOnce() -> Result<Vec<Command<'a>>>,
) -> Result<(usize, Result<Arc<Team>>)> {
    let _pursuit = Purpose::Spawn.pursue();
    let mut asked = [0];
    let children = link(team, root, || {
        let commands = commands()?;
        asked = [commands.iter().map(|command| command.count).sum()];
        if asked == [0] {
            return Err(error!(Arg, "maxprocs is 0, but at least one process must be spawned"));
        }
        let (job, port) = (Job::join()?, port::listen(Ports::Local)?);
        let names =
            Vec::from_iter(commands.iter().map(|command| command.command.escape_ascii().to_string())).join(", ");
        let programs = commands.iter().filter(|command| command.count > 0).map(program).collect::<io::Result<Vec<_>>>();
        let start = || {
            let (programs, launcher) = (programs?, job.launcher()?);
            launcher.spawn(&programs, &port.name.to_string(), Some(&mut progress::poll)).map(|()| launcher)
        };
        let launcher = start().map_err(|why| error!(Spawn, "cannot spawn {names}: {why}"))?;
        await_children(launcher, &port).map_err(|why| match has_lost_child(launcher) {
            true => error!(ProcFailed, "a process of {names} has died in MPI_Init"),
            false => error!(Spawn, "{names} did not complete MPI_Init: {why}"),
        })
    });
    plain::broadcast(team, &mut asked, root)?;
    Ok((asked[0], children))
}

fn await_children(launcher: &dyn Manager, port: &Listener) -> io::Result<Line> {
    let deadline = deadline_after(skein_settings::get().dynamic.connect_timeout);
    loop {
        match port.accept(deadline_after(GLANCE)) {
            Err(why) if why.kind() == ErrorKind::TimedOut && deadline.is_none_or(|end| Instant::now() < end) => {}
            outcome => return outcome,
        }
        if has_lost_child(launcher) {
            return Err(ErrorKind::NotFound.into());
        }
        // If the launcher keeps no names, children on another host say so and end the job.
        if let Ok(Some(name)) = launcher.lookup(port.name.label().as_bytes()) {
            let name = port::parse(&name).map_err(|error| io::Error::other(error.message()))?;
            return Listener::call(&name, deadline);
        }
    }
}

/// In a job that does not survive deaths, the launcher ends the parents too.
fn has_lost_child(launcher: &dyn Manager) -> bool {
    deaths::are_announced() && launcher.has_lost_child().unwrap_or(false)
}

/// A process that cannot meet its parents is of no use. If they survive deaths, it dies without ending their job.
pub fn die_if_orphaned(error: &Error) {
    if deaths::are_announced() {
        runtime::report(format_args!("MPI_Init: {error}"));
        // SAFETY: a process may exit at any time.
        unsafe { libc::_exit(1) }
    }
}

fn reach_parent(launcher: &dyn Manager) -> Result<Line> {
    let failed = |why| error!(Spawn, "cannot reach the parent of this spawned job: {why}");
    let name = launcher.parent_note().map_err(failed)?;
    let name =
        port::parse(&name.ok_or_else(|| error!(Spawn, "the parent of this spawned job does not run Skein MPI"))?)?;
    let settings = &skein_settings::get().dynamic;
    if name.is_on_this_host() && settings.ports != Ports::Loopback {
        return port::call(&name, settings.connect_timeout);
    }
    let (port, service) = (port::listen(settings.ports)?, name.label());
    if !launcher.publish(service.as_bytes(), port.name.to_string().as_bytes()).map_err(failed)? {
        return Err(failed(io::Error::other("it is on another host, and the launcher refuses to publish a port")));
    }
    let line = port.accept(deadline_after(settings.connect_timeout));
    launcher.unpublish(service.as_bytes()).and(line).map_err(failed)
}

/// Part of a spawned job's start: connects its `world` to its parents.
pub fn meet_parent(launcher: &dyn Manager, world: &Arc<Team>) -> Result {
    let parent = Comm::new(link(world, 0, || reach_parent(launcher))?, ErrhandlerCell::initial());
    *parent.name.lock() = b"MPI_COMM_PARENT".into();
    PARENT.get_or_init(|| Some(Ref::new(parent)).into());
    Ok(())
}

/// The intercommunicator to the job that spawned this one, until it is disconnected.
pub fn parent() -> Option<Ref<Comm>> {
    PARENT.get()?.lock().clone()
}

pub fn is_spawned() -> bool {
    PARENT.get().is_some()
}

/// Lets go of the parent, if `comm` leads to it, so that neither side keeps anything for the other.
pub fn note_disconnect(comm: &Ref<Comm>) {
    if let Some(parent) = PARENT.get() {
        parent.lock().take_if(|parent| parent.same(comm));
    }
}

/// Finds the folder and the file here, so that they mean what they do to the parent, and so that a missing one is an
/// error under any launcher.
fn program(command: &Command) -> io::Result<Program> {
    let text = |bytes: &[u8]| OsString::from(OsStr::from_bytes(bytes));
    let hint = |key| command.info.bytes(key).map(|value| text(value.trim_ascii()));
    let folder = std::path::absolute(hint("wdir").unwrap_or(".".into()))?;
    if !folder.is_dir() {
        return Err(io::Error::other(format!("there is no folder {}", folder.display())));
    }
    let file = locate(
        text(command.command).as_ref(),
        Some(&folder),
        hint("path").into_iter().chain(std::env::var_os("PATH")),
    )?;
    let passed = ["host", "hosts", "hostfile"].into_iter().filter_map(|key| Some((key.into(), hint(key)?)));
    let mut variables = Vec::from_iter(hint("env"));
    if let Some(value) = command.info.get("mpi_initial_errhandler") {
        let refusal = || format!("mpi_initial_errhandler is {value:?}, but must be {}", InitialErrhandler::accepts());
        let handler = InitialErrhandler::parse(value.trim()).ok_or_else(|| io::Error::other(refusal()))?;
        variables.push(format!("SKEIN_INITIAL_ERRHANDLER={}", handler.word()).into());
    }
    let variables = (!variables.is_empty()).then(|| ("env".into(), variables.join(OsStr::new("\n"))));
    Ok(Program {
        count: command.count,
        command: file.into(),
        arguments: command.arguments.iter().map(|argument| text(argument)).collect(),
        info: passed.chain(variables).chain([("wdir".into(), folder.into())]).collect(),
    })
}
