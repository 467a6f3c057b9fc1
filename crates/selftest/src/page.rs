//! The page, which rank 0 prints line by line, so that a job that dies leaves what it had found.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Instant;

use skein_engine::coll::plain;
use skein_engine::op::Builtin;

use crate::site::{self, Ring, Site};
use crate::watch::{self, OrEnd, Wait};

const WIDTH: usize = 120;
const LABEL: usize = 32;

/// How many of the ranks that got wrong data are quoted.
const MOST_WITNESSES: usize = 4;

/// What one rank has found out about a path. Each text follows the rank's name.
pub enum Finding {
    /// It had no part in the check.
    Absent,
    /// The data was right, and this shows that it took the path.
    Taken(String),
    /// Why the path was not taken. Any data that went another way was right.
    Unavailable(String),
    Wrong(String),
}

pub struct Page<'a> {
    world: &'a Ring,
    start: Instant,
    passed: usize,
    unavailable: usize,
    failed: Vec<String>,
    pub slow_nodes: Vec<String>,
}

/// Prints a line in one write. If that fails, there is nobody to tell.
pub fn print(line: impl Display) {
    let _ = io::stdout().write_all(format!("{line}\n").as_bytes());
}

/// `3 ranks` or `1 rank`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 4;
    let first = Vec::from_iter(names.iter().take(MOST).map(AsRef::as_ref)).join(", ");
    if names.len() > MOST { format!("{first} and {} more", names.len() - MOST) } else { first }
}

/// A label, and a text that goes on in further lines if it is long.
fn wrapped(label: &str, text: &str) -> String {
    let mut lines = vec![format!("  {label:LABEL$}")];
    for word in text.split(' ') {
        if lines.last().is_some_and(|line| line.len() > LABEL + 2 && line.len() + 1 + word.len() > WIDTH) {
            lines.push(" ".repeat(LABEL + 2));
        }
        lines.last_mut().expect("there is a line").extend([" ", word]);
    }
    lines.join("\n")
}

impl<'a> Page<'a> {
    pub fn new(site: &'a Site) -> Self {
        let (failed, slow_nodes) = Default::default();
        Self { world: &site.world, start: Instant::now(), passed: 0, unavailable: 0, failed, slow_nodes }
    }

    pub fn line(&self, line: impl Display) {
        if self.world.rank == 0 {
            print(line);
        }
    }

    pub fn heading(&self, title: &str) {
        self.line(format_args!("\n{title}"));
    }

    pub fn row(&self, label: &str, text: impl Display) {
        self.line(wrapped(label, &text.to_string()));
    }

    /// Checks a path on all ranks, and gives it a row. `if_absent` is the reason if no rank has a part in it.
    pub fn check(&mut self, path: &str, if_absent: &str, check: impl FnOnce() -> Finding) {
        watch::begin(path);
        let finding = check();
        let (kind, text) = match &finding {
            Finding::Absent => (None, ""),
            Finding::Taken(text) => (Some(0), &**text),
            Finding::Unavailable(text) => (Some(1), &**text),
            Finding::Wrong(text) => (Some(2), &**text),
        };
        let text = format!("{}: {text}", site::own_name());
        let is = [0, 1, 2].map(|each| kind == Some(each));
        watch::keep(is[2].then(|| text.clone()));
        watch::note(Wait::Everybody, "waiting for the other ranks to finish");
        let mut counts = is.map(usize::from);
        plain::allreduce(&self.world.comm.team, &mut counts, Builtin::Sum).or_end();
        // The counts have crossed the paths that are in doubt.
        let [taken, unavailable, wrong] = [0, 1, 2].map(|kind| counts[kind].max(is[kind].into()));

        if wrong > 0 {
            self.failed.push(path.into());
            self.row(path, format_args!("FAILED on {}", counted(wrong, "rank")));
            let mut is_unheard = is[2];
            for _ in 0..wrong.min(MOST_WITNESSES) {
                self.line(format_args!("    {}", self.first_of(&mut is_unheard, &text)));
            }
        } else if unavailable > 0 {
            self.unavailable += 1;
            let extent =
                if taken > 0 { format!(" on {unavailable} of {} ranks", taken + unavailable) } else { "".into() };
            self.row(path, format_args!("unavailable{extent}; {}", self.first_of(&mut { is[1] }, &text)));
        } else if taken > 0 {
            self.passed += 1;
            self.row(path, format_args!("ok on {}; {}", counted(taken, "rank"), self.first_of(&mut { is[0] }, &text)));
        } else {
            self.unavailable += 1;
            self.row(path, format_args!("unavailable; {if_absent}"));
        }
        watch::keep(None);
    }

    /// The text of the lowest rank that `wants` to be heard, which then no longer does. There is one.
    fn first_of(&self, wants: &mut bool, text: &str) -> String {
        let Ring { comm, rank, size, .. } = self.world;
        let mut first = [if *wants { *rank } else { size - 1 }];
        plain::allreduce(&comm.team, &mut first, Builtin::Min).or_end();
        *wants &= first[0] != *rank;
        String::from_utf8_lossy(&plain::broadcast_vec(&comm.team, text.as_bytes(), first[0]).or_end()).into()
    }

    /// Prints the last line, and says whether no path has failed.
    pub fn finish(self) -> bool {
        let verdict =
            if self.failed.is_empty() { "PASSED".into() } else { format!("FAILED in {}", self.failed.join(", ")) };
        let slow =
            if self.slow_nodes.is_empty() { "".into() } else { format!(" Slow: {}.", some_of(&self.slow_nodes)) };
        let (passed, unavailable, time) = (counted(self.passed, "path"), self.unavailable, self.start.elapsed());
        self.heading(&format!("{verdict}: {passed} ok and {unavailable} unavailable, in {time:.1?}.{slow}"));
        self.failed.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_row_keeps_its_words_and_the_width() {
        let text = ["word"; 60].join(" ");
        let row = wrapped("label", &text);
        assert!(row.lines().count() > 1 && row.lines().all(|line| line.len() <= WIDTH));
        assert!(row.split_whitespace().skip(1).eq(text.split(' ')));
    }
}
