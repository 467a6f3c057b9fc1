//! One host's part of a job: its processes, their pipes and their PMI sockets.
//!
//! A node decides nothing and never blocks. It obeys the supervisor's orders and reports what happens, in the same way
//! inside the launcher and inside an agent.

mod family;
mod gpus;
mod hold;
mod keys;
mod pipes;
mod placement;
mod sockets;
mod start;
mod sweeper;
mod tools;

use std::collections::HashMap;
use std::io;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use nix::poll::PollFd;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::Pid;
use skein_engine::runtime::call::Records;
use skein_engine::tool::{Findings, Journals};

use crate::protocol::{Exit, Order, Report};
use family::Family;
use pipes::Pipes;
use placement::Placement;
use sockets::Sockets;
use tools::Tools;

pub struct Node {
    /// What the supervisor has yet to hear.
    pub reports: Vec<Report>,
    is_agent: bool,
    family: Family,
    sockets: Sockets,
    pipes: Pipes,
    tools: Tools,
    /// `None` where there is no memfd; reports then name no call.
    records: Option<Records>,
    journals: Option<Journals>,
    /// Of the first job.
    placement: Placement,
    running: HashMap<Pid, Rank>,
    /// How many ranks have started here.
    started: usize,
    /// The stream of each helper that is running.
    helpers: HashMap<Pid, usize>,
    /// The streams of all helpers, which are no part of the job's output.
    helper_streams: Vec<usize>,
    survives_deaths: bool,
    /// The ends of wrappers that were killed, each behind its process group, until that is empty.
    withheld: Vec<(Pid, Exit)>,
    is_purging: bool,
    is_finishing: bool,
}

struct Rank {
    process: usize,
    streams: [usize; 2],
    record: usize,
    /// Its job, its rank there, and the size of that.
    place: [usize; 3],
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Pipe(pipes::Source),
    Socket(sockets::Source),
    Tool(tools::Source),
}

