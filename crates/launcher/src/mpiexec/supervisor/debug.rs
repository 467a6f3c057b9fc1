//! Hands the first job to a debugger once its ranks exist: to the prompt of `--debug`, or to a tool that uses MPIR.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::Pid;
use skein_inspect::wire::DETACHED;

use super::Supervisor;
use crate::protocol::Order;
use crate::{Failure, mpir, program};

#[derive(Default)]
pub struct Debugger {
    /// Whether the ranks start stopped.
    pub holds_ranks: bool,
    /// The pid and file of each rank, until all are known.
    started: BTreeMap<usize, (i32, OsString)>,
    /// The `skein debug` that has our terminal, and the state in which it found that.
    prompt: Option<(Pid, Option<Termios>)>,
}

impl Debugger {
    pub fn new(has_prompt: bool) -> Self {
        Self { holds_ranks: has_prompt || mpir::is_debugged(), started: BTreeMap::new(), prompt: None }
    }

    /// While it has, Ctrl-C is the prompt's, and a rank's failure leaves the others for the user to look at.
    pub fn has_prompt(&self) -> bool {
        self.prompt.is_some()
    }

    pub fn is_prompt(&self, pid: Pid) -> bool {
        self.prompt.as_ref().is_some_and(|(prompt, _)| *prompt == pid)
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        if let Some((pid, terminal)) = &self.prompt {
            // It is a child that has not been reaped. The terminal may have gone.
            let _ = kill(*pid, Signal::SIGKILL);
            let _ = terminal.as_ref().map(|terminal| tcsetattr(io::stdin(), SetArg::TCSANOW, terminal));
        }
    }
}

impl Supervisor {
    /// Takes the pids of one host's ranks of the first job, by the file that they run.
    pub(super) fn on_started(&mut self, files: Vec<(OsString, Vec<(usize, i32)>)>) {
        for (file, ranks) in files {
            self.debugger.started.extend(ranks.into_iter().map(|(process, pid)| (process, (pid, file.clone()))));
        }
        if self.debugger.started.len() < self.server.processes(0).len() {
            return;
        }
        if mpir::is_debugged() {
            self.order_all(Order::Pause);
            self.remotes.flush();
        }
        let started = std::mem::take(&mut self.debugger.started);
        let host = |process: &usize| self.hosts.name(self.server.host(*process));
        mpir::publish(started.iter().map(|(process, (pid, file))| (host(process), file.as_bytes(), *pid)));
        if self.options.debug {
            if let Err(error) = self.start_prompt() {
                self.give_up(Failure { status: 1, message: format!("cannot run skein for --debug: {error}") });
            }
        } else if self.debugger.holds_ranks {
            self.order_all(Order::Signal(libc::SIGCONT));
        }
    }

    fn start_prompt(&mut self) -> io::Result<()> {
        let (mut command, mask) = (program::skein("debug")?, self.signals.inherited_mask);
        command.args(["--node", self.node.name()]);
        command.args(self.options.scripts.iter().flat_map(|script| ["-x".as_ref(), script.as_os_str()]));
        if self.server.processes(0).any(|rank| self.options.readers.contains(rank)) {
            command.stdin(Stdio::null());
        }
        let prepare = move || Ok(prctl::set_pdeathsig(Signal::SIGHUP).and_then(|()| mask.thread_set_mask())?);
        let terminal = tcgetattr(io::stdin()).ok();
        // SAFETY: `prepare` only makes system calls; it neither allocates nor locks.
        let pid = Pid::from_raw(unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32);
        self.debugger.prompt = Some((pid, terminal));
        Ok(())
    }

    /// The prompt has said why, if it failed.
    pub(super) fn on_prompt_exit(&mut self, pid: Pid, status: ExitStatus) {
        if self.debugger.prompt.take_if(|(prompt, _)| *prompt == pid).is_none() {
            return;
        }
        if status.code() != Some(DETACHED.into()) {
            self.end.status.get_or_insert((!status.success()).into());
            self.end.begin(Duration::ZERO, Duration::ZERO);
        } else if self.end.status.is_some() {
            self.end.begin(Duration::ZERO, self.grace);
        }
    }
}
