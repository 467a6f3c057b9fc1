//! Commands under which some ranks run, such as a profiler or a terminal.

use std::ffi::OsString;

use crate::flags::{lower, numbers};
use crate::hosts::read_text;
use crate::options::Options;

/// Some ranks of the first job.
#[derive(Clone, Debug, PartialEq)]
pub enum Ranks {
    All,
    These(Vec<usize>),
}

impl Default for Ranks {
    fn default() -> Self {
        Self::These(vec![0])
    }
}

impl Ranks {
    /// Reads `all`, `none`, or a list such as `0,2-4`.
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(match &*lower(text.as_ref()) {
            "all" | "-1" => Self::All,
            "none" => Self::These(Vec::new()),
            list => Self::These(numbers(list)?),
        })
    }

    pub fn contains(&self, rank: usize) -> bool {
        matches!(self, Self::These(ranks) if ranks.contains(&rank)) || *self == Self::All
    }

    /// One that a job of `size` ranks lacks.
    pub fn beyond(&self, size: usize) -> Option<usize> {
        let Self::These(ranks) = self else { return None };
        ranks.iter().copied().find(|rank| *rank >= size)
    }
}

#[derive(Debug)]
pub struct Wrapper {
    pub ranks: Ranks,
    pub words: Vec<OsString>,
}

/// `-gtool`: `COMMAND:RANKS[=MODE]`, with semicolons between several.
pub fn tools(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy();
    text.split(';').filter(|item| !item.trim().is_empty()).try_for_each(|item| tool(options, item))
}

/// `-gtoolfile`
pub fn tool_file(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = read_text(values[0].as_ref())?;
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.try_for_each(|line| tools(options, &[line.into()]))
}

fn tool(options: &mut Options, item: &str) -> Result<(), String> {
    let wrong = || format!("has {item:?}, but takes COMMAND:RANKS, such as \"valgrind -q:0,2-3\"");
    let (command, rest) = item.rsplit_once(':').ok_or_else(wrong)?;
    let (ranks, mode) = rest.split_at(rest.find(['=', '@']).unwrap_or(rest.len()));
    if !mode.is_empty() {
        options.note(format!("-gtool's {} has no effect", mode.trim()));
    }
    let words = shlex::split(command).filter(|words| !words.is_empty()).ok_or_else(wrong)?;
    options.wrappers.push(Wrapper { ranks: Ranks::parse(ranks)?, words: words.into_iter().map(Into::into).collect() });
    Ok(())
}

/// `--xterm`
pub fn windows(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy();
    let ranks = Ranks::parse(text.trim().trim_end_matches('!'))?;
    let words = ["xterm"].into_iter().chain(text.contains('!').then_some("-hold")).chain(["-e"]);
    options.wrappers.insert(0, Wrapper { ranks, words: words.map(Into::into).collect() });
    options.reach.forwards_x = true;
    Ok(())
}
