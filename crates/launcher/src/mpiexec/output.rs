//! Merges the ranks' output into whole lines.
//!
//! A *stream* is what comes from one rank's pipe, and a *sink* is a file that streams go to. Complete lines pass at
//! once. An unfinished line is held for a while and then shown, since it may be a prompt; it is then *open*, and the sink's
//! other streams wait for its end, though not for ever. Without labels, no byte is added or lost.
//!
//! Nothing here blocks. A sink that is not being read stops its streams, and so in the end their ranks.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::hosts::HERE;
use crate::label::Label;
use crate::options::Streams;
use crate::protocol::{Order, WINDOW};

/// How long an unfinished line of the rank that reads standard input is held: too short for a person to notice.
const PROMPT_DELAY: Duration = Duration::from_millis(50);

/// The same for other ranks. It is longer so that a prompt goes first.
const DELAY: Duration = Duration::from_millis(500);

/// How long lines wait behind another stream's open line.
const PATIENCE: Duration = Duration::from_secs(2);

/// The most bytes that wait in a stream or a sink before the nodes get no more receipts.
const BACKLOG: usize = 256 << 10;

/// A pipe that polls as writable takes this much without blocking, and in one piece.
const ATOMIC: usize = libc::PIPE_BUF;

pub struct Output {
    sinks: Vec<Sink>,
    streams: Vec<Stream>,
    /// Includes each stream that holds bytes or is owed a receipt, so that a round need not look at the others.
    busy: BTreeSet<usize>,
    /// The sinks of the launcher's standard output and standard error. They are one if those are the same file.
    pub standard: [usize; 2],
    /// The first failure to write, other than to a closed pipe.
    error: Option<io::Error>,
    /// Whether unfinished lines pass at once.
    is_raw: bool,
    /// What ends standard output.
    epilogue: &'static str,
}

/// Where a stream goes.
#[derive(PartialEq)]
pub struct Route {
    pub sink: usize,
    pub label: Label,
    /// Another sink, which gets its bytes as they are.
    pub copy: Option<usize>,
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
    /// `None` for a helper, such as ssh.
    process: Option<usize>,
    host: usize,
    is_open: bool,
    /// How many of its bytes have had no receipt.
    owed: usize,
    sink: usize,
    label: Label,
    copy: Option<usize>,
    may_prompt: bool,
    held: Vec<u8>,
    /// How many held bytes are complete lines.
    complete: usize,
    /// When the first of those, or else the unfinished line, arrived.
    since: Instant,
}

impl Output {
    pub fn new(options: &Streams) -> io::Result<Self> {
        let (sinks, streams, busy, standard, error, epilogue) = Default::default();
        let mut output = Self { sinks, streams, busy, standard, error, is_raw: options.is_raw, epilogue };
        output.standard[0] = output.sink(io::stdout().as_fd().try_clone_to_owned()?.into())?;
        output.standard[1] = output.sink(io::stderr().as_fd().try_clone_to_owned()?.into())?;
        if options.is_xml {
            output.sinks[output.standard[0]].queue.extend(b"<mpiexec>\n");
            output.epilogue = "</mpiexec>\n";
        }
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

    /// Makes a stream for a pipe on `host`.
    pub fn stream(&mut self, process: Option<usize>, host: usize, route: Route, may_prompt: bool) -> usize {
        let Route { sink, label, copy } = route;
        let (held, complete, owed, since) = (Vec::new(), 0, 0, Instant::now());
        self.streams.push(Stream {
            process,
            host,
            is_open: true,
            owed,
            sink,
            label,
            copy,
            may_prompt,
            held,
            complete,
            since,
        });
        self.sinks[sink].streams += 1;
        self.streams.len() - 1
    }

    /// Makes a stream for a helper's messages.
    pub fn helper_stream(&mut self) -> usize {
        self.stream(None, HERE, Route { sink: self.standard[1], label: Label::None, copy: None }, false)
    }

    /// Takes bytes of a stream, or none at its end.
    pub fn feed(&mut self, index: usize, bytes: &[u8]) {
        self.busy.insert(index);
        let stream = &mut self.streams[index];
        let line_end = bytes.iter().rposition(|byte| *byte == b'\n');
        if stream.held.is_empty() || (stream.complete == 0 && line_end.is_some()) {
            stream.since = Instant::now();
        }
        stream.complete = line_end.map_or(stream.complete, |at| stream.held.len() + at + 1);
        stream.held.extend_from_slice(bytes);
        stream.copy.into_iter().for_each(|copy| self.sinks[copy].queue.extend(bytes));
        stream.owed += bytes.len();
        if bytes.is_empty() {
            stream.is_open = false;
            stream.held.shrink_to_fit();
        }
    }

    /// Tells the nodes which streams have room again, and which have lost their reader.
    pub fn take_orders(&mut self) -> Vec<(usize, Order)> {
        if self.is_abandoned() {
            self.busy.extend((0..self.streams.len()).filter(|&index| self.streams[index].is_open));
        }
        let orders = self.busy.iter().filter_map(|&index| {
            let stream = Some(&mut self.streams[index]).filter(|stream| stream.is_open)?;
            let sink = &self.sinks[stream.sink];
            // A helper must not die of SIGPIPE.
            if sink.state == SinkState::Abandoned && stream.process.is_some() {
                stream.is_open = false;
                return Some((stream.host, Order::Abandon { stream: index }));
            }
            let is_due = stream.owed >= WINDOW / 2 && stream.held.len() < BACKLOG && sink.queue.len() < BACKLOG;
            is_due.then(|| (stream.host, Order::Receipt { stream: index, length: std::mem::take(&mut stream.owed) }))
        });
        let orders = orders.collect();
        self.busy.retain(|&index| {
            let stream = &self.streams[index];
            !stream.held.is_empty() || (stream.is_open && stream.owed >= WINDOW / 2)
        });
        orders
    }

    /// The sinks that have something to write.
    pub fn watched(&self) -> impl Iterator<Item = PollFd<'_>> {
        let sinks = self.sinks.iter().filter(|sink| !sink.queue.is_empty());
        sinks.map(|sink| PollFd::new(sink.file.as_fd(), PollFlags::POLLOUT))
    }

