//! The other hosts of a job: starting an agent on each, talking to it, and noticing its loss.
//!
//! Nothing here does anything until a rank is due on another host.

pub mod agent;
mod gate;
mod link;
mod links;
pub mod reach;
mod starter;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, TcpStream};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::poll::PollFd;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use skein_settings::{Launcher, Starter};

use crate::hosts::HERE;
use crate::protocol::{Order, Report};
use gate::Gate;
pub use gate::random_token;
use link::Link;
use links::Links;
use reach::Reach;
pub use starter::own_host_in_step;

/// How long ssh or `srun` may stay after the last agent has been sent home.
const STARTER_LINGER: Duration = Duration::from_secs(2);

pub struct Remotes {
    settings: Launcher,
    reach: Reach,
    /// Open while any host is awaited.
    gate: Option<Gate>,
    awaited: BTreeMap<usize, Awaited>,
    links: Links,
    /// The ssh and `srun` processes that have not been reaped, with their hosts.
    starters: HashMap<Pid, Vec<usize>>,
    is_dismissed: bool,
    kill_starters_at: Option<Instant>,
    /// What the supervisor has yet to hear, by host.
    pub events: Vec<(usize, Event)>,
}

struct Awaited {
    starter: Pid,
    program: String,
    advice: String,
    deadline: Instant,
}

pub enum Event {
    Report(Report),
    /// Its agent has not come, for this reason.
    Unreachable(String),
    /// Its agent has gone, for this reason.
    /// Its ranks may run for so much longer.
    Lost(String, Duration),
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Gate(gate::Source),
    Links,
}

/// A time limit of the settings, where 0 means none.
fn limit(setting: Duration) -> Duration {
    const NEVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    if setting.is_zero() { NEVER } else { setting.min(NEVER) }
}

impl Remotes {
    pub fn new(mut settings: Launcher, reach: Reach) -> Self {
        if settings.starter == Starter::Fork {
            settings.launcher_address.get_or_insert_with(|| Ipv4Addr::LOCALHOST.to_string());
        }
        let (gate, awaited, links, starters, is_dismissed, kill_starters_at, events) = Default::default();
        Self { settings, reach, gate, awaited, links, starters, is_dismissed, kill_starters_at, events }
    }

    /// Starts agents on those of the named hosts that have none. `start` runs a command in the background.
    pub fn summon(
        &mut self,
        mut hosts: Vec<(String, usize)>,
        mut start: impl FnMut(Command) -> io::Result<Pid>,
    ) -> Result<(), String> {
        hosts.retain(|(_, host)| !self.is_ready(*host) && !self.awaited.contains_key(host));
        if hosts.is_empty() {
            return Ok(());
        }
        let errands = starter::errands(hosts, &self.settings, &self.reach)?;
        let gate = match &mut self.gate {
            Some(gate) => gate,
            closed => closed.insert(Gate::open(&self.settings, self.reach.ports)?),
        };
        let deadline = Instant::now() + limit(self.settings.start_timeout);
        for starter::Errand { mut command, hosts, advice } in errands {
            let program = command.get_program().display().to_string();
            let (first, numbers) = (hosts[0].0.clone(), Vec::from_iter(hosts.iter().map(|(_, host)| *host)));
            let starter = filled_pipe(gate.invite(hosts)).and_then(|pipe| {
                command.stdin(pipe);
                start(command)
            });
            let starter =
                starter.map_err(|error| format!("cannot run {program} to reach {first}: {error}. {advice}"))?;
            let awaited = || Awaited { starter, program: program.clone(), advice: advice.clone(), deadline };
            self.awaited.extend(numbers.iter().map(|host| (*host, awaited())));
            self.starters.insert(starter, numbers);
        }
        Ok(())
    }

    /// How long after its link has timed out an agent has surely ended its ranks. Each end of a link has last heard the
    /// other within one heartbeat of the break.
    fn time_to_self_destruct(&self) -> Duration {
        2 * self.settings.host_timeout / link::BEATS
    }

    /// Whether a host can take orders.
    pub fn is_ready(&self, host: usize) -> bool {
        host == HERE || self.links.get(host).is_some()
    }

    /// The hosts that have an agent.
    pub fn linked(&self) -> Vec<usize> {
        self.links.hosts().collect()
    }

    /// A host's end of a link, if there is any.
    pub fn address(&self, host: usize) -> Option<IpAddr> {
        // An agent on the launcher's own host may have called any of its addresses, such as that of `docker0`.
        let is_far = |link: &&Link| {
            link.socket.peer_addr().ok().map(|it| it.ip()) != link.socket.local_addr().ok().map(|it| it.ip())
        };
        let address = match self.links.get(host).filter(is_far) {
            Some(link) => link.socket.peer_addr(),
            None => self.links.all().find(is_far).or(self.links.all().next())?.socket.local_addr(),
        };
        address.ok().map(|address| address.ip())
    }

    /// An order for a host that has no agent is dropped.
    pub fn send(&mut self, host: usize, order: &Order) {
        self.links.send(host, order);
    }

