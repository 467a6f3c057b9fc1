//! The source lines that `addr2line` finds for stacks.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::{Deserialize, Serialize};

use super::stack::{Frame, Stack, file_name};
use super::text::printable;

/// How many frames are shown on the inner side of a place, and on the outer.
const MOST_INSIDE: usize = 3;
const MOST_CALLERS: usize = 7;

/// How long `addr2line` may take for one file. It has the whole debug information to read, perhaps over a network.
const PATIENCE: Duration = Duration::from_secs(30);

/// A stack in words. It displays as `at halo.c:14 (exchange)`, with the backtrace on further lines.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The frame that is likeliest to be the user's own.
    pub line: String,
    /// The others, innermost first, such as `called from halo.c:40 (main)`.
    pub backtrace: Vec<String>,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "at {}", printable(&self.line))?;
        self.backtrace.iter().try_for_each(|frame| write!(out, "\n    {}", printable(frame)))
    }
}

impl Stack {
    /// It runs `addr2line`. [`Lines`] does that once for many stacks.
    pub fn place(&self) -> Option<Place> {
        Lines::find(&self.0).place(&self.0)
    }
}

/// A function at an address. Several are there if some are inlined.
#[derive(Clone, Debug, PartialEq)]
struct Function {
    name: Option<String>,
    /// As `ring.c:12`.
    line: Option<String>,
    /// Whether its source came with the compiler or an installed package.
    is_foreign: bool,
}

/// The source lines of some frames.
pub struct Lines<'a>(HashMap<(&'a str, usize), Vec<Function>>);

impl<'a> Lines<'a> {
    /// Runs `addr2line` once for each file. Without that program only the lines of scripts are known.
    pub fn find(frames: impl IntoIterator<Item = &'a Frame>) -> Self {
        let mut by_file = HashMap::<&str, BTreeSet<usize>>::new();
        for frame in frames {
            if let Frame::Code { file, address } = frame {
                by_file.entry(file).or_default().insert(*address);
            }
        }
        let answers = by_file.into_iter().flat_map(|(file, addresses)| {
            let answer = parse(&addr2line(file, &addresses));
            addresses.into_iter().map(move |address| (file, address)).zip(answer)
        });
        Self(answers.collect())
    }

    /// Of frames that are innermost first. One without a line is given as `addr2line` would take it.
    pub fn place(&self, frames: &[Frame]) -> Option<Place> {
        // Each with how good a place it makes.
        let mut named = Vec::new();
        for frame in frames {
            match frame {
                Frame::Script { file, line, function } => {
                    named.push((format!("{}:{line} ({function})", file_name(file)), 3 + u8::from(!is_foreign(file))));
                }
                Frame::Code { file, address } => {
                    let (raw, unknown) = (format!("{}+{address:#x}", file_name(file)), [Function::parse("??", "")]);
                    let functions = self.0.get(&(file.as_str(), *address)).map_or(&unknown[..], |found| found);
                    named.extend(functions.iter().filter(|it| !it.is_called("_start")).map(|function| {
                        // In a stripped library the name is only that of the nearest exported function.
                        let name = function.name.as_ref().filter(|_| function.line.is_some() || !file.contains(".so"));
                        let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
                        match &function.line {
                            Some(line) => (format!("{line}{name}"), 1 + u8::from(!function.is_foreign)),
                            None => (format!("{raw}{name}"), 0),
                        }
                    }));
                    if functions.iter().any(|function| function.is_called("main") || function.is_called("MAIN__")) {
                        break;
                    }
                }
            }
        }
        named.dedup();
        let best = (0..named.len()).rev().max_by_key(|&index| named[index].1)?;
        let inside = named[..best].iter().take(MOST_INSIDE).map(|(text, _)| format!("inside {text}"));
        let callers = named[best + 1..].iter().take(MOST_CALLERS).map(|(text, _)| format!("called from {text}"));
        Some(Place { line: named[best].0.clone(), backtrace: inside.chain(callers).collect() })
    }
}

