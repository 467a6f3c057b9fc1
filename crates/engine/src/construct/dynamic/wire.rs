//! Short messages over a socket between two roots. Waiting here drives progress, and no byte past a message is read.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv, send};

use crate::base::error::Result;
use crate::object::Team;
use crate::progress;

/// Starts every message, so that a stranger's bytes are not taken for a length.
const MAGIC: [u8; 4] = *b"Skn2";

/// Room for the addresses of a million ranks.
const LONGEST: usize = 256 << 20;

thread_local! {
    /// See [`on_behalf_of`].
    static PRINCIPAL: RefCell<Option<Arc<Team>>> = const { RefCell::new(None) };
}

/// Does a root's `work`, whose waits here fail once a fault has made the rest of its team give up.
pub fn on_behalf_of<T>(team: &Arc<Team>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = PRINCIPAL.replace(Some(team.clone()));
    let outcome = work();
    PRINCIPAL.set(outer);
    outcome.map_err(|error| team.check_ongoing().err().unwrap_or(error))
}

/// Repeats `attempt` while it would block, and fails with `TimedOut` at the deadline.
pub fn retry<T>(
    socket: BorrowedFd,
    events: PollFlags,
    deadline: Option<Instant>,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    loop {
        match attempt() {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            outcome => return outcome,
        }
        if PRINCIPAL.with_borrow(|team| team.as_ref().is_some_and(|team| team.check_ongoing().is_err())) {
            return Err(ErrorKind::ConnectionAborted.into());
        }
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Err(ErrorKind::TimedOut.into());
        }
        // Peers' messages do not end this sleep, so it lasts a millisecond. However it ends, the loop tries again.
        let _ = poll(&mut [PollFd::new(socket, events)], PollTimeout::from(u8::from(!progress::poll())));
    }
}

/// A message as it travels.
pub fn framed(message: &[u8]) -> Vec<u8> {
    [&MAGIC, &(message.len() as u32).to_le_bytes(), message].concat()
}

pub fn send_message(socket: BorrowedFd, message: &[u8]) -> io::Result<()> {
    let bytes = framed(message);
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
    let mut sent = 0;
    while sent < bytes.len() {
        sent += retry(socket, PollFlags::POLLOUT, None, || Ok(send(socket.as_raw_fd(), &bytes[sent..], flags)?))?;
    }
    Ok(())
}

pub fn receive_message(socket: BorrowedFd, deadline: Option<Instant>) -> io::Result<Vec<u8>> {
    let foreign = || io::Error::new(ErrorKind::InvalidData, "the other end does not speak Skein MPI's protocol");
    let mut word = [0; 4];
    fill(socket, &mut word, deadline)?;
    if word != MAGIC {
        return Err(foreign());
    }
    fill(socket, &mut word, deadline)?;
    let length = Some(u32::from_le_bytes(word) as usize).filter(|length| *length <= LONGEST).ok_or_else(foreign)?;
    let mut message = vec![0; length];
    fill(socket, &mut message, deadline).map(|()| message)
}

fn fill(socket: BorrowedFd, bytes: &mut [u8], deadline: Option<Instant>) -> io::Result<()> {
    let mut filled = 0;
    while filled < bytes.len() {
        let read = || Ok(recv(socket.as_raw_fd(), &mut bytes[filled..], MsgFlags::MSG_DONTWAIT)?);
        match retry(socket, PollFlags::POLLIN, deadline, read)? {
            0 => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the other end has closed the connection")),
            length => filled += length,
        }
    }
    Ok(())
}
