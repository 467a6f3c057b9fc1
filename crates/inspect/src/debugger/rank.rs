//! One rank under its gdb. Answers leave out what differs between equal ranks: pids, threads, addresses, the numbers
//! of values, and the frames inside MPI and the C library.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use skein_engine::diagnosis::is_scaffolding;
use skein_engine::sys::threads::Activity;

use super::crew::Motion;
use super::gdb::{Gdb, Reply, field};
use crate::sample::maps;
use crate::wire::{Command, Member, Standing};

/// They come after the user's `.gdbinit`. An older gdb may refuse some.
const SETUP: [&str; 15] = [
    "set confirm off",
    "set pagination off",
    "set width 0",
    "set filename-display basename",
    "set style enabled off",
    "set debuginfod enabled off",
    "set breakpoint pending on",
    "set print frame-arguments presence",
    "set print thread-events off",
    "set print inferior-events off",
    "set print symbol-loading off",
    "set unwindonsignal on",
    // We stop a rank by the one signal that it cannot block, and take that back by the other.
    "handle SIGSTOP stop nopass",
    "handle SIGCONT nostop noprint nopass",
    // It is how the launcher ends a job.
    "handle SIGTERM nostop noprint pass",
];

/// The starts of lines that say nothing about the program.
const CHATTER: [&str; 8] = [
    "Warning: the current language",
    "Continuing.",
    "[Switching to",
    "[Thread ",
    "[New ",
    "[Inferior ",
    "Using host libthread_db",
    "Run till exit",
];

const DEEPEST: usize = 200;

pub struct Rank {
    pub gdb: Gdb,
    pub member: Member,
    pub pid: u32,
    pub motion: Arc<Mutex<Motion>>,
}

struct Frame {
    level: usize,
    function: String,
    /// As `ring.c:12`.
    line: Option<String>,
    /// The file of its code, without the folder.
    object: String,
    is_programs: bool,
}

impl Frame {
    fn is_mpi(&self) -> bool {
        ["libmpi", "libskein"].iter().any(|name| self.object.starts_with(name))
    }

    fn describe(&self) -> String {
        format!("{} ({})", self.line.as_ref().unwrap_or(&self.object), self.function)
    }
}

impl Rank {
    pub fn attach(&mut self) -> io::Result<(String, Standing)> {
        SETUP.iter().try_for_each(|setting| self.console(setting).map(drop))?;
        let was_stopped = Activity::is_stopped(self.pid) == Some(true);
        let reply = self.console(&format!("attach {}", self.pid))?;
        if reply.has_failed {
            let why = reply.text.trim_end().lines().last().unwrap_or_default();
            let advice = "Another debugger may have it, or the sysctl kernel.yama.ptrace_scope may forbid it.";
            return Ok((format!("cannot attach: {why} {advice}"), Standing::Gone));
        }
        if was_stopped {
            self.signal(Signal::SIGCONT);
        }
        self.set_debugged(true);
        Ok((self.whereabouts("stopped")?, Standing::Stopped))
    }

    pub fn set_debugged(&self, is_debugged: bool) {
        // Without that, only a failure in a call ends the job before the user has seen it.
        let _ = self.member.post.as_ref().map(|post| post.set_debugged(is_debugged));
    }

    pub fn obey(&mut self, command: &Command) -> io::Result<(String, Standing)> {
        match command {
            Command::Backtrace => Ok((self.backtrace()?, Standing::Stopped)),
            Command::Messages => Ok((self.messages()?, Standing::Stopped)),
            Command::Gdb(command) => self.pass_on(command),
        }
    }

    fn console(&mut self, command: &str) -> io::Result<Reply> {
        self.gdb.console(command, |is_running| self.motion.lock().expect("no holder panics").note(is_running))
    }

    fn signal(&self, signal: Signal) {
        // If it has ended, gdb will tell.
        let _ = kill(Pid::from_raw(self.pid as i32), signal);
    }

