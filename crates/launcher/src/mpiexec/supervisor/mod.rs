//! The event loop that ties the parts together. `start` makes jobs, and `end`, `part` and `survival` decide how and when
//! they stop. `places` tells where ranks have failed, and `tools` and `debug` serve those who look into a job.

mod debug;
mod end;
mod part;
mod places;
mod start;
mod survival;
mod tools;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{Signal, raise};
use nix::unistd::Pid;
use skein_engine::tool::Results;

use crate::hosts::HERE;
use crate::hosts::layout::Hosts;
use crate::input::Relay;
use crate::node::{self, Node};
use crate::options::Options;
use crate::output::Output;
use crate::protocol::{Order, Report};
use crate::remote::{self, Event, Remotes};
use crate::server::{Demand, Server};
use crate::signals::{self, Signals};
use crate::{Failure, events};
use debug::Debugger;
use end::End;
use part::Parts;
use places::Places;
use start::Launch;
use tools::Clients;

pub struct Supervisor {
    options: Options,
    signals: Signals,
    hosts: Hosts,
    /// This host's.
    node: Node,
    remotes: Remotes,
    server: Server,
    output: Output,
    /// Standard input, while several ranks read it, or one on another host.
    input: Option<Relay>,
    /// The program that started this launcher for itself, until it hangs up. It is process 0, and not our child.
    singleton: Option<Pid>,
    launches: Vec<Launch>,
    /// The misspelt settings that the user has been told of.
    reported: Vec<String>,
    grace: Duration,
    /// How long the job may run, and until when.
    timeout: Option<(Duration, Instant)>,
    /// By job: the profiles and traces of those that did not reach the end of `MPI_Finalize`.
    results: BTreeMap<usize, Results>,
    end: End,
    parts: Parts,
    places: Places,
    clients: Clients,
    debugger: Debugger,
    survival: survival::Survival,
}

#[derive(Clone, Copy)]
enum Source {
    Signals,
    Node(node::Source),
    Remote(remote::Source),
    Input,
    Sink,
}

impl Supervisor {
    /// Serves the job until nothing of it is left, and gives the status to exit with.
    pub fn run(mut self) -> Result<u8, Failure> {
        loop {
            self.remotes.advance();
            self.listen();
            self.advance_launches();
            if self.advance_end() {
                return Ok(self.into_status());
            }
            self.output.take_orders().into_iter().for_each(|(host, order)| self.order(host, order));
            self.remotes.flush();
            for source in self.wait()? {
                match source {
                    Source::Signals => self.on_signals(),
                    Source::Node(source) => self.node.on_ready(source),
                    Source::Remote(source) => self.remotes.on_ready(source)?,
                    Source::Input => {
                        for (host, order) in self.input.as_mut().map(Relay::read).unwrap_or_default() {
                            self.order(host, order);
                        }
                    }
                    Source::Sink => {}
                }
                self.listen();
            }
        }
    }

    /// Sleeps until a source is ready or a deadline comes. Signals are first, so that a death is known before the
    /// complaints of those who noticed it.
    fn wait(&self) -> nix::Result<Vec<Source>> {
        let watched = [(Source::Signals, PollFd::new(self.signals.descriptor(), PollFlags::POLLIN))]
            .into_iter()
            .chain(self.remotes.watched().map(|(source, descriptor)| (Source::Remote(source), descriptor)))
            .chain(self.node.watched().map(|(source, descriptor)| (Source::Node(source), descriptor)))
            .chain(self.input.iter().filter_map(Relay::watched).map(|descriptor| (Source::Input, descriptor)))
            .chain(self.output.watched().map(|descriptor| (Source::Sink, descriptor)));
        let news = (!self.node.reports.is_empty()).then(Instant::now);
        let deadlines = [news, self.output.deadline(), self.remotes.deadline(), self.next_deadline()];
        events::wait(watched, deadlines.into_iter().flatten().min())
    }

    fn order(&mut self, host: usize, order: Order) {
        if host == HERE { self.node.obey(order) } else { self.remotes.send(host, &order) }
    }

