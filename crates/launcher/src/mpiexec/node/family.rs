//! The processes that descend from the launcher: starting, signalling and reaping them so that a job that is ended
//! leaves none behind.
//!
//! Each rank leads a process group, and its orphans become the launcher's children. If the launcher itself is killed,
//! the kernel ends the ranks: each holds the reading end of a pipe, the *lifeline*, that only the launcher can write,
//! and has asked that its group get SIGKILL when something happens there. Nothing ever does but the launcher's death.
//! The sweeper ends those that have left their group. On other hosts, the agent does all this for the launcher.
//! After a job that went well the lifelines are cut first, and what the ranks started stays.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getppid, setsid};
use skein_topology::{Cpus, Mask};

use super::sweeper::{self, Sweeper};

/// Descriptors for ranks start here, above the numbers that shell scripts choose for their own.
const FIRST_PASSED_DESCRIPTOR: RawFd = 32;

/// The open files that the launcher needs for a rank that has a lifeline, and for itself.
const FILES_PER_RANK: u64 = 4;
const OWN_FILES: u64 = 64;

/// From `<fcntl.h>`; the `libc` crate lacks it.
const F_SETSIG: i32 = 10;

pub struct Family {
    lifeline: PipeWriter,
    sweeper: Option<Sweeper>,
    /// What the sweeper knows our descendants by.
    mark: OsString,
    /// The ranks that have not been reaped.
    leaders: BTreeSet<Pid>,
    /// The process groups of ranks that may still have members.
    groups: BTreeMap<Pid, Group>,
    /// Whether the limit on open files leaves room for lifelines. Without them the sweeper does their work.
    gives_lifelines: bool,
    is_released: bool,
    /// Helpers, and children that the launcher was born with, such as the `tee` of a shell's `> >(tee log)`.
    strangers: Vec<Pid>,
    inherited_mask: SigSet,
    /// The soft and hard limit on open files.
    inherited_limit: (u64, u64),
}

struct Group {
    job: usize,
    /// The same description as its members hold.
    lifeline: Option<OwnedFd>,
}

impl Family {
    /// Call it before any thread starts.
    pub fn new(inherited_mask: SigSet, node: &str) -> io::Result<Self> {
        let inherited_limit = getrlimit(Resource::RLIMIT_NOFILE)?;
        // Without these three, large jobs are refused and orphans escape, but small jobs work.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, inherited_limit.1, inherited_limit.1);
        let _ = prctl::set_child_subreaper(true);
        let sweeper = Sweeper::start(node).ok();
        Ok(Self {
            sweeper,
            mark: sweeper::mark(node),
            lifeline: io::pipe()?.1,
            leaders: BTreeSet::new(),
            groups: BTreeMap::new(),
            gives_lifelines: true,
            is_released: false,
            strangers: children(),
            inherited_mask,
            inherited_limit,
        })
    }

    /// Says how many more ranks are about to start.
    pub fn expect(&mut self, ranks: usize) {
        let files = (self.leaders.len() + ranks) as u64 * FILES_PER_RANK + OWN_FILES;
        self.gives_lifelines = files <= self.inherited_limit.1;
    }

