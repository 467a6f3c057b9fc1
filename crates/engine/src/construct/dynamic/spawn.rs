//! Spawning (MPI 4.1 §11.8). The launcher starts a new job and tells it of a port, to which it connects in `MPI_Init`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, OnceLock};

use skein_pmi::spawn::{Program, locate};

use super::link::link;
use super::port::{self, Port, deadline_after};
use crate::base::errhandler::ErrhandlerCell;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::plain;
use crate::error;
use crate::object::{Comm, Team};
use crate::progress;
use crate::runtime::Job;

/// The key under which a spawned job finds its parent's port.
const PORT_KEY: &str = "skein-parent";

static PARENT: OnceLock<Ref<Comm>> = OnceLock::new();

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
    let mut asked = [0];
    let children = link(team, root, |roster| {
        let commands = commands()?;
        asked = [commands.iter().map(|command| command.count).sum()];
        if asked == [0] {
            return Err(error!(Arg, "maxprocs is 0, but at least one process must be spawned"));
        }
        let (job, port) = (Job::join()?, Port::new()?);
        let names =
            Vec::from_iter(commands.iter().map(|command| command.command.escape_ascii().to_string())).join(", ");
        let programs = commands.iter().filter(|command| command.count > 0).map(program).collect::<io::Result<Vec<_>>>();
        programs
            .and_then(|programs| {
                job.launcher()?.spawn(&programs, PORT_KEY, port.name.as_bytes(), Some(&mut progress::poll))
            })
            .map_err(|why| error!(Spawn, "cannot spawn {names}: {why}"))?;
        let limit = skein_settings::get().dynamic.connect_timeout;
        port.accept(roster, deadline_after(limit))
            .map_err(|why| error!(Spawn, "{names} did not complete MPI_Init: {why}"))?
    });
    plain::broadcast(team, &mut asked, root)?;
    Ok((asked[0], children))
}

/// Part of `MPI_Init`: if the job was spawned, connects its `world` to its parents.
pub fn meet_parent(job: &Job, world: &Arc<Team>) -> Result {
    let Some(client) = job.client().filter(|client| client.is_spawned()) else { return Ok(()) };
    let name = client.get(PORT_KEY).map_err(|why| error!(Spawn, "cannot ask the launcher for the parent: {why}"))?;
    let name = name.ok_or_else(|| error!(Spawn, "the parent of this spawned job does not run Skein MPI"))?;
    let parent = Comm::new(port::connect(world, 0, || Ok((&name, Info::new())))?, ErrhandlerCell::default());
    *parent.name.lock().unwrap() = b"MPI_COMM_PARENT".into();
    PARENT.get_or_init(|| Ref::new(parent));
    Ok(())
}

/// The intercommunicator to the job that spawned this one.
pub fn parent() -> Option<&'static Ref<Comm>> {
    PARENT.get()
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
    let passed = ["host", "env"].into_iter().filter_map(|key| Some((key.into(), hint(key)?)));
    Ok(Program {
        count: command.count,
        command: file.into(),
        arguments: command.arguments.iter().map(|argument| text(argument)).collect(),
        info: passed.chain([("wdir".into(), folder.into())]).collect(),
    })
}