    fn pass_on(&mut self, command: &str) -> io::Result<(String, Standing)> {
        let reply = if command.contains('\n') {
            let mut script = tempfile::Builder::new().prefix("skein-").tempfile()?;
            writeln!(script, "{command}")?;
            self.console(&format!("source {}", script.path().display()))?
        } else {
            self.console(command)?
        };
        let stop = |name| reply.stop.as_deref().and_then(|stop| field(stop, name));
        let (text, signal) = (tidy(&reply.text, command), stop("signal-name").unwrap_or_default());
        if self.motion.lock().expect("no holder panics").take_stop() && signal != "SIGSTOP" {
            // Something else stopped it first, and ours would strike when it next runs.
            self.signal(Signal::SIGCONT);
        }
        Ok(match stop("reason").unwrap_or_default().as_str() {
            "exited-normally" => (text + "exited", Standing::Gone),
            "exited" => {
                let status = stop("exit-code").and_then(|code| u32::from_str_radix(&code, 8).ok());
                (format!("{text}exited with status {}", status.unwrap_or(1)), Standing::Gone)
            }
            "exited-signalled" => (format!("{text}was killed by {signal}"), Standing::Gone),
            "signal-received" if signal == "SIGSTOP" => {
                self.console("thread 1")?;
                (text + &self.whereabouts("stopped")?, Standing::Stopped)
            }
            "signal-received" => {
                let is_failure = signal == "SIGTRAP" && self.frames()?.iter().any(Frame::is_mpi);
                let event = if is_failure { "failed".into() } else { format!("got {signal}") };
                (text + &self.whereabouts(&event)?, Standing::Crashed)
            }
            _ => (text, Standing::Stopped),
        })
    }

    fn frames(&mut self) -> io::Result<Vec<Frame>> {
        let reply = self.gdb.ask(&format!("-stack-list-frames 0 {DEEPEST}"), drop)?;
        let code = maps::code(self.pid);
        let frames = reply.result.split("frame={").skip(1).enumerate().map(|(level, record)| {
            let address = field(record, "addr").and_then(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok());
            let mapping = code.iter().find(|mapping| address.is_some_and(|it| mapping.addresses.contains(&it)));
            let object = mapping.map_or("??", |mapping| &mapping.file);
            let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
            let line = field(record, "file").zip(field(record, "line"));
            Frame {
                level,
                function: field(record, "func").unwrap_or("??".into()),
                line: line.map(|(file, line)| format!("{}:{line}", name(&file))),
                object: name(object),
                is_programs: mapping.is_some() && !is_scaffolding(object),
            }
        });
        Ok(frames.collect())
    }

    /// What the program has called, if these frames of its libraries came of it.
    fn callee(&self, frames: &[Frame]) -> Option<String> {
        let call = self.member.post.as_ref().and_then(|post| post.read().0);
        let call = call.filter(|call| !call.has_returned && frames.iter().any(Frame::is_mpi));
        call.map(|call| call.name).or(frames.last().map(|frame| frame.function.trim_start_matches("__GI_").into()))
    }

    /// Selects the program's innermost frame, so that its variables can be printed.
    fn whereabouts(&mut self, event: &str) -> io::Result<String> {
        let frames = self.frames()?;
        let Some(frame) = frames.iter().find(|frame| frame.is_programs) else {
            let has_begun = !frames.first().is_some_and(|frame| frame.object.starts_with("ld-"));
            return Ok(format!("{event}{}", if has_begun { "" } else { " before the program's start" }));
        };
        let shown = self.console(&format!("frame {}", frame.level))?.text;
        let source = shown.lines().find(|line| line.starts_with(|it: char| it.is_ascii_digit())).unwrap_or_default();
        let callee = self.callee(&frames[..frame.level]).map(|callee| format!(" in {callee}")).unwrap_or_default();
        Ok(format!("{event}{callee} at {}\n{source}", frame.describe()))
    }

    fn backtrace(&mut self) -> io::Result<String> {
        let mut frames = self.frames()?;
        frames.truncate(frames.iter().rposition(|frame| frame.is_programs).map_or(1, |last| last + 1));
        let mut lines = Vec::new();
        for run in frames.chunk_by(|inner, outer| !inner.is_programs && !outer.is_programs) {
            let is_first = frames[..run[0].level].iter().all(|frame| !frame.is_programs);
            lines.push(match &run[0] {
                frame if !frame.is_programs => format!("in {}", self.callee(run).unwrap_or_default()),
                frame if is_first => format!("at {}", frame.describe()),
                frame => format!("called from {}", frame.describe()),
            });
        }
        lines.dedup();
        Ok(lines.join("\n"))
    }

