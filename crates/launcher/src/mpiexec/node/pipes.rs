//! The pipes of a host's ranks: their output, and their input if the supervisor relays that.
//!
//! A pipe is read only as far as the supervisor has room, so output that nobody takes stops its rank in the end, and
//! never holds up another message.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};

use crate::events;
use crate::protocol::{Report, WINDOW};

/// The most bytes of one read.
const PIECE: usize = 64 << 10;

/// The most bytes that a pipe holds.
const CAPACITY: usize = 1 << 20;

#[derive(Default)]
pub struct Pipes {
    /// Each stream's pipe, and how many of its bytes have had no receipt.
    streams: BTreeMap<usize, (PipeReader, usize)>,
    /// The pipe to each reader, and what has not gone into it.
    inputs: Vec<(PipeWriter, Vec<u8>)>,
    buffer: Vec<u8>,
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Stream(usize),
    Input,
}

impl Pipes {
    /// Makes a stream's pipe, and gives the end that the rank writes.
    pub fn add(&mut self, stream: usize) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        self.streams.insert(stream, (reader, 0));
        Ok(writer)
    }

    /// Makes the pipe for standard input, and gives the end that the rank reads.
    pub fn open_input(&mut self) -> io::Result<PipeReader> {
        let (reader, writer) = io::pipe()?;
        fcntl(&writer, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        self.inputs.push((writer, Vec::new()));
        Ok(reader)
    }

    /// No bytes end the input.
    pub fn feed_input(&mut self, bytes: Vec<u8>, reports: &mut Vec<Report>) {
        if bytes.is_empty() {
            return self.inputs.clear();
        }
        self.inputs.iter_mut().for_each(|(_, unsent)| unsent.clone_from(&bytes));
        self.flush_input(reports);
    }

    /// The next piece is asked for once every reader has taken this one, or has closed its end.
    fn flush_input(&mut self, reports: &mut Vec<Report>) {
        self.inputs.retain_mut(|(pipe, unsent)| events::flush(&*pipe, unsent).is_ok());
        if self.inputs.iter().all(|(_, unsent)| unsent.is_empty()) {
            reports.push(Report::InputTaken { wants_more: !self.inputs.is_empty() });
        }
    }

    pub fn on_receipt(&mut self, stream: usize, length: usize) {
        self.streams.entry(stream).and_modify(|(_, ahead)| *ahead -= length);
    }

    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let streams = self.streams.iter().filter(|(_, (_, ahead))| *ahead < WINDOW);
        let input = self.inputs.iter().filter(|(_, unsent)| !unsent.is_empty());
        streams
            .map(|(stream, (pipe, _))| (Source::Stream(*stream), PollFd::new(pipe.as_fd(), PollFlags::POLLIN)))
            .chain(input.map(|(pipe, _)| (Source::Input, PollFd::new(pipe.as_fd(), PollFlags::POLLOUT))))
    }

    pub fn on_ready(&mut self, source: Source, reports: &mut Vec<Report>) {
        match source {
            Source::Stream(stream) => drop(self.read(stream, reports)),
            Source::Input if self.inputs.iter().any(|(_, unsent)| !unsent.is_empty()) => self.flush_input(reports),
            Source::Input => {}
        }
    }

    /// Reports all that a stream's pipe holds, with or without room.
    pub fn drain(&mut self, stream: usize, reports: &mut Vec<Report>) {
        // The bound is against a writer that is still at work.
        (0..CAPACITY / PIECE).find(|_| !self.read(stream, reports));
    }

    /// The rank gets SIGPIPE when it next writes.
    pub fn close(&mut self, stream: usize) {
        self.streams.remove(&stream);
    }

    /// The streams that have not ended.
    pub fn open_streams(&self) -> impl Iterator<Item = usize> {
        self.streams.keys().copied()
    }

    /// Reports what the pipes still hold and closes them. For when no rank is left.
    pub fn close_all(&mut self, reports: &mut Vec<Report>) {
        Vec::from_iter(self.open_streams()).into_iter().for_each(|stream| self.drain(stream, reports));
        self.streams.clear();
    }

    /// Whether anything was read.
    fn read(&mut self, stream: usize, reports: &mut Vec<Report>) -> bool {
        let Some((pipe, ahead)) = self.streams.get_mut(&stream) else { return false };
        self.buffer.resize(PIECE, 0);
        let length = match pipe.read(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return false,
            outcome => outcome.unwrap_or(0),
        };
        *ahead += length;
        reports.push(Report::Output { stream, bytes: self.buffer[..length].into() });
        if length == 0 {
            self.close(stream);
        }
        length > 0
    }
}
