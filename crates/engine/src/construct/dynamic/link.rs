//! Makes an intercommunicator's team from two groups whose roots have a socket between them.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{SockType, getsockopt, sockopt};

use super::lifeline;
use super::listener::Listener;
use super::port::{self, deadline_after};
use super::wire::{on_behalf_of, receive_message, send_message};
use crate::base::error::{Class, Error, Result};
use crate::coll::Purpose;
use crate::construct::bridge::{Swap, bridge};
use crate::error;
use crate::object::Team;
use crate::runtime::{self, Job, deaths};
use crate::transport::Peer;
use crate::transport::shm::handover;

/// How often the end of a join that has opened a port looks whether the other has given up calling it.
const GLANCE: Duration = Duration::from_millis(10);

/// How long that other end waits to be accepted.
const CALLING: Duration = Duration::from_secs(30);

/// A stream socket to the other root.
pub struct Line {
    pub socket: OwnedFd,
    /// Both ends may speak first only if their messages fit in the socket's buffers.
    pub speaks_first: bool,
    /// The class of its failures.
    pub class: Class,
}

impl Line {
    fn exchange(&self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let socket = self.socket.as_fd();
        if self.speaks_first {
            return send_message(socket, bytes).and_then(|()| receive_message(socket, None));
        }
        let theirs = receive_message(socket, None)?;
        send_message(socket, bytes).map(|()| theirs)
    }

    /// Keeps a socket to the other root as a lifeline, if that is of another job. The user's socket cannot be kept.
    fn secure(self, is_ours: bool) -> io::Result<()> {
        let me = Peer::me().address();
        let title = format!("rank {} on {} (pid {})", me.rank, runtime::host_name(), me.pid);
        let answer = self.exchange(&[&me.job.to_le_bytes(), title.as_bytes()].concat())?;
        let (job, title) = answer.split_first_chunk().ok_or(ErrorKind::InvalidData)?;
        let job = u64::from_le_bytes(*job);
        let line = match is_ours {
            _ if job == me.job => None,
            true => Some(self),
            false if me.job < job => self.offer_another()?,
            false => self.take_another()?,
        };
        line.map_or(Ok(()), |line| lifeline::hold(line.socket, job, String::from_utf8_lossy(title).into()))
    }

    /// A second line between the same processes, through a port of this one. A firewall may prevent it.
    fn offer_another(&self) -> io::Result<Option<Self>> {
        let port = Listener::new(skein_settings::get().dynamic.ports)?;
        send_message(self.socket.as_fd(), port.name.to_string().as_bytes())?;
        let has_answered = || poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO);
        let mut line = None;
        while line.is_none() && has_answered() != Ok(1) {
            line = port.accept(deadline_after(GLANCE)).ok();
        }
        let has_called = receive_message(self.socket.as_fd(), None)? == [1];
        Ok(line.filter(|_| has_called))
    }

    fn take_another(&self) -> io::Result<Option<Self>> {
        let name = receive_message(self.socket.as_fd(), None)?;
        let line = port::parse(&name).and_then(|name| port::call(&name, CALLING)).ok();
        send_message(self.socket.as_fd(), &[line.is_some().into()]).and(Ok(line))
    }
}

fn failure(class: Class, why: io::Error) -> Error {
    // A root hangs up when it dies, or when one of its group has.
    let has_hung_up =
        matches!(why.kind(), ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
            || matches!(why.raw_os_error(), Some(libc::ETIMEDOUT | libc::EHOSTUNREACH));
    let class = if has_hung_up && deaths::are_announced() { Class::ProcFailed } else { class };
    Error::new(class, format_args!("cannot meet the other group: {why}"))
}

impl Swap for &Line {
    const IS_AWAITED: bool = false;

    fn swap(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.exchange(bytes).map_err(|why| failure(self.class, why))
    }

    fn address(&self) -> Option<IpAddr> {
        let address = TcpStream::from(self.socket.try_clone().ok()?).local_addr().ok()?.ip().to_canonical();
        (!address.is_loopback()).then_some(address)
    }
}

/// [`bridge`] to a group that may belong to another job.
pub fn link(team: &Arc<Team>, root: usize, meet: impl FnOnce() -> Result<Line>) -> Result<Arc<Team>> {
    link_over(team, root, true, meet)
}

fn link_over(team: &Arc<Team>, root: usize, is_ours: bool, meet: impl FnOnce() -> Result<Line>) -> Result<Arc<Team>> {
    let _pursuit = Purpose::Connect.pursue();
    // That job may live in other namespaces. If it does not, a failure here does no harm.
    handover::serve().unwrap_or_else(runtime::report);
    let line = std::cell::OnceCell::new();
    let meet = || {
        let met = meet()?;
        if is_ours && deaths::are_announced() {
            // The other root's host may fall silent. A socket that is not TCP has no probes, and needs none.
            let _ = lifeline::start_probing(&met.socket);
        }
        Ok(line.get_or_init(|| met))
    };
    let linked = on_behalf_of(team, || bridge(team, root, meet))?;
    let is_watched = |peer: Peer| deaths::are_announced_for(peer.global_name().0);
    let needs_lifeline = !linked.group().peers().chain(linked.remote_group().peers()).all(is_watched);
    if let Some(line) = line.into_inner().filter(|_| needs_lifeline) {
        // The rest of the group has the communicator already, so this cannot be an error of the call.
        let class = line.class;
        line.secure(is_ours).unwrap_or_else(|why| runtime::fatal(&failure(class, why)));
    }
    crate::progress::release_outsiders();
    let outsiders = linked.group().peers().chain(linked.remote_group().peers()).filter(|peer| !peer.is_of_our_job());
    let here = outsiders.filter(|peer| peer.site().is_some_and(|site| site.machine == runtime::machine_id()));
    Job::join()?.note_company(here.count());
    Ok(linked)
}

/// `MPI_Comm_join`. `alone` is a team of this process only.
pub fn join(alone: &Arc<Team>, fd: i32) -> Result<Arc<Team>> {
    // SAFETY: the user keeps the descriptor open during the call; if it is not open at all, using it only fails.
    let socket = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) });
    let socket = socket.filter(|socket| getsockopt(socket, sockopt::SockType) == Ok(SockType::Stream));
    let socket = socket.ok_or_else(|| error!(Arg, "fd is {fd}, which is not a stream socket"))?;
    let line = || {
        let socket = socket.try_clone_to_owned().map_err(|why| error!(Other, "{why}"))?;
        Ok(Line { socket, speaks_first: true, class: Class::Other })
    };
    link_over(alone, 0, false, line)
        .map_err(|why| Error::new(why.class(), format_args!("through fd {fd}: {}", why.message())))
}