    /// Has the rank itself list them, by a call that gdb makes in it.
    fn messages(&mut self) -> io::Result<String> {
        let Some(state) = self.member.state().filter(|state| state.lister != 0) else {
            return Ok("has not initialised MPI".into());
        };
        let uses_heap = |frame: &Frame| ["alloc", "free", "memalign"].iter().any(|it| frame.function.contains(it));
        let frames = self.frames()?;
        if frames.iter().any(|frame| frame.object.starts_with("libc") && !frame.is_programs && uses_heap(frame)) {
            return Ok("was stopped while it used the heap; let it go on a little, and ask again".into());
        }
        let call = format!("with language c -- printf \"%s\", ((char *(*)(void)){:#x})()", state.lister);
        let mut text = tidy(&self.console(&call)?.text, "");
        for wait in &state.waits {
            let needs = Vec::from_iter(wait.needs.iter().filter(|need| !text.contains(&need.text)));
            text.extend(needs.iter().map(|need| format!("{} waits {}\n", wait.call, need.text)));
        }
        Ok(if text.is_empty() { "nothing is pending".into() } else { text })
    }
}

/// Whole lines. The news of a signal is left to the caller.
fn tidy(text: &str, command: &str) -> String {
    let is_signal = |line: &str| {
        (line.starts_with("Program ") || line.starts_with("Thread "))
            && (line.contains(" received signal SIG") || line.contains(" terminated with signal SIG"))
    };
    let lines = text.lines().take_while(|line| !is_signal(line));
    let lines = lines.filter(|line| !line.is_empty() && !CHATTER.iter().any(|start| line.starts_with(start)));
    lines.map(|line| tidy_line(line, command) + "\n").collect()
}

fn tidy_line(line: &str, command: &str) -> String {
    let line = line.split_once(" hit ").filter(|_| line.starts_with("Thread ")).map_or(line, |(_, rest)| rest);
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    if let Some((before, rest)) = line.split_once('$')
        && let Some((_, value)) = rest.split_once(" = ").filter(|(number, _)| is_number(number))
    {
        match (before, command.split_once([' ', '\t'])) {
            ("", Some((word, name))) if matches!(word.split('/').next(), Some("p" | "print" | "call")) => {
                return format!("{} = {value}", name.trim());
            }
            ("Value returned is ", _) => return format!("{before}{value}"),
            _ => {}
        }
    }
    if let Some((before, rest)) = line.split_once("0x") {
        let rest = rest.trim_start_matches(|it: char| it.is_ascii_hexdigit());
        let is_frame = before.is_empty() || before.starts_with('#') || before.contains("reakpoint ");
        if let Some(rest) = rest.strip_prefix(" in ").or(rest.strip_prefix(": file ")).filter(|_| is_frame) {
            return format!("{before}{rest}");
        }
    }
    line.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_differs_between_equal_ranks_is_left_out() {
        for (command, text, tidied) in [
            ("p/x  a[1]", "$12 = 0x3\n", "a[1] = 0x3\n"),
            ("info locals", "cost = \"$1 = 2\"\nnext = 0x10\n", "cost = \"$1 = 2\"\nnext = 0x10\n"),
            ("break f", "Breakpoint 1 at 0x55551: file a.c, line 3.\n", "Breakpoint 1 at a.c, line 3.\n"),
            ("c", "Continuing.\n\nThread 1 \"a\" hit Breakpoint 1, f () at a.c:3\n", "Breakpoint 1, f () at a.c:3\n"),
            ("fin", "0x5a in main () at a.c:9\nValue returned is $2 = 1\n", "main () at a.c:9\nValue returned is 1\n"),
            ("c", "n is 4\n\nProgram received signal SIGSEGV, Segmentation fault.\n0x1 in f ()\n", "n is 4\n"),
        ] {
            assert_eq!(tidy(text, command), tidied);
        }
    }
}
