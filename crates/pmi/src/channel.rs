//! The socket to the launcher, shared by a process's threads.
//!
//! Replies carry no request number, only a command that tells the kind of request. So at most one request of each kind
//! is outstanding, and a reply that one thread reads for another waits in `arrived`. No lock is held while waiting.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, getsockopt, recv, send, sockopt};
use nix::unistd::geteuid;

use crate::sync::{Mutex, MutexGuard};
use crate::wire::{Framer, Message};

/// Work to do while the launcher's reply is awaited. It returns whether it did any, and is then called again at once;
/// otherwise after a millisecond. It may make requests of other kinds than the one that waits.
pub type Idle<'a> = Option<&'a mut dyn FnMut() -> bool>;

/// How long a thread without idle work sleeps, in ms, before it looks whether another thread has read its reply.
const LONGEST_SLEEP: u8 = 20;

/// Whether the other end of a Unix socket belongs to this user. Anybody can reach an abstract socket, so ask.
pub fn is_same_user(socket: &impl AsFd) -> bool {
    getsockopt(socket, sockopt::PeerCredentials).is_ok_and(|peer| peer.uid() == geteuid().as_raw())
}

pub(crate) struct Channel {
    socket: OwnedFd,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    framer: Framer,
    /// The commands of the replies that are outstanding.
    awaited: Vec<&'static str>,
    arrived: Vec<Message>,
}

impl Channel {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, state: Mutex::default() }
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    /// Sends `request`, which may be empty, and waits for the reply whose command is `reply`.
    pub fn call(&self, request: impl ToString, reply: &'static str, mut idle: Idle) -> io::Result<Message> {
        let mut state = self.lock();
        while state.awaited.contains(&reply) {
            drop(state);
            self.pause(&mut idle, 1);
            state = self.lock();
        }
        self.send(&request.to_string())?;
        state.awaited.push(reply);
        loop {
            if let Some(outcome) = self.receive(&mut state, reply).transpose() {
                state.awaited.retain(|awaited| *awaited != reply);
                return outcome;
            }
            drop(state);
            self.pause(&mut idle, LONGEST_SLEEP);
            state = self.lock();
        }
    }

    /// Takes no lock, so that a process can always abort.
    pub fn send(&self, text: &str) -> io::Result<()> {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            match send(self.socket.as_raw_fd(), rest, MsgFlags::MSG_NOSIGNAL) {
                Ok(sent) => rest = &rest[sent..],
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                Err(errno) => {
                    return Err(io::Error::other(format!("the launcher cannot be reached: {}", errno.desc())));
                }
            }
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn receive(&self, state: &mut State, reply: &str) -> io::Result<Option<Message>> {
        if let Some(at) = state.arrived.iter().position(|message| message.command() == reply) {
            return Ok(Some(state.arrived.remove(at)));
        }
        let mut bytes = [0; 4096];
        loop {
            while let Some(message) = state.framer.take() {
                if message.command() == reply {
                    return Ok(Some(message));
                } else if !state.awaited.contains(&message.command()) {
                    let text = message.to_string();
                    return Err(io::Error::other(format!("the launcher sent {:?} instead of {reply}", text.trim())));
                }
                state.arrived.push(message);
            }
            match recv(self.socket.as_raw_fd(), &mut bytes, MsgFlags::MSG_DONTWAIT) {
                Ok(0) => return Err(io::Error::other("the launcher has closed its connection")),
                Ok(length) => state.framer.feed(&bytes[..length]),
                Err(Errno::EINTR | Errno::EAGAIN) => return Ok(None),
                Err(errno) => return Err(io::Error::other(format!("the launcher cannot be heard: {}", errno.desc()))),
            }
        }
    }

    fn pause(&self, idle: &mut Idle, milliseconds: u8) {
        let timeout = idle.as_mut().map_or(milliseconds, |work| u8::from(!work()));
        // Whatever ends the wait, a signal included, the caller looks again.
        let _ = poll(&mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)], PollTimeout::from(timeout));
    }
}
