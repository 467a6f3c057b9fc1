//! The event loop that ties the parts together. `start` makes jobs, and `end` decides how and when they stop.

mod end;
mod start;

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, raise};
use nix::unistd::Pid;

use crate::Failure;
use crate::family::Family;
use crate::options::Options;
use crate::output::{self, Output};
use crate::placement::Placement;
use crate::server::{self, Demand, Server, Stage};
use crate::signals::{self, Signals};
use end::End;

pub struct Supervisor {
    options: Options,
    signals: Signals,
    family: Family,
    server: Server,
    output: Output,
    /// Of the first job. Spawned jobs are not bound.
    placement: Placement,
    /// The process, in the server's numbering, of each rank that is running.
    running: HashMap<Pid, usize>,
    /// The program that started this launcher for itself, until it hangs up. It is process 0, and not our child.
    singleton: Option<Pid>,
    spawns: Vec<Spawn>,
    /// The misspelt settings that the user has been told of.
    reported: Vec<String>,
    grace: Duration,
    /// How long the job may run, and until when.
    timeout: Option<(Duration, Instant)>,
    end: End,
}

/// A spawned job whose ranks have not all initialised. Its parent has had no answer, and may yet be told that it
/// failed.
struct Spawn {
    connection: usize,
    processes: Range<usize>,
}

#[derive(Clone, Copy)]
enum Source {
    Signals,
    Server(server::Source),
    Output(output::Source),
}

impl Supervisor {
    /// Serves the job until nothing of it is left, and gives the status to exit with.
    pub fn run(mut self) -> Result<u8, Failure> {
        while !self.advance_end() {
            for source in self.wait()? {
                match source {
                    Source::Signals => self.on_signals(),
                    Source::Output(source) => self.output.on_ready(source),
                    Source::Server(source) => {
                        let demands = self.server.on_ready(source);
                        self.meet(demands);
                    }
                }
            }
        }
        Ok(self.final_status())
    }

    /// Sleeps until a source is ready or a deadline comes. Signals are first, so that a death is known before the
    /// complaints of those who noticed it.
    fn wait(&self) -> nix::Result<Vec<Source>> {
        let (sources, mut descriptors): (Vec<_>, Vec<_>) =
            [(Source::Signals, PollFd::new(self.signals.descriptor(), PollFlags::POLLIN))]
                .into_iter()
                .chain(self.output.watched().map(|(source, descriptor)| (Source::Output(source), descriptor)))
                .chain(self.server.watched().map(|(source, descriptor)| (Source::Server(source), descriptor)))
                .unzip();
        let timeout = self.output.deadline().into_iter().chain(self.next_deadline()).min().map(|deadline| {
            let milliseconds = deadline.saturating_duration_since(Instant::now()).as_nanos().div_ceil(1_000_000);
            PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)
        });
        match poll(&mut descriptors, timeout.unwrap_or(PollTimeout::NONE)) {
            Ok(_) | Err(nix::Error::EINTR) => {}
            Err(errno) => return Err(errno),
        }
        let ready = sources.into_iter().zip(&descriptors).filter(|(_, descriptor)| descriptor.any() != Some(false));
        Ok(ready.map(|(source, _)| source).collect())
    }

    fn on_signals(&mut self) {
        while let Some(signal) = self.signals.next() {
            match signal {
                Signal::SIGCHLD => {
                    while let Some((pid, status)) = self.family.reap() {
                        if let Some(process) = self.running.remove(&pid) {
                            let demands = self.server.catch_up(process);
                            self.meet(demands);
                            self.on_exit(process, pid, status);
                        }
                    }
                }
                Signal::SIGTSTP => {
                    self.family.signal(signal);
                    // This returns when the launcher is continued.
                    let _ = raise(Signal::SIGSTOP);
                    self.family.signal(Signal::SIGCONT);
                }
                _ if signals::ENDING.contains(&signal) => self.on_interrupt(signal),
                _ => self.family.signal(signal),
            }
        }
    }

    fn meet(&mut self, demands: Vec<Demand>) {
        for demand in demands {
            match demand {
                Demand::Abort { process, code } => self.on_abort(process, code),
                Demand::Nonsense { process, what } => self.on_nonsense(process, &what),
                Demand::HungUp { process } => self.on_hang_up(process),
                Demand::Spawn { connection, parts } => match self.spawn(parts) {
                    Ok(processes) => self.spawns.push(Spawn { connection, processes }),
                    Err(failure) => self.server.answer_spawn(connection, Err(failure.message)),
                },
            }
        }
        let is_up =
            |spawn: &mut Spawn| spawn.processes.clone().all(|process| self.server.stage(process) != Stage::Outside);
        for spawn in Vec::from_iter(self.spawns.extract_if(.., is_up)) {
            self.server.answer_spawn(spawn.connection, Ok(()));
        }
    }
}
