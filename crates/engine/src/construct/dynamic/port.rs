//! Ports (MPI 4.1 §11.9): a server group accepts, and a client group connects.
//!
//! Callers queue at the port's listener until the server accepts.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use skein_settings::Ports;
use skein_settings::kind::Kind;

use super::link::{Line, link};
use super::listener::Listener;
use super::port_name::PortName;
use crate::base::error::{Error, Result};
use crate::base::info::Info;
use crate::error;
use crate::object::Team;
use crate::sys::sync::Mutex;

/// The ports that the user has opened, by name.
static OPEN: Mutex<BTreeMap<String, Arc<Listener>>> = Mutex::new(BTreeMap::new());

pub(super) fn listen(reach: Ports) -> Result<Listener> {
    Listener::new(reach).map_err(|why| error!(Port, "cannot open a port: {why}"))
}

/// `MPI_Open_port`
pub fn open() -> Result<String> {
    crate::progress::note_open_port();
    let listener = listen(skein_settings::get().dynamic.ports)?;
    let name = listener.name.to_string();
    OPEN.lock().insert(name.clone(), Arc::new(listener));
    Ok(name)
}

/// `MPI_Close_port`. Callers that still wait get an error.
pub fn close(name: &[u8]) -> Result {
    let name = tidied(name);
    OPEN.lock().remove(&name).map(drop).ok_or_else(|| not_ours(&name))
}

/// `MPI_Comm_accept`. `arguments` gives the port's name and the hints, and is called only at the root.
pub fn accept<'a>(
    team: &Arc<Team>,
    root: usize,
    arguments: impl FnOnce() -> Result<(&'a [u8], Info)>,
) -> Result<Arc<Team>> {
    link(team, root, || {
        let (name, info) = arguments()?;
        let name = tidied(name);
        let port = OPEN.lock().get(&name).cloned().ok_or_else(|| not_ours(&name))?;
        let outcome = port.accept(timeout(&info).and_then(deadline_after));
        outcome.map_err(|why| error!(Port, "nobody connected to the port: {why}"))
    })
}

/// `MPI_Comm_connect`, with `arguments` as for [`accept`].
pub fn connect<'a>(
    team: &Arc<Team>,
    root: usize,
    arguments: impl FnOnce() -> Result<(&'a [u8], Info)>,
) -> Result<Arc<Team>> {
    link(team, root, || {
        let (name, info) = arguments()?;
        call(&parse(name)?, timeout(&info).unwrap_or(skein_settings::get().dynamic.connect_timeout))
    })
}

pub(super) fn parse(name: &[u8]) -> Result<PortName> {
    let name = tidied(name);
    PortName::parse(&name).ok_or_else(|| error!(Port, "port_name is {name:?}, which MPI_Open_port did not make"))
}

/// Waits up to `limit` to be accepted at `port`.
pub(super) fn call(port: &PortName, limit: Duration) -> Result<Line> {
    let label = port.label();
    Listener::call(port, deadline_after(limit)).map_err(|why| match why.kind() {
        ErrorKind::ConnectionRefused => error!(Port, "the port {label} is not open"),
        ErrorKind::TimedOut => error!(Port, "nobody accepted at the port {label} within {limit:?}"),
        _ => error!(Port, "cannot connect to the port {label}: {why}"),
    })
}

/// A limit of zero means none.
pub(super) fn deadline_after(limit: Duration) -> Option<Instant> {
    (!limit.is_zero()).then(|| Instant::now() + limit)
}

/// MPICH's hint, in seconds.
fn timeout(info: &Info) -> Option<Duration> {
    Duration::parse(info.get("timeout")?)
}

/// A name that came through a file or a terminal often ends in a newline.
fn tidied(name: &[u8]) -> String {
    String::from_utf8_lossy(name).trim().into()
}

fn not_ours(name: &str) -> Error {
    error!(Port, "port_name is {name:?}, which is not an open port of this process")
}
