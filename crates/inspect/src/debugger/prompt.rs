//! The user's commands: where they come from, and which are ours and not gdb's.

use std::collections::VecDeque;
use std::env;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::ranks;
use super::session::Session;
use crate::jobs::Job;
use crate::wire::Command;

const HELP: &str = "\
Any command of gdb goes to the chosen ranks, and equal answers are merged. Besides:
  ranks 0-3,7     choose the ranks; `ranks all` chooses all again
  bt              a backtrace without the inside of MPI; `bt full` and `bt N` are gdb's
  messages        the pending sends and receives, and the messages that nobody has received
  run, start      go on; `start` only as far as main
  Ctrl-C          stop all ranks
  source FILE     read commands
  detach          leave, and let the job go on
  quit            leave; a job of `mpiexec --debug` ends
`help COMMAND` is gdb's help.
";

/// gdb's commands that set a program running, with their usual short forms.
const RESUMING: &str = "c cont continue n next s step ni nexti si stepi fin finish u until advance signal jump";

/// Those after which lines follow, up to `end`. Some only do so if they stand alone.
const BLOCKS: [&str; 5] = ["commands", "define", "document", "if", "while"];
const LONE_BLOCKS: [&str; 2] = ["python", "guile"];

const LONGEST_HISTORY: usize = 100;

/// Against a script that reads itself.
const MOST_SCRIPTS: usize = 1000;

#[derive(PartialEq)]
pub enum Outcome {
    Quit,
    /// The same, with a rank stopped at its crash.
    Crashed,
    /// The job is left to itself, or has ended.
    Detached,
}

struct Input {
    /// The lines of scripts that are still to come.
    queued: VecDeque<String>,
    scripts: usize,
    /// If the input is a terminal.
    editor: Option<DefaultEditor>,
    /// What an empty line at the terminal stands for.
    repeated: Option<String>,
}

/// Debugs a job until the user leaves or no rank is left. If it `is_own`, the launcher ends it unless it is detached.
pub fn run(job: Job, scripts: &[PathBuf], is_own: bool) -> io::Result<Outcome> {
    let mut input = Input::new()?;
    scripts.iter().rev().try_for_each(|script| input.insert(script))?;
    let mut session = Session::attach(job.open()?)?;
    let outcome = converse(&mut session, &mut input);
    if is_own && !matches!(outcome, Ok(Outcome::Detached)) {
        session.abandon();
    }
    outcome
}

fn converse(session: &mut Session, input: &mut Input) -> io::Result<Outcome> {
    let complain = |why: &dyn std::fmt::Display| writeln!(io::stdout(), "{why}");
    while !session.is_over() {
        let line = match input.command(&format!("(skein {}) ", ranks::text(session.chosen.clone()))) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                session.stop(&session.all.clone())?;
                continue;
            }
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(io::Error::other(error)),
        };
        let (word, rest) = split(&line);
        let gdb = |command: &str| Command::Gdb(command.into());
        match (word, rest) {
            ("", _) => {}
            ("q" | "quit" | "exit", _) => break,
            ("detach", "") => return Ok(Outcome::Detached),
            ("h" | "help", "") => io::stdout().write_all(HELP.as_bytes())?,
            ("rank" | "ranks", _) => match ranks::parse(rest, &session.all) {
                Ok(chosen) => session.chosen = chosen,
                Err(why) => complain(&why)?,
            },
            ("source", _) if !rest.ends_with(".py") => input.insert(rest.as_ref()).or_else(|why| complain(&why))?,
            ("bt" | "backtrace" | "where", "") => session.run(Command::Backtrace, false)?,
            ("messages", "") => session.run(Command::Messages, false)?,
            ("r" | "run", "") => session.run(gdb("continue"), true)?,
            ("start", "") => session.run(gdb("tbreak main\ncontinue"), true)?,
            ("r" | "run" | "start" | "starti" | "attach" | "k" | "kill", _) => {
                complain(&"the launcher starts and ends the ranks; `continue` lets them go on, and `quit` leaves")?
            }
            _ => session.run(gdb(&line), is_resuming(word))?,
        }
    }
    Ok(if session.is_over() {
        Outcome::Detached
    } else if session.has_crashed_rank() {
        Outcome::Crashed
    } else {
        Outcome::Quit
    })
}

fn split(line: &str) -> (&str, &str) {
    line.split_once(char::is_whitespace).map_or((line, ""), |(word, rest)| (word, rest.trim()))
}

fn is_resuming(word: &str) -> bool {
    RESUMING.split(' ').any(|known| known == word)
}

fn history_file() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("skein/history"))
}

impl Input {
    fn new() -> io::Result<Self> {
        let mut editor = io::stdin().is_terminal().then(DefaultEditor::new).transpose().map_err(io::Error::other)?;
        if let Some(editor) = &mut editor {
            let history = history_file().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
            let latest = history.lines().skip(history.lines().count().saturating_sub(LONGEST_HISTORY));
            latest.for_each(|line| drop(editor.add_history_entry(line)));
        }
        Ok(Self { queued: VecDeque::new(), scripts: 0, editor, repeated: None })
    }

    /// Has the lines of a script come next.
    fn insert(&mut self, script: &Path) -> io::Result<()> {
        self.scripts += 1;
        let text =
            if self.scripts > MOST_SCRIPTS { Err(io::Error::other("too many scripts")) } else { fs::read(script) };
        let text = text.map_err(|why| io::Error::other(format!("cannot read {}: {why}", script.display())))?;
        let text = String::from_utf8_lossy(&text);
        text.trim_start_matches('\u{feff}').lines().rev().for_each(|line| self.queued.push_front(line.into()));
        Ok(())
    }

    /// A whole command, which is empty for a comment.
    fn command(&mut self, prompt: &str) -> rustyline::Result<String> {
        let (mut lines, mut depth, mut is_foreign) = (Vec::new(), 0, false);
        while lines.is_empty() || depth > 0 {
            let line = self.line(if lines.is_empty() { prompt } else { "> " })?;
            match split(line.trim()) {
                ("end", "") => (depth, is_foreign) = (depth - 1, false),
                _ if is_foreign => {}
                (word, "") if LONE_BLOCKS.contains(&word) => (depth, is_foreign) = (depth + 1, true),
                (word, _) => depth += i32::from(BLOCKS.contains(&word)),
            }
            lines.push(line);
        }
        let command = lines.join("\n");
        Ok(if command.trim().starts_with('#') { "" } else { command.trim() }.into())
    }

    /// What the user has not typed is shown as if they had.
    fn line(&mut self, prompt: &str) -> rustyline::Result<String> {
        let line = match (self.queued.pop_front(), &mut self.editor) {
            (Some(line), _) => line,
            (None, None) => io::stdin().lines().next().ok_or(ReadlineError::Eof)??,
            (None, Some(editor)) => {
                let line = editor.readline(prompt)?;
                if line.trim().is_empty() {
                    return Ok(self.repeated.clone().unwrap_or_default());
                }
                if editor.add_history_entry(&line)? {
                    // A home that cannot be written only costs the history.
                    let _ = remember(&line);
                }
                self.repeated = is_resuming(split(line.trim()).0).then(|| line.clone());
                return Ok(line);
            }
        };
        if !line.trim().is_empty() && !line.trim().starts_with('#') {
            writeln!(io::stdout(), "{prompt}{line}")?;
        }
        Ok(line)
    }
}

fn remember(line: &str) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let file = history_file().ok_or(io::ErrorKind::NotFound)?;
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().create(true).append(true).mode(0o600).open(file)?.write_all(format!("{line}\n").as_bytes())
}
