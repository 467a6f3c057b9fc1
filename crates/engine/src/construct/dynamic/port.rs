//! Ports (MPI 4.1 §11.9): a server group accepts, and a client group connects.
//!
//! A port is an abstract socket, and its name is `SOCKET:SECRET`. Anybody on the machine can list the sockets, so a
//! caller proves with the secret that it was given the name. Callers queue in the kernel until the server accepts.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use skein_settings::kind::Kind;

use super::link::{conclude, link};
use super::wire::{receive_message, retry, send_message};
use crate::base::error::{Error, Result};
use crate::base::info::Info;
use crate::error;
use crate::object::Team;
use crate::sys::socket;

const PREFIX: &str = "skein-port-";

/// How long a caller may take to say the secret, which a real one does at once. Others wait behind it.
const GREETING: Duration = Duration::from_secs(10);

/// The ports that the user has opened, by name.
static OPEN: Mutex<BTreeMap<String, Arc<Port>>> = Mutex::new(BTreeMap::new());

pub(super) struct Port {
    listener: UnixListener,
    secret: String,
    pub name: String,
}

impl Port {
    pub fn new() -> Result<Self> {
        let open = || {
            let random =
                || getrandom::u64().map(|word| format!("{word:016x}")).map_err(|why| io::Error::other(why.to_string()));
            let (address, secret) = (format!("{PREFIX}{}", random()?), random()? + &random()?);
            let listener = socket::listen(&address)?;
            listener.set_nonblocking(true)?;
            io::Result::Ok(Self { listener, name: format!("{address}:{secret}"), secret })
        };
        open().map_err(|why| error!(Port, "cannot open a port: {why}"))
    }

    /// Meets the next caller that knows the secret and has not given up. The outer error is the listener's.
    pub fn accept(&self, roster: &[u8], deadline: Option<Instant>) -> io::Result<Result<Vec<u8>>> {
        loop {
            let caller = retry(self.listener.as_fd(), PollFlags::POLLIN, deadline, || socket::accept(&self.listener))?;
            if let Ok(outcome) = self.receive(&caller, roster) {
                return Ok(outcome);
            }
        }
    }

    fn receive(&self, caller: &UnixStream, roster: &[u8]) -> io::Result<Result<Vec<u8>>> {
        let caller = caller.as_fd();
        if receive_message(caller, Some(Instant::now() + GREETING))? != self.secret.as_bytes() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        send_message(caller, roster)?;
        conclude(caller, receive_message(caller, None)?)
    }
}

/// `MPI_Open_port`
pub fn open() -> Result<String> {
    let port = Arc::new(Port::new()?);
    OPEN.lock().unwrap().insert(port.name.clone(), port.clone());
    Ok(port.name.clone())
}

/// `MPI_Close_port`. Callers that still wait get an error.
pub fn close(name: &[u8]) -> Result {
    let name = tidied(name);
    OPEN.lock().unwrap().remove(&name).map(drop).ok_or_else(|| not_ours(&name))
}

/// `MPI_Comm_accept`. `arguments` gives the port's name and the hints, and is called only at the root.
pub fn accept<'a>(
    team: &Arc<Team>,
    root: usize,
    arguments: impl FnOnce() -> Result<(&'a [u8], Info)>,
) -> Result<Arc<Team>> {
    link(team, root, |roster| {
        let (name, info) = arguments()?;
        let name = tidied(name);
        let port = OPEN.lock().unwrap().get(&name).cloned().ok_or_else(|| not_ours(&name))?;
        let outcome = port.accept(roster, timeout(&info).and_then(deadline_after));
        outcome.map_err(|why| error!(Port, "nobody connected to the port: {why}"))?
    })
}

/// `MPI_Comm_connect`, with `arguments` as for [`accept`].
pub fn connect<'a>(
    team: &Arc<Team>,
    root: usize,
    arguments: impl FnOnce() -> Result<(&'a [u8], Info)>,
) -> Result<Arc<Team>> {
    link(team, root, |roster| {
        let (name, info) = arguments()?;
        let name = tidied(name);
        let Some((address, secret)) = name.split_once(':').filter(|_| name.starts_with(PREFIX)) else {
            return Err(error!(Port, "port_name is {name:?}, which MPI_Open_port did not make"));
        };
        let limit = timeout(&info).unwrap_or(skein_settings::get().dynamic.connect_timeout);
        let call = || {
            let server = socket::connect(address)?;
            send_message(server.as_fd(), secret.as_bytes())?;
            let theirs = receive_message(server.as_fd(), deadline_after(limit))?;
            send_message(server.as_fd(), roster)?;
            conclude(server.as_fd(), theirs)
        };
        call().map_err(|why| match why.kind() {
            ErrorKind::ConnectionRefused => error!(Port, "the port {address} is not open on this machine"),
            ErrorKind::TimedOut => error!(Port, "nobody accepted at the port {address} within {limit:?}"),
            _ => error!(Port, "cannot connect to the port {address}: {why}"),
        })?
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
