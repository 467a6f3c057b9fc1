//! The client's view of the ranks: which are chosen, which still run, and what they have answered.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};
use std::{env, mem};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::ranks;
use crate::jobs::{Channel, Heard};
use crate::wire::{Answer, Command, Request, Standing};

/// How often a wait looks for Ctrl-C.
const GLANCE: Duration = Duration::from_millis(50);

/// The prompt returns when the ranks that run have all been asleep in MPI for this long, with nothing else happening.
const ASLEEP: Duration = Duration::from_millis(1500);

/// When no rank has stopped for this long, those that have are shown. After a crash the prompt then returns too.
const QUIET: Duration = Duration::from_secs(4);

pub struct Session {
    channel: Channel,
    interrupts: SignalFd,
    pub all: BTreeSet<u32>,
    pub chosen: BTreeSet<u32>,
    /// Those that have not ended, by their host.
    living: HashMap<u32, usize>,
    /// Those that owe an answer, with the call in which each is asleep.
    busy: BTreeMap<u32, Option<String>>,
    answers: BTreeMap<u32, String>,
    /// The hosts that have said which ranks they have.
    hosts: HashSet<usize>,
    last_news: Instant,
    /// Those that were stopped by a crash, and have not gone on since.
    crashed: HashSet<u32>,
    /// Whether the latest command has seen one.
    has_crash: bool,
}

