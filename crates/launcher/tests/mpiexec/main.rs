//! `mpiexec` as users run it. The ranks are shell scripts, so these tests need no MPI library.

mod ending;
mod foreign;
mod gpus;
mod hosts;
mod placing;
mod pmi;
mod slurm;
mod starting;
mod streams;
mod variables;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const MPIEXEC: &str = env!("CARGO_BIN_EXE_mpiexec");

const USUAL: [(&str, &str); 3] = [("MPIEXEC", MPIEXEC), ("SKEIN_TIMEOUT", "60"), ("SKEIN_SLOTS", "1")];

/// Lets a script talk to the launcher.
const PRELUDE: &str = r#"
    pmi() { echo "cmd=$*" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }
    init() { pmi init pmi_version=1 pmi_subversion=1; }
"#;

/// A job whose ranks run `script`. One that hangs ends by its time limit.
fn job(flags: &str, script: &str) -> Command {
    let mut command = Command::new(MPIEXEC);
    command.args(flags.split_whitespace()).args(["bash", "-c", &format!("{PRELUDE}{script}")]);
    command.envs(USUAL).stdin(Stdio::null());
    command
}

/// A folder for the current test's files.
fn folder() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(std::thread::current().name().unwrap().replace(':', "_"));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// A user's shell in that folder, in which `$MPIEXEC` is the launcher.
fn shell(script: &str) -> Outcome {
    let mut command = Command::new("bash");
    run(command.args(["-c", script]).current_dir(folder()).envs(USUAL))
}

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    out: String,
    err: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Outcome {
    /// The sorted lines of a job that succeeded without a message.
    #[track_caller]
    fn lines(&self) -> Vec<&str> {
        assert!(self.status == Some(0) && self.err.is_empty(), "{self:?}");
        let mut lines: Vec<_> = self.out.lines().collect();
        lines.sort();
        lines
    }

    /// The launcher gave this status and one message, which has each of `parts`.
    #[track_caller]
    fn ended(&self, status: i32, parts: &[&str]) {
        let messages: Vec<_> = self.err.lines().filter(|line| line.starts_with("skein: ")).collect();
        assert!(self.status == Some(status) && messages.len() == 1, "{self:?}");
        assert!(parts.iter().all(|part| messages[0].contains(part)), "{self:?}");
    }
}

fn run(command: &mut Command) -> Outcome {
    command.output().unwrap().into()
}

/// A job that the test talks to while it runs.
struct Running {
    child: Child,
    out: BufReader<ChildStdout>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { out: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn lines(&mut self, count: usize) -> Vec<String> {
        let mut lines: Vec<_> = (&mut self.out).lines().take(count).map(Result::unwrap).collect();
        assert_eq!(lines.len(), count);
        lines.sort();
        lines
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    fn finish(self) -> Outcome {
        let out = std::io::read_to_string(self.out).unwrap();
        Outcome { out, ..self.child.wait_with_output().unwrap().into() }
    }
}

/// The letter that says whether a process runs, is stopped or is a zombie.
fn state(pid: &str) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

#[track_caller]
fn all_end(pids: &[String]) {
    eventually(|| pids.iter().all(|pid| state(pid).is_none_or(|state| state == 'Z')));
}

/// The processes have outlived their launcher. This ends them.
#[track_caller]
fn all_stay(pids: &[&str]) {
    // A signal that the launcher's exit caused would have arrived by then.
    std::thread::sleep(Duration::from_millis(200));
    for pid in pids {
        assert!(state(pid).is_some_and(|state| state != 'Z'), "{pid} was ended");
        kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap();
    }
}

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}