impl Node {
    /// Call it before any thread starts. Ranks get `signal_mask`.
    pub fn new(signal_mask: SigSet, is_agent: bool) -> io::Result<Self> {
        let sockets = Sockets::new(is_agent)?;
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            reports: vec![Report::Ready { pid: std::process::id(), cpus }],
            is_agent,
            family: Family::new(signal_mask, &sockets.address)?,
            tools: Tools::new(&sockets.address),
            sockets,
            pipes: Pipes::default(),
            records: Records::new().ok(),
            journals: Journals::new().ok(),
            placement: Placement::default(),
            running: HashMap::new(),
            started: 0,
            helpers: HashMap::new(),
            helper_streams: Vec::new(),
            survives_deaths: false,
            withheld: Vec::new(),
            is_purging: false,
            is_finishing: false,
        })
    }

    /// A name that no other node has.
    pub fn name(&self) -> &str {
        &self.sockets.address
    }

    /// Takes the PMI socket of a process that is not our child.
    pub fn adopt(&mut self, socket: UnixStream, process: usize) -> io::Result<()> {
        self.sockets.add(socket, Some(process), &mut self.reports)
    }

    /// Starts a process that is no part of the job, such as ssh. All that it prints goes to `stream`.
    pub fn start_helper(&mut self, mut command: Command, stream: usize) -> io::Result<Pid> {
        let pipe = self.pipes.add(stream)?;
        command.stdout(pipe.try_clone()?).stderr(pipe);
        let pid = self.family.start_helper(command)?;
        self.helpers.insert(pid, stream);
        self.helper_streams.push(stream);
        Ok(pid)
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Start(share) => {
                if let Err(failure) = self.start(&share) {
                    self.reports.push(Report::Failed { job: share.job, failure });
                }
            }
            Order::Discard(processes) => {
                for (pid, _) in self.running.extract_if(|_, rank| processes.contains(&rank.process)) {
                    // It has not been reaped, so the group exists.
                    let _ = killpg(pid, Signal::SIGKILL);
                }
            }
            Order::Kill(process) => {
                for (pid, _) in self.running.iter().filter(|(_, rank)| rank.process == process) {
                    let _ = killpg(*pid, Signal::SIGKILL);
                }
            }
            Order::Signal(number) => self.signal(number, None),
            Order::SignalJob { job, signal } => self.signal(signal, Some(job)),
            Order::Reply { connections, bytes } => {
                connections.into_iter().for_each(|connection| self.sockets.reply(connection, &bytes, &mut self.reports))
            }
            Order::HangUp { connection } => self.sockets.hang_up(connection, &mut self.reports),
            Order::Receipt { stream, length } => self.pipes.on_receipt(stream, length),
            Order::Abandon { stream } => self.pipes.close(stream),
            Order::Input(bytes) => self.pipes.feed_input(bytes, &mut self.reports),
            Order::Explain(failures) => self.tools.explain(failures),
            Order::Delegate { tool, host } => self.start_delegate(tool, host),
            Order::ToTool { tool, bytes } => self.tools.send(tool, &bytes),
            Order::Pause => {}
            Order::Purge => self.is_purging = true,
            Order::Finish => self.is_finishing = true,
        }
        self.try_to_finish();
    }

    fn signal(&self, number: i32, job: Option<usize>) {
        Signal::try_from(number).into_iter().for_each(|signal| self.family.signal(signal, job));
    }

    /// Pipes are first, so that what a rank printed is known before what it asked for next.
    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let pipes = self.pipes.watched().map(|(source, descriptor)| (Source::Pipe(source), descriptor));
        let tools = self.tools.watched().map(|(source, descriptor)| (Source::Tool(source), descriptor));
        pipes
            .chain(self.sockets.watched().map(|(source, descriptor)| (Source::Socket(source), descriptor)))
            .chain(tools)
    }

    pub fn on_ready(&mut self, source: Source) {
        match source {
            Source::Pipe(source) => {
                self.pipes.on_ready(source, &mut self.reports);
                self.try_to_finish();
            }
            Source::Tool(source) => {
                self.tools.on_ready(source, &mut self.reports);
                self.try_to_finish();
            }
            Source::Socket(source) => {
                let mut reports = Vec::new();
                self.sockets.on_ready(source, &mut reports);
                let is_abort = |report: &Report| matches!(report, Report::Request { bytes, .. } if bytes.starts_with(b"cmd=abort"));
                if reports.iter().any(is_abort) {
                    // The rank's last words go before the message about it.
                    let sender = self.sockets.process(source);
                    let ranks = self.running.values().filter(|rank| sender.is_none_or(|sender| sender == rank.process));
                    ranks.flat_map(|rank| rank.streams).for_each(|stream| self.pipes.drain(stream, &mut self.reports));
                }
                self.reports.append(&mut reports);
            }
        }
    }

    /// Reports the ranks that have ended, each after its last output and requests. Gives the other children that have.
    pub fn reap(&mut self) -> Vec<(Pid, ExitStatus)> {
        let mut helpers = Vec::new();
        while let Some((pid, status)) = self.family.reap() {
            if let Some(Rank { process, streams, record, .. }) = self.running.remove(&pid) {
                streams.into_iter().for_each(|stream| self.pipes.drain(stream, &mut self.reports));
                self.sockets.catch_up(process, &mut self.reports);
                if let Some(findings) = self.journals.as_ref().and_then(|journals| Findings::left_by(journals, record))
                {
                    self.reports.push(Report::Recorded { process, findings: findings.into() });
                }
                let record = self.records.as_ref().and_then(|records| records.read(record));
                let (call, last_words) =
                    record.map(|it| (it.call.map(|it| it.to_string()), it.last_words)).unwrap_or_default();
                let exit = Exit { process, pid: pid.as_raw(), status: status.into_raw(), call, last_words };
                // The survivors will reuse what the rank has in shared memory, so nothing of it may still run.
                if self.survives_deaths && status.signal().is_some() && killpg(pid, Signal::SIGKILL).is_ok() {
                    self.withheld.push((pid, exit));
                } else {
                    self.reports.push(Report::Exited(exit));
                }
            } else {
                self.helpers.remove(&pid).into_iter().for_each(|stream| self.pipes.drain(stream, &mut self.reports));
                helpers.push((pid, status));
            }
        }
        let emptied = self.withheld.extract_if(.., |(group, _)| killpg(*group, None).is_err());
        self.reports.extend(emptied.map(|(_, exit)| Report::Exited(exit)));
        self.try_to_finish();
        helpers
    }

    pub fn has_rank_under_debugger(&self) -> bool {
        self.running.keys().any(|pid| hold::is_traced(*pid))
    }

    /// Whether every rank has been reaped, and everything that they left running and that may not stay.
    pub fn is_empty(&self) -> bool {
        self.family.is_gone()
    }

    fn try_to_finish(&mut self) {
        if !self.is_finishing || self.tools.is_explaining() {
            return;
        }
        if !self.is_purging {
            if self.pipes.open_streams().any(|stream| !self.helper_streams.contains(&stream)) {
                return;
            }
            self.family.release();
        }
        if self.family.is_gone() {
            self.is_finishing = false;
            self.pipes.close_all(&mut self.reports);
            self.reports.push(Report::Done);
        }
    }
}
