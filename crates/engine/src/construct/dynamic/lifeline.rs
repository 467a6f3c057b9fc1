//! Ends this job when a connected one dies, whatever started the two and wherever they run.
//!
//! The roots that joined them keep their socket. Each sends one byte when it disconnects or finalises, and nothing else.
//! The failure of any rank ends its job's root, so a socket that closes without that byte means that the job has died.
//! TCP's probes find a host that has vanished. One sleeping thread watches all the sockets.
//! Jobs whose launcher tells them of each other's deaths have no lifeline.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{MsgFlags, recv, send, setsockopt, sockopt};
use once_cell::sync::OnceCell;

use crate::runtime::worker::{self, Role};
use crate::runtime::{self, Job};
use crate::sys::sync::Mutex;

/// How long a death is left to a launcher that runs both jobs, since that knows the cause.
const DEFERENCE: Duration = Duration::from_secs(1);

/// How many probes go unanswered before a host counts as gone.
const PROBES: u32 = 4;

/// The longest time between probes that Linux takes, in seconds.
const LONGEST_INTERVAL: u64 = 32767;

struct Lifeline {
    socket: OwnedFd,
    /// The other root's job, and what messages call that process.
    job: u64,
    title: String,
}

/// By a number that is never used again.
static LINES: Mutex<(u64, BTreeMap<u64, Lifeline>)> = Mutex::new((0, BTreeMap::new()));

static WATCHED: OnceCell<Epoll> = OnceCell::new();

/// Watches `socket`, which leads to the process `title` of `job`.
pub fn hold(socket: OwnedFd, job: u64, title: String) -> io::Result<()> {
    let watched = WATCHED.get_or_try_init(|| {
        let watched = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        worker::spawn("skein-lifeline", Role::Worker, |_| watch(WATCHED.wait())).map(|_| watched)
    })?;
    // A Unix socket refuses these options, and needs none.
    let _ = start_probing(&socket);
    // One line between two processes is enough, however often they connect.
    cut_where(|line| line.job == job && line.title == title);
    let (count, lines) = &mut *LINES.lock();
    *count += 1;
    watched.add(&socket, EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, *count))?;
    lines.insert(*count, Lifeline { socket, job, title });
    Ok(())
}

/// Tells the jobs that `is_meant` that this process no longer depends on them, nor they on it.
pub fn cut(is_meant: impl Fn(u64) -> bool) {
    cut_where(|line| is_meant(line.job));
}

fn cut_where(is_meant: impl Fn(&Lifeline) -> bool) {
    LINES.lock().1.retain(|_, line| {
        let is_cut = is_meant(line);
        if is_cut {
            // The other end may have gone first.
            let _ = send(line.socket.as_raw_fd(), &[0], MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL);
        }
        !is_cut
    });
}

pub(super) fn start_probing(socket: &OwnedFd) -> nix::Result<()> {
    let limit = skein_settings::get().launcher.host_timeout;
    let interval = (limit / (PROBES + 1)).as_secs().clamp(1, LONGEST_INTERVAL) as u32;
    setsockopt(socket, sockopt::TcpKeepIdle, &interval)?;
    setsockopt(socket, sockopt::TcpKeepInterval, &interval)?;
    setsockopt(socket, sockopt::TcpKeepCount, &PROBES)?;
    setsockopt(socket, sockopt::KeepAlive, &!limit.is_zero())
}

fn watch(watched: &Epoll) {
    let mut events = [EpollEvent::empty()];
    loop {
        match watched.wait(&mut events, EpollTimeout::NONE) {
            Ok(1) => inspect(events[0].data()),
            Ok(_) | Err(Errno::EINTR) => {}
            // The program has closed the descriptor.
            Err(_) => return,
        }
    }
}

fn inspect(number: u64) {
    let hear = |line: &Lifeline| recv(line.socket.as_raw_fd(), &mut [0], MsgFlags::MSG_DONTWAIT);
    let heard = LINES.lock().1.get(&number).map(hear);
    let fate = match heard {
        None | Some(Ok(1..)) => None,
        Some(Ok(0) | Err(Errno::ECONNRESET)) => Some("has ended without MPI_Comm_disconnect or MPI_Finalize"),
        Some(Err(_)) => Some("no longer answers (SKEIN_HOST_TIMEOUT)"),
    };
    if fate.is_some() {
        thread::sleep(DEFERENCE);
    }
    // This process may have disconnected meanwhile.
    let line = LINES.lock().1.remove(&number);
    if let Some((Lifeline { title, .. }, fate)) = line.zip(fate) {
        runtime::report(format_args!("{title}, of a connected job, {fate}, so this job ends too"));
        match Job::get().and_then(Job::client).filter(|client| client.launcher().is_some()) {
            // Our launcher gives every rank its grace period, this one included.
            Some(client) => client.abort(1),
            None => runtime::abort(1),
        }
    }
}
