//! How a process gets another's arena.
//!
//! The usual way, `/proc/PID/fd/N`, needs no help from the owner. It fails across user and pid namespaces and for a
//! process that is not dumpable. Then a thread of the owner passes the descriptor over a socket, to its own user only.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use once_cell::sync::OnceCell;

use super::arena;
use super::control::Control;
use crate::base::error::Result;
use crate::error;
use crate::runtime::worker::{self, Role};
use crate::sys::socket;
use crate::transport::peer::{Address, Peer};

/// How long the thread rests when it cannot accept a caller, as when descriptors have run out.
const RETRY: Duration = Duration::from_millis(10);

/// Opens another process's arena. The descriptor is not kept, so a job of any size needs only a few.
pub(super) fn open(owner: &Address) -> io::Result<File> {
    through_proc(owner).or_else(|why| match socket::connect(&socket_name(owner)) {
        Ok(socket) => checked(socket::receive_descriptor(&socket)?.into(), owner),
        Err(_) => Err(why),
    })
}

/// Whether a process of another job has exited. Such a one has opened its door.
pub fn has_ended(owner: &Address) -> bool {
    let is_closed = |why: io::Error| why.kind() == io::ErrorKind::ConnectionRefused;
    through_proc(owner).is_err() && socket::connect(&socket_name(owner)).is_err_and(is_closed)
}

static SERVING: OnceCell<()> = OnceCell::new();

/// The socket at which a process hands its arena over. Callers queue there until it is opened.
pub struct Door(io::Result<UnixListener>);

impl Door {
    pub fn new(me: &Address) -> Self {
        Self(socket::listen(&socket_name(me)))
    }

    /// Whether this process cannot get at `owner`'s arena without help.
    pub fn is_needed_for(owner: &Address) -> bool {
        through_proc(owner).is_err()
    }

    /// Hands this process's arena to those who ask, from now on.
    pub fn open(self) -> Result {
        serve_at(|| self)
    }
}

/// Opens this process's door, unless it is open.
pub fn serve() -> Result {
    serve_at(|| Door::new(&Peer::me().address()))
}

fn serve_at(door: impl FnOnce() -> Door) -> Result {
    let started = SERVING.get_or_try_init(|| {
        let listener = door().0?;
        worker::spawn("skein-memory", Role::Worker, move |_| {
            loop {
                match socket::accept(&listener) {
                    // If this fails, the caller sees the socket close and reports it.
                    Ok(caller) => drop(socket::send_descriptor(&caller, arena::file().as_fd())),
                    Err(_) => std::thread::sleep(RETRY),
                }
            }
        })
        .map(drop)
    });
    started.copied().map_err(|why| error!(Other, "cannot offer shared memory over a socket: {why}"))
}

fn socket_name(owner: &Address) -> String {
    format!("skein-memory-{:016x}", owner.cookie)
}

fn through_proc(owner: &Address) -> io::Result<File> {
    if skein_settings::get().transport.memory_by_socket {
        return Err(io::Error::other("it does not answer at its socket"));
    }
    let path = format!("/proc/{}/fd/{}", owner.pid, owner.descriptor);
    // In another pid namespace the number means another process, whose file may be a device that is better left shut.
    if !std::fs::read_link(&path)?.to_string_lossy().starts_with("/memfd:") {
        return Err(another_process());
    }
    checked(File::options().read(true).write(true).open(path)?, owner)
}

fn checked(file: File, owner: &Address) -> io::Result<File> {
    let mut cookie = [0; size_of::<u64>()];
    file.read_exact_at(&mut cookie, std::mem::offset_of!(Control, identity.cookie) as u64)?;
    if u64::from_ne_bytes(cookie) == owner.cookie { Ok(file) } else { Err(another_process()) }
}

fn another_process() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "that pid belongs to another process")
}
