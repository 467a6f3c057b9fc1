//! Merges the ranks' output into whole lines.
//!
//! A *stream* is one rank's pipe, and a *sink* is a file that streams go to. A stream's complete lines pass at once.
//! An unfinished line is held for a while and then shown, since it may be a prompt; it is then *open*, and the sink's
//! other streams wait for its end, though not for ever. Without labels, no byte is added or lost.
//!
//! Nothing here blocks. A sink that is not being read stops its streams, and so in the end their ranks.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// How long an unfinished line of the rank that reads standard input is held: too short for a person to notice.
const PROMPT_DELAY: Duration = Duration::from_millis(50);

/// The same for other ranks. It is longer so that a prompt goes first.
const DELAY: Duration = Duration::from_millis(500);

/// How long lines wait behind another stream's open line.
const PATIENCE: Duration = Duration::from_secs(2);

/// The most bytes that wait in a stream or a sink before reading stops.
const BACKLOG: usize = 256 << 10;

/// A pipe that polls as writable takes this much without blocking, and in one piece.
const ATOMIC: usize = libc::PIPE_BUF;

pub struct Output {
    sinks: Vec<Sink>,
    streams: Vec<Stream>,
    /// The sinks of the launcher's standard output and standard error. They are one if those are the same file.
    pub standard: [usize; 2],
    buffer: Vec<u8>,
    /// The first failure to write, other than to a closed pipe.
    error: Option<io::Error>,
}

struct Sink {
    file: File,
    /// Its device and inode.
    identity: (u64, u64),
    can_block: bool,
    queue: VecDeque<u8>,
    /// The stream whose line is unfinished, and when that last grew by much.
    open_line: Option<(usize, Instant)>,
    /// How many streams have gone here.
    streams: usize,
    state: SinkState,
}

#[derive(PartialEq)]
enum SinkState {
    Working,
    /// Its reader has left. The streams are closed in turn, so that ranks get SIGPIPE as in any pipeline.
    Abandoned,
    /// Writing failed; output is dropped.
    Failed,
}

struct Stream {
    process: usize,
    /// `None` after its end.
    pipe: Option<PipeReader>,
    sink: usize,
    label: String,
    may_prompt: bool,
    held: Vec<u8>,
    /// How many held bytes are complete lines.
    complete: usize,
    /// When the first of those, or else the unfinished line, arrived.
    since: Instant,
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Stream(usize),
    Sink,
}

impl Output {
    pub fn new() -> io::Result<Self> {
        let mut output =
            Self { sinks: Vec::new(), streams: Vec::new(), standard: [0; 2], buffer: vec![0; 64 << 10], error: None };
        output.standard[0] = output.sink(io::stdout().as_fd().try_clone_to_owned()?.into())?;
        output.standard[1] = output.sink(io::stderr().as_fd().try_clone_to_owned()?.into())?;
        Ok(output)
    }

    /// The sink that writes to `file`.
    pub fn sink(&mut self, file: File) -> io::Result<usize> {
        let metadata = file.metadata()?;
        let identity = (metadata.dev(), metadata.ino());
        Ok(self.sinks.iter().position(|sink| sink.identity == identity).unwrap_or_else(|| {
            let (can_block, queue) = (!metadata.is_file(), VecDeque::new());
            self.sinks.push(Sink {
                file,
                identity,
                can_block,
                queue,
                open_line: None,
                streams: 0,
                state: SinkState::Working,
            });
            self.sinks.len() - 1
        }))
    }