impl Function {
    /// `place` is like `/src/ring.c:12 (discriminator 3)`. An unknown line is 0 or a question mark.
    fn parse(name: &str, place: &str) -> Self {
        let (file, line) = place.rsplit_once(':').unwrap_or_default();
        let line = line.split(' ').next().and_then(|line| line.parse::<std::num::NonZeroU32>().ok());
        let line = line.map(|line| format!("{}:{line}", file_name(file)));
        Self { name: (name != "??").then(|| name.into()), line, is_foreign: is_foreign(file) }
    }

    fn is_called(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }
}

fn is_foreign(source: &str) -> bool {
    ["/usr/include/", "/include/c++/", "/lib/gcc/", "/rustc/", "/lib/python3", "/lib64/python3"]
        .iter()
        .any(|folder| source.contains(folder))
}

/// Each address comes back on a line, and then each function there with its place, innermost first.
fn parse(answer: &str) -> Vec<Vec<Function>> {
    let lines = Vec::from_iter(answer.lines());
    let addresses = lines.split(|line| line.starts_with("0x")).skip(1);
    addresses.map(|lines| lines.chunks_exact(2).map(|pair| Function::parse(pair[0], pair[1])).collect()).collect()
}

fn addr2line(file: &str, addresses: &BTreeSet<usize>) -> String {
    let mut command = Command::new("addr2line");
    command.args(["--addresses", "--inlines", "--functions", "--demangle", "--exe"]).arg(file);
    command.args(addresses.iter().map(|address| format!("{address:#x}")));
    // It must neither load what the job has preloaded nor ask a server for debug information.
    command.env_remove("LD_PRELOAD").env_remove("LD_AUDIT").env_remove("DEBUGINFOD_URLS");
    let mut answer = Vec::new();
    if let Ok(mut child) = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn() {
        // What it has written counts even if the program's own handler of SIGCHLD reaps it.
        let (mut output, start) = (child.stdout.take().expect("it is a pipe"), Instant::now());
        loop {
            let left = PollTimeout::try_from(PATIENCE.saturating_sub(start.elapsed())).unwrap_or(PollTimeout::ZERO);
            let mut piece = [0; 4096];
            match poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], left) {
                Err(nix::Error::EINTR) => {}
                Ok(1) => match output.read(&mut piece) {
                    Ok(length @ 1..) => answer.extend(&piece[..length]),
                    _ => break,
                },
                _ => {
                    // It is not waited for, since a file server may hold it even now.
                    let _ = child.kill();
                    return String::new();
                }
            }
        }
        let _ = child.wait();
    }
    String::from_utf8_lossy(&answer).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_lines_are_shown() {
        assert_eq!(Function::parse("main", "/my src/a:b.c:12 (discriminator 3)").line.unwrap(), "a:b.c:12");
        for unknown in ["??:0", "??:?", "ring.c:?", ""] {
            assert_eq!(Function::parse("main", unknown).line, None);
        }
    }

    #[test]
    fn the_place_is_the_innermost_line_of_the_users_own() {
        let code = |file: &str, address| Frame::Code { file: file.into(), address };
        let frames = [code("/libblas.so.3", 16), code("/prog", 1), code("/prog", 2), code("/prog", 3)];
        let answer = "0x1\nat\n/usr/include/c++/12/vector:9\nfill\n/a.cc:5\n0x2\nmain\n/a.cc:20\n0x3\n_start\n??:?\n";
        let lines = Lines([("/prog", 1), ("/prog", 2), ("/prog", 3)].into_iter().zip(parse(answer)).collect());
        assert_eq!(
            lines.place(&frames).unwrap().to_string(),
            "at a.cc:5 (fill)\n    inside libblas.so.3+0x10\n    inside vector:9 (at)\n    called from a.cc:20 (main)"
        );
    }
}