    fn order_all(&mut self, order: Order) {
        self.remotes.linked().into_iter().for_each(|host| self.remotes.send(host, &order));
        self.node.obey(order);
    }

    fn on_signals(&mut self) {
        while let Some(signal) = self.signals.next() {
            match signal {
                Signal::SIGCHLD => {
                    for (helper, status) in self.node.reap() {
                        self.remotes.on_starter_exit(helper, status);
                        self.on_prompt_exit(helper, status);
                        self.on_diagnosis(helper);
                    }
                    self.listen();
                }
                Signal::SIGINT if self.debugger.has_prompt() => {}
                Signal::SIGTSTP => {
                    self.order_all(Order::Signal(libc::SIGTSTP));
                    self.order_all(Order::Pause);
                    self.remotes.flush();
                    // This returns when the launcher is continued.
                    let _ = raise(Signal::SIGSTOP);
                    self.order_all(Order::Signal(libc::SIGCONT));
                }
                _ if signals::ENDING.contains(&signal) => self.on_interrupt(signal),
                _ => self.order_all(Order::Signal(signal as i32)),
            }
        }
    }

    /// Acts on all that the hosts have reported.
    fn listen(&mut self) {
        while !(self.node.reports.is_empty() && self.remotes.events.is_empty()) {
            std::mem::take(&mut self.node.reports).into_iter().for_each(|report| self.on_report(HERE, report));
            for (host, event) in std::mem::take(&mut self.remotes.events) {
                match event {
                    Event::Report(report) => self.on_report(host, report),
                    Event::Unreachable(why) => self.on_unreachable(host, &why),
                    Event::Lost(why, delay) => self.on_lost(host, &why, delay),
                }
            }
        }
    }

    fn on_report(&mut self, host: usize, report: Report) {
        match report {
            Report::Ready { pid, cpus } => self.server.note_node(host, pid, cpus),
            Report::Opened { connection, process } => self.server.open((host, connection), process),
            Report::Request { connection, bytes } => {
                self.server.serve((host, connection), &bytes).into_iter().for_each(|demand| self.meet(demand));
                self.answer_spawns();
            }
            Report::Closed { connection, is_flooded } => {
                self.server.close((host, connection), is_flooded).into_iter().for_each(|demand| self.meet(demand))
            }
            Report::Output { stream, bytes } => self.output.feed(stream, &bytes),
            Report::InputTaken { wants_more } => self.input.iter_mut().for_each(|relay| relay.resume(host, wants_more)),
            Report::Recorded { process, findings } => {
                self.results.entry(self.server.place(process).0).or_default().add(*findings)
            }
            Report::Exited(exit) => self.on_exit(exit),
            Report::Failed { job, mut failure } => {
                if host != HERE {
                    failure.message = format!("on {}: {}", self.hosts.name(host), failure.message);
                }
                self.on_failure_to_start(job, failure);
            }
            Report::Say(message) => self.output.say(&message),
            Report::Started(files) => self.on_started(files),
            Report::Called { client, pid } => self.on_call(host, client, Pid::from_raw(pid)),
            Report::FromTool { tool, bytes } => self.on_tool(host, tool, bytes),
            Report::Interrupted(signal) => self.on_agent_interrupted(host, signal),
            Report::Done => self.end.is_gone = true,
        }
        self.send_replies();
    }

    fn send_replies(&mut self) {
        std::mem::take(&mut self.server.orders).into_iter().for_each(|(host, order)| self.order(host, order));
    }

    fn meet(&mut self, demand: Demand) {
        match demand {
            Demand::Abort { process, code } => self.on_abort(process, code),
            Demand::Nonsense { process, what } => self.on_nonsense(process, &what),
            Demand::Accusation { accuser, accused } => self.on_accusation(accuser, accused),
            Demand::Vanished { process } => self.on_vanishing(process),
            Demand::HungUp { process } => self.on_hang_up(process),
            Demand::Spawn { connection, parts } => {
                if let Err(failure) = self.spawn(connection, parts) {
                    self.server.answer_spawn(connection, Err(failure.message));
                }
            }
        }
    }
}