    /// Makes a stream, and gives the end that the rank writes.
    pub fn stream(&mut self, process: usize, sink: usize, label: String, may_prompt: bool) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let (pipe, held) = (Some(reader), Vec::new());
        self.streams.push(Stream { process, pipe, sink, label, may_prompt, held, complete: 0, since: Instant::now() });
        self.sinks[sink].streams += 1;
        Ok(writer)
    }

    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let streams = self.streams.iter().enumerate().filter(|(_, stream)| self.has_room(stream));
        let streams =
            streams.filter_map(|(index, stream)| Some((Source::Stream(index), stream.pipe.as_ref()?.as_fd())));
        let sinks = self.sinks.iter().filter(|sink| !sink.queue.is_empty());
        streams
            .map(|(source, pipe)| (source, PollFd::new(pipe, PollFlags::POLLIN)))
            .chain(sinks.map(|sink| (Source::Sink, PollFd::new(sink.file.as_fd(), PollFlags::POLLOUT))))
    }

    pub fn on_ready(&mut self, source: Source) {
        if let Source::Stream(index) = source {
            self.read(index);
        }
    }

    /// When [`Output::advance`] next has something to do without an event.
    pub fn deadline(&self) -> Option<Instant> {
        (0..self.streams.len()).filter_map(|index| self.due(index)).min()
    }

    /// Passes on what is due, and writes what the sinks will take.
    pub fn advance(&mut self) {
        let now = Instant::now();
        for index in 0..self.streams.len() {
            let stream = &self.streams[index];
            if self.sinks[stream.sink].state == SinkState::Abandoned {
                self.streams[index].pipe = None;
            }
            if self.due(index).is_some_and(|due| due <= now) {
                let stream = &self.streams[index];
                self.pass(index, if stream.complete > 0 { stream.complete } else { stream.held.len() });
            }
        }
        for sink in &mut self.sinks {
            if let Err(error) = sink.write() {
                sink.queue.clear();
                sink.state =
                    if error.kind() == ErrorKind::BrokenPipe { SinkState::Abandoned } else { SinkState::Failed };
                self.error = self.error.take().or((sink.state == SinkState::Failed).then_some(error));
            }
        }
    }

    /// Why output was lost, once.
    pub fn take_error(&mut self) -> Option<io::Error> {
        self.error.take()
    }

    /// Whether the reader of a sink has left.
    pub fn is_abandoned(&self) -> bool {
        self.sinks.iter().any(|sink| sink.state == SinkState::Abandoned)
    }

    /// Passes on all that a process has written so far, so that a message about it comes after its last words.
    pub fn catch_up(&mut self, process: usize) {
        for index in 0..self.streams.len() {
            if self.streams[index].process == process {
                self.drain(index);
                self.pass(index, self.streams[index].held.len());
            }
        }
    }

    /// Prints a message of the launcher on a line of its own.
    pub fn say(&mut self, message: &str) {
        let sink = &mut self.sinks[self.standard[1]];
        let start = if sink.open_line.take().is_some() { "\n" } else { "" };
        sink.queue.extend(format!("{start}skein: {message}\n").bytes());
    }

    /// Takes what the pipes still hold and closes them. For when no rank is left.
    pub fn close(&mut self) {
        for index in 0..self.streams.len() {
            self.drain(index);
            self.streams[index].pipe = None;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.streams.iter().all(|stream| stream.held.is_empty()) && self.sinks.iter().all(|sink| sink.queue.is_empty())
    }

    fn has_room(&self, stream: &Stream) -> bool {
        stream.held.len() < BACKLOG && self.sinks[stream.sink].queue.len() < BACKLOG
    }

    fn drain(&mut self, index: usize) {
        // A pipe holds at most 1 MiB; the bound is against a writer that is still at work.
        let reads = (1 << 20) / self.buffer.len();
        (0..reads).find(|_| !self.read(index));
    }

    /// Whether anything was read.
    fn read(&mut self, index: usize) -> bool {
        let stream = &mut self.streams[index];
        let bytes = match stream.pipe.as_mut().map(|pipe| pipe.read(&mut self.buffer)) {
            Some(Ok(length)) if length > 0 => &self.buffer[..length],
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => return false,
            _ => {
                stream.pipe = None;
                stream.held.shrink_to_fit();
                return false;
            }
        };
        let line_end = bytes.iter().rposition(|byte| *byte == b'\n');
        if stream.held.is_empty() || (stream.complete == 0 && line_end.is_some()) {
            stream.since = Instant::now();
        }
        stream.complete = line_end.map_or(stream.complete, |at| stream.held.len() + at + 1);
        stream.held.extend_from_slice(bytes);
        true
    }

    /// When a stream's complete lines, or else its unfinished one, should be passed on.
    fn due(&self, index: usize) -> Option<Instant> {
        let stream = &self.streams[index];
        if stream.held.is_empty() {
            return None;
        }
        let sink = &self.sinks[stream.sink];
        let is_ready = stream.complete > 0 || stream.pipe.is_none() || stream.held.len() >= BACKLOG;
        let can_go_on = |owner: usize| self.streams[owner].pipe.is_some() || !self.streams[owner].held.is_empty();
        match sink.open_line {
            Some((owner, _)) if owner == index => Some(stream.since),
            Some((owner, grown)) if can_go_on(owner) => {
                (is_ready || stream.may_prompt).then(|| stream.since.max(grown) + PATIENCE)
            }
            _ if is_ready || sink.streams == 1 => Some(stream.since),
            _ => Some(stream.since + if stream.may_prompt { PROMPT_DELAY } else { DELAY }),
        }
    }

    /// Moves a stream's first `length` bytes, which are at least its complete lines, to its sink.
    fn pass(&mut self, index: usize, length: usize) {
        let stream = &mut self.streams[index];
        let sink = &mut self.sinks[stream.sink];
        let Some(last) = stream.held[..length].last().copied() else { return };
        let continued = sink.open_line.filter(|(owner, _)| *owner == index);
        if sink.open_line.is_some() && continued.is_none() && (!stream.label.is_empty() || sink.file.is_terminal()) {
            sink.queue.push_back(b'\n');
        }
        if stream.label.is_empty() {
            sink.queue.extend(&stream.held[..length]);
        } else {
            for (number, line) in stream.held[..length].split_inclusive(|byte| *byte == b'\n').enumerate() {
                if number > 0 || continued.is_none() {
                    sink.queue.extend(stream.label.as_bytes());
                }
                sink.queue.extend(line);
            }
        }
        // A long line that is streaming through keeps the others waiting; a row of dots does not.
        let grown = continued.filter(|_| length < ATOMIC).map_or_else(Instant::now, |(_, grown)| grown);
        sink.open_line = (last != b'\n').then_some((index, grown));
        stream.held.drain(..length);
        stream.complete = 0;
        stream.since = Instant::now();
    }
}

impl Sink {
    fn write(&mut self) -> io::Result<()> {
        if self.state != SinkState::Working {
            self.queue.clear();
        }
        while !self.queue.is_empty() {
            let mut bytes: &[u8] = self.queue.make_contiguous();
            if self.can_block {
                if poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO)? == 0 {
                    break;
                }
                if let Some(most) = bytes.get(..ATOMIC) {
                    bytes = most.iter().rposition(|byte| *byte == b'\n').map_or(most, |at| &most[..=at]);
                }
            }
            match self.file.write(bytes) {
                Ok(written) => drop(self.queue.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
