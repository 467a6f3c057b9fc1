//! The ranks that a delegate debugs. Each has a thread that waits for its gdb, so stopping a rank, and noticing what
//! gdb does not, is done from outside those.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::process;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use skein_engine::runtime;
use skein_engine::sys::threads::Activity;

use super::gdb::Gdb;
use super::rank::Rank;
use crate::delegate::{TICK, answer};
use crate::wire::{Answer, Command, Member, Standing};

/// A command that is to be interrupted, and has not set the rank running by then, keeps gdb itself busy.
const BUSY: Duration = Duration::from_secs(1);

/// How long a rank must have run before its record tells of the present.
const WAKING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Crew {
    hands: BTreeMap<u32, Hand>,
    pub is_abandoned: bool,
}

struct Hand {
    member: Member,
    pid: u32,
    gdb: u32,
    commands: Option<mpsc::Sender<Command>>,
    thread: JoinHandle<()>,
    motion: Arc<Mutex<Motion>>,
}

/// What a rank's thread and the others know of its command.
#[derive(Default)]
pub struct Motion {
    /// From when a command is given until it is answered.
    is_busy: bool,
    running_since: Option<Instant>,
    /// When it was asked to stop, until something has been done about that.
    interrupted_at: Option<Instant>,
    has_sent_stop: bool,
    /// What the client has been told that it waits in.
    waits_in: Option<String>,
    /// gdb is about to be reaped, so its pid must not be used.
    is_over: bool,
}

impl Motion {
    pub(super) fn note(&mut self, is_running: bool) {
        self.running_since = is_running.then(Instant::now);
    }

    /// Whether the rank has been sent SIGSTOP. It will not be any more during this command.
    pub(super) fn take_stop(&mut self) -> bool {
        self.interrupted_at = None;
        std::mem::take(&mut self.has_sent_stop)
    }
}

impl Crew {
    pub fn attach(&mut self, host: usize, members: &[Member], gdb: &str, path: &str) {
        let words = shlex::split(gdb).filter(|words| !words.is_empty()).unwrap_or_else(|| vec![gdb.into()]);
        let start = |member: &Member, pid| {
            let mut command = process::Command::new(&words[0]);
            // It looks for the sources in its folder too.
            let folder = std::fs::canonicalize(format!("/proc/{pid}/cwd")).unwrap_or("/".into());
            command.args(&words[1..]).env("PATH", path).current_dir(folder);
            Ok(Rank { gdb: Gdb::start(command)?, member: member.clone(), pid, motion: Arc::default() })
        };
        let living = members.iter().filter(|it| it.job == 0).filter_map(|it| Some((it, it.state()?.pid)));
        let outcome =
            living.map(|(member, pid)| start(member, pid)).collect::<io::Result<Vec<_>>>().and_then(|ranks| {
                answer(&Answer::Attaching { host, ranks: ranks.iter().map(|rank| rank.member.rank).collect() });
                ranks.into_iter().try_for_each(|rank| self.add(rank))
            });
        if let Err(error) = outcome {
            let advice = match error.kind() {
                ErrorKind::NotFound => {
                    ". Install it there (`apt install gdb`, `dnf install gdb`), or name one in SKEIN_GDB"
                }
                _ => "",
            };
            answer(&Answer::Refused(format!("cannot run {} on {}: {error}{advice}", words[0], runtime::host_name())));
        }
    }

    fn add(&mut self, rank: Rank) -> io::Result<()> {
        let (member, pid, gdb, motion) = (rank.member.clone(), rank.pid, rank.gdb.pid(), rank.motion.clone());
        motion.lock().expect("no holder panics").is_busy = true;
        let (commands, orders) = mpsc::channel();
        let thread = thread::Builder::new().spawn(move || serve(rank, &orders))?;
        let hand = Hand { member, pid, gdb, commands: Some(commands), thread, motion };
        self.hands.insert(hand.member.rank, hand);
        Ok(())
    }

    fn chosen<'a>(&'a self, ranks: &'a [u32]) -> impl Iterator<Item = &'a Hand> {
        ranks.iter().filter_map(|rank| self.hands.get(rank))
    }

    pub fn run(&self, ranks: &[u32], command: &Command) {
        for hand in self.chosen(ranks) {
            hand.motion().is_busy = true;
            // A thread that has ended has said that its rank is gone.
            let _ = hand.commands.as_ref().map(|commands| commands.send(command.clone()));
        }
    }

    pub fn interrupt(&self, ranks: &[u32]) {
        let busy = self.chosen(ranks).map(Hand::motion).filter(|motion| motion.is_busy);
        busy.for_each(|mut motion| motion.interrupted_at = motion.interrupted_at.or(Some(Instant::now())));
    }

    pub fn tick(&mut self) {
        self.hands.retain(|_, hand| !hand.thread.is_finished());
        self.hands.values_mut().for_each(Hand::tick);
    }

    /// Lets the ranks go, or waits for their end if they are abandoned.
    pub fn leave(mut self) {
        if !self.is_abandoned {
            self.interrupt(&Vec::from_iter(self.hands.keys().copied()));
            self.hands.values_mut().for_each(|hand| hand.commands = None);
        }
        while !self.hands.is_empty() {
            thread::sleep(TICK);
            self.tick();
        }
    }
}

impl Hand {
    fn motion(&self) -> std::sync::MutexGuard<'_, Motion> {
        self.motion.lock().expect("no holder panics")
    }

    fn tick(&mut self) {
        // A process that has ended needs no signal.
        let signal = |pid: u32, signal| _ = kill(Pid::from_raw(pid as i32), signal);
        let mut motion = self.motion.lock().expect("no holder panics");
        if motion.is_over {
            return;
        }
        if !motion.is_busy && Activity::is_stopped(self.pid).is_none() {
            // gdb does not notice the death of a stopped rank, and until it lets go the launcher cannot either.
            self.commands = None;
            signal(self.gdb, Signal::SIGKILL);
        } else if motion.running_since.is_some() && motion.interrupted_at.take().is_some() {
            motion.has_sent_stop = true;
            signal(self.pid, Signal::SIGSTOP);
        } else if motion.interrupted_at.take_if(|time| time.elapsed() > BUSY).is_some() {
            signal(self.gdb, Signal::SIGINT);
        }
        let state = motion.running_since.filter(|since| since.elapsed() > WAKING).and_then(|_| self.member.state());
        let call = state.and_then(|state| Some(state.waits.into_iter().next()?.call));
        if motion.waits_in != call {
            motion.waits_in.clone_from(&call);
            answer(&Answer::Waiting { rank: self.member.rank, call });
        }
    }
}

/// The life of a rank's thread.
fn serve(mut rank: Rank, commands: &mpsc::Receiver<Command>) {
    let mut outcome = rank.attach();
    loop {
        let (text, standing) = outcome.unwrap_or_else(|why| (format!("its gdb has ended\n{why}"), Standing::Gone));
        // The answer is given under the lock, so that no news of this command follows it.
        let mut motion = rank.motion.lock().expect("no holder panics");
        *motion = Motion::default();
        answer(&Answer::Done { rank: rank.member.rank, text, standing });
        drop(motion);
        if standing == Standing::Gone {
            break;
        }
        let Ok(command) = commands.recv() else {
            answer(&Answer::Done { rank: rank.member.rank, text: "has ended".into(), standing: Standing::Gone });
            break;
        };
        outcome = rank.obey(&command);
    }
    rank.set_debugged(false);
    rank.motion.lock().expect("no holder panics").is_over = true;
    rank.gdb.finish();
}
