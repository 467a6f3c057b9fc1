//! The PMI sockets of a host's ranks. They carry bytes here; the server gives those a meaning.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::poll::{PollFd, PollFlags};
use nix::unistd::getpid;
use skein_pmi::is_same_user;

use super::keys::{Keys, Step};
use crate::events;
use crate::protocol::Report;
use crate::server::BACKLOG;

pub struct Sockets {
    /// The abstract name of the listener, for ranks whose wrapper has closed their socket.
    pub address: String,
    listener: Option<UnixListener>,
    connections: BTreeMap<usize, Connection>,
    opened: usize,
    /// Only an agent has them.
    keys: Option<Keys>,
}

struct Connection {
    socket: UnixStream,
    /// `None` if it came from the listener.
    process: Option<usize>,
    unsent: Vec<u8>,
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Listener,
    Connection(usize),
}

impl Sockets {
    pub fn new(is_agent: bool) -> io::Result<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let address = format!("skein-{}-{:x}", getpid(), now.as_nanos());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&address)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            address,
            listener: Some(listener),
            connections: BTreeMap::new(),
            opened: 0,
            keys: is_agent.then(Keys::default),
        })
    }

    pub fn add(&mut self, socket: UnixStream, process: Option<usize>, reports: &mut Vec<Report>) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        self.connections.insert(self.opened, Connection { socket, process, unsent: Vec::new() });
        reports.push(Report::Opened { connection: self.opened, process });
        self.opened += 1;
        Ok(())
    }

    /// The process to which a connection was given.
    pub fn process(&self, source: Source) -> Option<usize> {
        let Source::Connection(number) = source else { return None };
        self.connections.get(&number)?.process
    }

    /// Passes on a reply of the server.
    pub fn reply(&mut self, number: usize, bytes: &[u8], reports: &mut Vec<Report>) {
        self.send(number, bytes);
        let steps = self.keys.as_mut().map(|keys| keys.on_reply(number, bytes));
        self.take_steps(steps.into_iter().flatten(), reports);
    }

    /// Closes a connection that the server answers no more.
    pub fn hang_up(&mut self, number: usize, reports: &mut Vec<Report>) {
        self.close(number);
        let steps = self.keys.as_mut().map(|keys| keys.give_up(number));
        self.take_steps(steps.into_iter().flatten(), reports);
    }

    fn take_steps(&mut self, steps: impl IntoIterator<Item = Step>, reports: &mut Vec<Report>) {
        for step in steps {
            match step {
                Step::Forward(connection, bytes) => reports.push(Report::Request { connection, bytes }),
                Step::Reply(connection, bytes) => self.send(connection, &bytes),
            }
        }
    }

    fn send(&mut self, number: usize, bytes: &[u8]) {
        if let Some(connection) = self.connections.get_mut(&number) {
            connection.unsent.extend_from_slice(bytes);
            connection.flush();
        }
    }

    fn close(&mut self, number: usize) {
        self.connections.remove(&number);
    }

    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let connections = self.connections.iter().map(|(number, Connection { socket, unsent, .. })| {
            (Source::Connection(*number), PollFd::new(socket.as_fd(), events::duplex(unsent.is_empty())))
        });
        connections.chain(
            self.listener.iter().map(|listener| (Source::Listener, PollFd::new(listener.as_fd(), PollFlags::POLLIN))),
        )
    }

    pub fn on_ready(&mut self, source: Source, reports: &mut Vec<Report>) {
        match source {
            Source::Listener => self.accept(reports),
            Source::Connection(number) => self.read(number, reports),
        }
    }

    /// Reads a process's last requests, such as an abort just before its exit.
    pub fn catch_up(&mut self, process: usize, reports: &mut Vec<Report>) {
        let suspects = self.connections.iter().filter(|(_, it)| it.process.is_none_or(|owner| owner == process));
        Vec::from_iter(suspects.map(|(number, _)| *number)).into_iter().for_each(|number| self.read(number, reports));
    }

    fn accept(&mut self, reports: &mut Vec<Report>) {
        match self.listener.as_ref().map(UnixListener::accept) {
            // On failure the socket closes, which tells the other end.
            Some(Ok((socket, _))) if is_same_user(&socket) => drop(self.add(socket, None, reports)),
            // Out of descriptors: refuse callers, rather than keep them waiting.
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => self.listener = None,
            _ => {}
        }
    }

    fn read(&mut self, number: usize, reports: &mut Vec<Report>) {
        let Some(connection) = self.connections.get_mut(&number) else { return };
        connection.flush();
        let is_flooded = connection.unsent.len() > BACKLOG;
        let mut bytes = [0; 16 << 10];
        match connection.socket.read(&mut bytes) {
            Ok(length) if length > 0 && !is_flooded => {
                // Only the server knows whether a connection from the listener belongs to the job.
                let step = match self.keys.as_mut().filter(|_| connection.process.is_some()) {
                    Some(keys) => keys.on_request(number, bytes[..length].into()),
                    None => Some(Step::Forward(number, bytes[..length].into())),
                };
                self.take_steps(step, reports);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => {
                self.close(number);
                reports.push(Report::Closed { connection: number, is_flooded });
            }
        }
    }
}

impl Connection {
    fn flush(&mut self) {
        // If the rank has gone, the next read will tell.
        let _ = events::flush(&self.socket, &mut self.unsent);
    }
}