    /// Starts a rank of `job` that is bound to `cpus`, if there are any, and finds `socket` through `PMI_FD`.
    pub fn start(&mut self, mut command: Command, job: usize, socket: OwnedFd, cpus: Option<&Cpus>) -> io::Result<Pid> {
        let socket = moved_up(socket);
        // Opening it anew gives a description of its own, which can name this rank's group.
        let open = || File::open(format!("/proc/self/fd/{}", self.lifeline.as_raw_fd())).ok();
        let lifeline = self.gives_lifelines.then(open).flatten().map(|end| moved_up(end.into()));
        let mask = cpus.map(Mask::new);
        let (launcher, signal_mask, (soft, hard)) = (getpid(), self.inherited_mask, self.inherited_limit);
        command.env("PMI_FD", socket.as_raw_fd().to_string()).env(sweeper::VARIABLE, &self.mark).process_group(0);
        let passed = lifeline.as_ref().map(OwnedFd::as_raw_fd);
        let prepare = move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != launcher {
                return Err(io::ErrorKind::Interrupted.into());
            }
            control(socket.as_raw_fd(), libc::F_SETFD, 0)?;
            if let Some(lifeline) = passed {
                control(lifeline, libc::F_SETFD, 0)?;
                control(lifeline, libc::F_SETOWN, -getpid().as_raw())?;
                // Some sandboxes lack this; the parent-death signal still ends the rank itself.
                let _ = control(lifeline, F_SETSIG, libc::SIGKILL)
                    .and_then(|()| control(lifeline, libc::F_SETFL, libc::O_ASYNC));
            }
            if let Some(mask) = &mask {
                // A rank that may not be bound runs unbound.
                let _ = mask.bind();
            }
            let _ = setrlimit(Resource::RLIMIT_NOFILE, soft, hard);
            Ok(signal_mask.thread_set_mask()?)
        };
        // SAFETY: `prepare` only makes system calls; it neither allocates nor locks.
        let pid = Pid::from_raw(unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32);
        self.leaders.insert(pid);
        self.groups.insert(pid, Group { job, lifeline });
        Ok(pid)
    }

    /// Starts a process that gets none of the job's signals, nor the terminal's.
    pub fn start_helper(&mut self, mut command: Command) -> io::Result<Pid> {
        let signal_mask = self.inherited_mask;
        let prepare = move || {
            // Without a terminal, ssh fails where it would wait for ever to ask a question.
            setsid()?;
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            Ok(signal_mask.thread_set_mask()?)
        };
        // SAFETY: `prepare` only makes system calls; it neither allocates nor locks.
        let pid = Pid::from_raw(unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32);
        self.strangers.push(pid);
        Ok(pid)
    }

    /// A child that has ended, if there is one.
    pub fn reap(&mut self) -> Option<(Pid, ExitStatus)> {
        let mut status = 0;
        // SAFETY: `status` is valid for writing. (nix's wrapper fails on real-time signals.)
        let pid = Pid::from_raw(unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) });
        if self.leaders.remove(&pid) && killpg(pid, None).is_err() {
            self.groups.remove(&pid);
        }
        // Its number may go to another process now.
        std::mem::forget(self.sweeper.take_if(|sweeper| sweeper.pid == pid));
        self.strangers.retain(|stranger| *stranger != pid);
        (pid.as_raw() > 0).then(|| (pid, ExitStatus::from_raw(status)))
    }

    /// Whether every rank has been reaped, and everything that they left running has been too, or is released.
    pub fn is_gone(&self) -> bool {
        self.leaders.is_empty() && (self.is_released || self.members().next().is_none())
    }

    /// Lets what the ranks left running outlive the launcher.
    pub fn release(&mut self) {
        self.is_released = true;
        self.sweeper = None;
        for lifeline in std::mem::take(&mut self.groups).into_values().filter_map(|group| group.lifeline) {
            // Clearing a flag of an open pipe cannot fail.
            let _ = control(lifeline.as_raw_fd(), libc::F_SETFL, 0);
        }
    }

    /// Signals the groups of the ranks and of their orphans, or only the groups of one job's ranks.
    pub fn signal(&self, signal: Signal, job: Option<usize>) {
        let is_meant = |group: &Pid| job.is_none_or(|job| self.groups.get(group).is_some_and(|it| it.job == job));
        let groups = self.members().filter_map(|child| getpgid(Some(child)).ok()).chain(self.leaders.iter().copied());
        for group in groups.filter(|group| *group != getpgrp() && is_meant(group)).collect::<BTreeSet<_>>() {
            // The group may have just ended.
            let _ = killpg(group, signal);
        }
    }

    fn members(&self) -> impl Iterator<Item = Pid> {
        let is_ours = |child: &Pid| !self.strangers.contains(child) && getpgid(Some(*child)) != Ok(getpgrp());
        children().into_iter().filter(is_ours)
    }
}

fn children() -> Vec<Pid> {
    let list = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    list.split_whitespace().filter_map(|pid| pid.parse().ok()).map(Pid::from_raw).collect()
}

/// The same descriptor with a higher number, if the limit on open files allows.
fn moved_up(descriptor: OwnedFd) -> OwnedFd {
    match fcntl(&descriptor, FcntlArg::F_DUPFD_CLOEXEC(FIRST_PASSED_DESCRIPTOR)) {
        // SAFETY: the call made a new descriptor, which nothing else owns.
        Ok(number) => unsafe { OwnedFd::from_raw_fd(number) },
        Err(_) => descriptor,
    }
}

fn control(descriptor: RawFd, command: i32, argument: i32) -> nix::Result<()> {
    // SAFETY: every command that this file uses takes an integer.
    nix::Error::result(unsafe { libc::fcntl(descriptor, command, argument) }).map(drop)
}