impl Session {
    /// Stops all ranks of a job. From now on Ctrl-C is for them.
    pub fn attach(mut channel: Channel) -> io::Result<Self> {
        let interrupt = SigSet::from(Signal::SIGINT);
        interrupt.thread_block()?;
        let interrupts = SignalFd::with_flags(&interrupt, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let (gdb, path) = (skein_settings::get().debugging.gdb.clone(), env::var("PATH").unwrap_or_default());
        channel.send(&Request::Attach { gdb, path });
        let (all, chosen, living, busy, answers, hosts, crashed, has_crash) = Default::default();
        let last_news = Instant::now();
        let mut session =
            Self { channel, interrupts, all, chosen, living, busy, answers, hosts, last_news, crashed, has_crash };
        while session.hosts.len() < session.channel.hosts || !session.busy.is_empty() {
            session.listen(GLANCE)?;
            if session.is_interrupted() {
                return Err(io::Error::other("interrupted while gdb was starting"));
            }
        }
        session.chosen = session.all.clone();
        session.show()?;
        if session.is_over() { Err(io::Error::other("no rank of the job can be debugged")) } else { Ok(session) }
    }

    pub fn is_over(&self) -> bool {
        self.living.is_empty()
    }

    pub fn has_crashed_rank(&self) -> bool {
        !self.crashed.is_empty()
    }

    /// Leaves the ranks stopped, for the launcher to kill.
    pub fn abandon(&mut self) {
        self.channel.send(&Request::Abandon);
    }

    /// Gives a command to the chosen ranks. Those that still run are stopped first, unless it `resumes` them anyway.
    pub fn run(&mut self, command: Command, resumes: bool) -> io::Result<()> {
        while self.listen(Duration::ZERO)? {}
        self.show()?;
        if !resumes {
            self.stop(&self.chosen.clone())?;
        }
        let living = self.chosen.iter().copied().filter(|rank| self.living.contains_key(rank));
        let (running, ranks): (Vec<_>, Vec<_>) = living.partition(|rank| self.busy.contains_key(rank));
        if ranks.is_empty() && running.is_empty() {
            return writeln!(io::stdout(), "[{}] ended", ranks::text(self.chosen.clone()));
        }
        self.crashed.retain(|rank| !resumes || !self.chosen.contains(rank));
        self.busy.extend(ranks.iter().map(|rank| (*rank, None)));
        self.channel.send(&Request::Run { ranks, command });
        (self.last_news, self.has_crash) = (Instant::now(), false);
        self.wait(resumes)
    }

    /// Stops those of some ranks that run. Another Ctrl-C gives up.
    pub fn stop(&mut self, ranks: &BTreeSet<u32>) -> io::Result<()> {
        let running = Vec::from_iter(self.busy.keys().copied().filter(|rank| ranks.contains(rank)));
        if !running.is_empty() {
            self.channel.send(&Request::Interrupt { ranks: running });
        }
        while self.busy.keys().any(|rank| ranks.contains(rank)) && !self.is_interrupted() {
            self.listen(GLANCE)?;
        }
        self.show()
    }

    fn wait(&mut self, resumes: bool) -> io::Result<()> {
        loop {
            let awaited = self.busy.iter().filter(|(rank, _)| self.chosen.contains(rank));
            let awaited = BTreeMap::from_iter(awaited.map(|(rank, call)| (*rank, call.clone())));
            let quiet = self.last_news.elapsed();
            let are_asleep = quiet > ASLEEP && awaited.values().all(Option::is_some);
            if awaited.is_empty() || are_asleep || (self.has_crash && quiet > QUIET) {
                self.show()?;
                let fate =
                    |call: Option<String>| call.map_or("running".into(), |call| format!("running, waiting in {call}"));
                self.answers.extend(awaited.into_iter().map(|(rank, call)| (rank, fate(call))));
                return self.show();
            }
            if resumes && quiet > QUIET && !self.answers.is_empty() {
                self.show()?;
                writeln!(io::stdout(), "[{}] running; Ctrl-C stops all", ranks::text(awaited.into_keys()))?;
            }
            if self.is_interrupted() {
                writeln!(io::stdout())?;
                return self.stop(&self.all.clone());
            }
            // All that has come is taken in before the next look, which costs time for each rank.
            let mut patience = GLANCE;
            while self.listen(mem::take(&mut patience))? {}
        }
    }

    fn is_interrupted(&self) -> bool {
        matches!(self.interrupts.read_signal(), Ok(Some(_)))
    }

    fn show(&mut self) -> io::Result<()> {
        io::stdout().write_all(ranks::merge(mem::take(&mut self.answers)).as_bytes())
    }

    /// Whether there was news.
    fn listen(&mut self, patience: Duration) -> io::Result<bool> {
        match self.channel.hear(patience) {
            Heard::Nothing => return Ok(false),
            Heard::End => {
                self.channel.hosts = 0;
                self.lose(|_| true, "has ended");
                return Ok(false);
            }
            Heard::Answer(Answer::Refused(why)) => return Err(io::Error::other(why)),
            Heard::Answer(Answer::Gone { host }) => {
                self.hosts.insert(host);
                self.lose(|its_host| its_host == host, "is out of reach");
            }
            Heard::Answer(Answer::Attaching { host, ranks }) => {
                self.hosts.insert(host);
                self.all.extend(&ranks);
                self.living.extend(ranks.iter().map(|rank| (*rank, host)));
                self.busy.extend(ranks.iter().map(|rank| (*rank, None)));
            }
            Heard::Answer(Answer::Done { rank, text, standing }) => {
                self.busy.remove(&rank);
                self.answers.entry(rank).or_default().extend(text.lines().map(|line| format!("{line}\n")));
                self.has_crash |= standing == Standing::Crashed;
                self.crashed.extend((standing == Standing::Crashed).then_some(rank));
                if standing == Standing::Gone {
                    self.living.remove(&rank);
                }
            }
            Heard::Answer(Answer::Waiting { rank, call }) => drop(self.busy.entry(rank).and_modify(|it| *it = call)),
            Heard::Answer(Answer::Greeting { .. } | Answer::States { .. }) => {}
        }
        self.last_news = Instant::now();
        Ok(true)
    }

    fn lose(&mut self, is_lost: impl Fn(usize) -> bool, fate: &str) {
        for (rank, _) in self.living.extract_if(|_, host| is_lost(*host)) {
            self.busy.remove(&rank);
            self.answers.entry(rank).or_default().push_str(fate);
        }
    }
}
