//! The sockets of `skein status` and `skein debug`: those of clients on this host, and of this host's delegates. Only
//! the job's owner is let in, and not from a container that cannot see the job. The node carries whole lines, and knows nothing of what they say.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::Stdio;

use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{getsockopt, sockopt};
use skein_engine::diagnosis::{self, Post};
use skein_inspect::wire::{self, Member, Roster};
use skein_pmi::is_same_user;

use super::Node;
use crate::protocol::{Report, Tool};
use crate::server::BACKLOG;
use crate::{events, program};

pub struct Tools {
    listener: Option<UnixListener>,
    lines: BTreeMap<Tool, Line>,
    /// How many clients and explainers there have been.
    count: usize,
}

struct Line {
    socket: UnixStream,
    unsent: Vec<u8>,
    unfinished: Vec<u8>,
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Listener,
    Line(Tool),
}

impl Tools {
    /// A job runs without a listener too.
    pub fn new(node: &str) -> Self {
        let address = SocketAddr::from_abstract_name(format!("{node}{}", wire::SOCKET_SUFFIX));
        let listener = address.and_then(|address| UnixListener::bind_addr(&address)).ok();
        Self { listener: listener.filter(|it| it.set_nonblocking(true).is_ok()), lines: BTreeMap::new(), count: 0 }
    }

    fn add(&mut self, tool: Tool, socket: UnixStream, unsent: Vec<u8>) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        self.lines.insert(tool, Line { socket, unsent, unfinished: Vec::new() });
        Ok(())
    }

    /// Finding source lines may take many seconds, so a thread does it. Without one, the places go untold.
    pub fn explain(&mut self, failures: Vec<(String, Vec<u8>)>) {
        let Ok((ours, mut theirs)) = UnixStream::pair() else { return };
        self.count += 1;
        let _ = self.add(Tool::Explainer(self.count), ours, Vec::new());
        let _ = std::thread::Builder::new().spawn(move || {
            let tell =
                |(who, words): &(String, Vec<u8>)| Some(format!("skein: {who} {}\n", diagnosis::explain(words)?));
            failures.iter().filter_map(tell).try_for_each(|text| theirs.write_all(text.as_bytes()))
        });
    }

    pub fn is_explaining(&self) -> bool {
        self.lines.keys().any(|tool| matches!(tool, Tool::Explainer(_)))
    }

    /// No bytes close the socket.
    pub fn send(&mut self, tool: Tool, bytes: &[u8]) {
        if let Some(line) = self.lines.get_mut(&tool) {
            line.unsent.extend(bytes);
            // If the tool has gone, the next read will tell.
            let _ = events::flush(&line.socket, &mut line.unsent);
        }
        if bytes.is_empty() {
            self.lines.remove(&tool);
        }
    }

    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let lines = self.lines.iter().map(|(tool, Line { socket, unsent, .. })| {
            (Source::Line(*tool), PollFd::new(socket.as_fd(), events::duplex(unsent.is_empty())))
        });
        lines.chain(self.listener.iter().map(|it| (Source::Listener, PollFd::new(it.as_fd(), PollFlags::POLLIN))))
    }

    pub fn on_ready(&mut self, source: Source, reports: &mut Vec<Report>) {
        match source {
            Source::Listener => reports.extend(self.accept()),
            Source::Line(tool) => reports.extend(self.read(tool).map(|bytes| Report::FromTool { tool, bytes })),
        }
    }

    fn accept(&mut self) -> Option<Report> {
        match self.listener.as_ref()?.accept() {
            Ok((socket, _)) if is_same_user(&socket) => {
                // Containers that share the network share these names. The pid of one in another reads as 0.
                let pid =
                    getsockopt(&socket, sockopt::PeerCredentials).ok().map(|it| it.pid()).filter(|pid| *pid > 0)?;
                self.count += 1;
                self.add(Tool::Client(self.count), socket, Vec::new()).ok()?;
                return Some(Report::Called { client: self.count, pid });
            }
            // Out of descriptors: refuse callers, rather than keep them waiting.
            Err(error) if error.kind() != ErrorKind::WouldBlock => self.listener = None,
            _ => {}
        }
        None
    }

    fn read(&mut self, tool: Tool) -> Option<Vec<u8>> {
        let line = self.lines.get_mut(&tool)?;
        let _ = events::flush(&line.socket, &mut line.unsent);
        let mut bytes = [0; 64 << 10];
        match line.socket.read(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Ok(length @ 1..) if line.unfinished.len() < BACKLOG => {
                line.unfinished.extend(&bytes[..length]);
                let rest = bytes[..length].iter().rev().position(|byte| *byte == b'\n')?;
                Some(line.unfinished.drain(..line.unfinished.len() - rest).collect())
            }
            _ => self.lines.remove(&tool).map(|_| Vec::new()),
        }
    }
}

impl Node {
    /// A host without ranks needs none, and says at once that its delegate has gone.
    pub(super) fn start_delegate(&mut self, tool: Tool, host: usize) {
        let members = self.running.iter().map(|(pid, rank)| {
            // The delegate inherits the descriptor.
            let file = self.records.as_ref().map(|it| format!("/proc/self/fd/{}", it.descriptor()));
            let post = file.map(|file| Post { records: file.into(), index: rank.record });
            let [job, rank, size] = rank.place;
            Member { job, rank: rank as u32, size: size as u32, pid: pid.as_raw() as u32, post }
        });
        let roster = wire::line(&Roster { host, members: members.collect() });
        let is_needed = !self.running.is_empty();
        let mut start = || {
            let ((ours, theirs), mut command) = (UnixStream::pair()?, program::skein("delegate")?);
            command.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)).stderr(Stdio::null());
            self.family.start_helper(command)?;
            self.tools.add(tool, ours, roster.clone())
        };
        let outcome = is_needed.then(&mut start);
        if let Some(Err(error)) = &outcome {
            self.reports.push(Report::Say(format!("cannot run skein on {}: {error}", crate::hosts::own_name())));
        }
        if !matches!(outcome, Some(Ok(()))) {
            self.reports.push(Report::FromTool { tool, bytes: Vec::new() });
        }
    }
}