    /// When [`Output::advance`] next has something to do without an event.
    pub fn deadline(&self) -> Option<Instant> {
        self.busy.iter().filter_map(|&index| self.due(index)).min()
    }

    /// Passes on what is due, and writes what the sinks will take.
    pub fn advance(&mut self) {
        let now = Instant::now();
        for index in Vec::from_iter(self.busy.iter().copied()) {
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
        self.pass_all(Some(process));
    }

    pub fn catch_up_with_helpers(&mut self) {
        self.pass_all(None);
    }

    /// Prints a message of the launcher on a line of its own.
    pub fn say(&mut self, message: &str) {
        self.show(&format!("skein: {message}\n"));
    }

    /// Prints whole lines of the launcher's as they are.
    pub fn show(&mut self, lines: &str) {
        let sink = &mut self.sinks[self.standard[1]];
        if !lines.is_empty() && sink.open_line.take().is_some() {
            sink.queue.push_back(b'\n');
        }
        sink.queue.extend(lines.bytes());
    }

    /// Ends every stream. For when no node has more to say.
    pub fn close(&mut self) {
        self.streams.iter_mut().for_each(|stream| stream.is_open = false);
        if !self.epilogue.is_empty() {
            (0..self.streams.len()).for_each(|index| self.pass(index, self.streams[index].held.len()));
            self.sinks[self.standard[0]].queue.extend(std::mem::take(&mut self.epilogue).bytes());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.streams.iter().all(|stream| stream.held.is_empty()) && self.sinks.iter().all(|sink| sink.queue.is_empty())
    }

    fn pass_all(&mut self, process: Option<usize>) {
        for index in 0..self.streams.len() {
            if self.streams[index].process == process {
                self.pass(index, self.streams[index].held.len());
            }
        }
    }

    /// When a stream's complete lines, or else its unfinished one, should be passed on.
    fn due(&self, index: usize) -> Option<Instant> {
        let stream = &self.streams[index];
        if stream.held.is_empty() {
            return None;
        }
        let sink = &self.sinks[stream.sink];
        let is_ready = stream.complete > 0 || !stream.is_open || stream.held.len() >= BACKLOG;
        let can_go_on = |owner: usize| self.streams[owner].is_open || !self.streams[owner].held.is_empty();
        match sink.open_line {
            _ if self.is_raw => Some(stream.since),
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
        if length == 0 {
            return;
        }
        let continued = sink.open_line.filter(|(owner, _)| *owner == index);
        if sink.open_line.is_some() && continued.is_none() && (stream.label != Label::None || sink.file.is_terminal()) {
            sink.queue.push_back(b'\n');
        }
        let is_unfinished = stream.label.write(&stream.held[..length], continued.is_some(), &mut sink.queue);
        // A long line that is streaming through keeps the others waiting; a row of dots does not.
        let grown = continued.filter(|_| length < ATOMIC).map_or_else(Instant::now, |(_, grown)| grown);
        sink.open_line = is_unfinished.then_some((index, grown));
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