    pub fn flush(&mut self) {
        self.links.flush();
    }

    /// Asks every agent to finish, and stops waiting for those that have not come.
    pub fn dismiss(&mut self) {
        if !std::mem::replace(&mut self.is_dismissed, true) {
            self.linked().into_iter().for_each(|host| self.send(host, &Order::Finish));
            Vec::from_iter(self.awaited.keys().copied()).into_iter().for_each(|host| self.give_up(host));
        }
    }

    /// Whether nothing is left of the agents and of what started them.
    pub fn is_gone(&self) -> bool {
        self.links.is_empty() && self.starters.is_empty()
    }

    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let gate = self.gate.iter().flat_map(Gate::watched).map(|(source, it)| (Source::Gate(source), it));
        self.links.watched().into_iter().map(|it| (Source::Links, it)).chain(gate)
    }

    pub fn on_ready(&mut self, source: Source) -> io::Result<()> {
        match source {
            Source::Gate(source) => {
                let awaited = self.awaited.len();
                if let Some(gate) = &mut self.gate
                    && let Some((host, socket)) = gate.on_ready(source, awaited)?
                {
                    self.admit(host, socket)?;
                }
            }
            Source::Links => self.links.receive().into_iter().for_each(|(host, reports)| self.take(host, reports)),
        }
        Ok(())
    }

    fn take(&mut self, host: usize, reports: Result<Vec<Report>, String>) {
        match reports {
            Ok(reports) => reports.into_iter().for_each(|report| match report {
                Report::Done => self.links.remove(host),
                report => self.events.push((host, Event::Report(report))),
            }),
            Err(why) if why == link::CLOSED => self.lose(host, why, Duration::ZERO),
            // A reset may come from a firewall, and never reach the agent.
            Err(why) => self.lose(host, why, self.settings.host_timeout + self.time_to_self_destruct()),
        }
    }

    /// Once an agent has joined, its link tells all, and its starter may go.
    pub fn on_starter_exit(&mut self, pid: Pid, status: ExitStatus) {
        self.starters.remove(&pid);
        for (host, Awaited { program, advice, .. }) in self.awaited.extract_if(.., |_, it| it.starter == pid) {
            self.events.push((host, Event::Unreachable(format!("{program} ended with {status}. {advice}"))));
        }
    }

    /// Does what has become due.
    pub fn advance(&mut self) {
        let now = Instant::now();
        self.links.advance().into_iter().for_each(|(host, why)| self.lose(host, why, self.time_to_self_destruct()));
        let late = self.awaited.iter().filter(|(_, awaited)| awaited.deadline <= now);
        for (host, advice) in Vec::from_iter(late.map(|(host, awaited)| (*host, awaited.advice.clone()))) {
            let why = format!("no answer in {:?} (SKEIN_START_TIMEOUT). {advice}", self.settings.start_timeout);
            self.events.push((host, Event::Unreachable(why)));
            self.give_up(host);
        }
        if self.awaited.is_empty() {
            self.gate = None;
        }
        if self.is_dismissed && self.links.is_empty() && !self.starters.is_empty() {
            if *self.kill_starters_at.get_or_insert(now + STARTER_LINGER) <= now {
                self.starters.keys().for_each(|pid| kill_starter(*pid));
                self.kill_starters_at = Some(now + STARTER_LINGER);
            }
        } else {
            self.kill_starters_at = None;
        }
    }

    /// When [`Remotes::advance`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let awaited = self.awaited.values().map(|awaited| awaited.deadline);
        self.links.deadline().into_iter().chain(awaited).chain(self.kill_starters_at).min()
    }

    fn admit(&mut self, host: usize, socket: TcpStream) -> io::Result<()> {
        if self.awaited.remove(&host).is_some() {
            self.links.insert(host, Link::new(socket, limit(self.settings.host_timeout))?)?;
        }
        Ok(())
    }

    fn lose(&mut self, host: usize, why: String, delay: Duration) {
        self.events.push((host, Event::Lost(why, delay)));
        self.give_up(host);
    }

    /// Forgets a host, and kills its starter unless that still serves others: ssh would wait for hours.
    fn give_up(&mut self, host: usize) {
        self.awaited.remove(&host);
        self.links.remove(host);
        let is_alive = |host: &usize| self.links.get(*host).is_some() || self.awaited.contains_key(host);
        let idle = self.starters.iter().filter(|(_, hosts)| hosts.contains(&host) && !hosts.iter().any(is_alive));
        idle.for_each(|(pid, _)| kill_starter(*pid));
    }
}

fn kill_starter(pid: Pid) {
    // It has not been reaped, so the group exists.
    let _ = killpg(pid, Signal::SIGKILL);
}

/// A pipe that yields `bytes` and then ends. They may be more than it holds.
fn filled_pipe(bytes: Vec<u8>) -> io::Result<io::PipeReader> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || writer.write_all(&bytes))?;
    Ok(reader)
}
