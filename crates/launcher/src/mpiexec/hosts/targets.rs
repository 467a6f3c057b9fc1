//! A host for each rank, from Open MPI's rank file or Hydra's rank map.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use skein_settings::kind::Integer;

use super::{Entry, entry, numbered_lines, read_text};
use crate::flags::value;
use crate::options::{MAX_RANKS, Options};
use crate::pins::Pin;

type Number = Integer<0, { MAX_RANKS - 1 }>;

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Named(Entry),
    /// Among the hosts of the job, counted from 0.
    Nth(usize),
}

/// `--rankfile`
pub fn rank_file(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let path = Path::new(&values[0]);
    let ranks = from_lines(&read_text(path)?).map_err(|why| format!("{}, {why}", path.display()))?;
    (options.spread.targets, options.pins_by_rank) = ranks.into_iter().unzip();
    Ok(())
}

pub(super) fn from_lines(text: &str) -> Result<Vec<(Target, Pin)>, String> {
    let mut ranks = BTreeMap::new();
    for (line, number) in numbered_lines(text) {
        let (rank, place) = from_line(line).map_err(|why| format!("line {number}, {why}"))?;
        if ranks.insert(rank, place).is_some() {
            return Err(format!("line {number}, has rank {rank} again"));
        }
    }
    match (0..ranks.len().max(1)).find(|rank| !ranks.contains_key(rank)) {
        Some(rank) => Err(format!("has no line for rank {rank}")),
        None => Ok(ranks.into_values().collect()),
    }
}

fn from_line(line: &str) -> Result<(usize, (Target, Pin)), String> {
    let wrong = || "is not of the form rank N=HOST slot=CORES".to_string();
    let (rank, rest) = line.split_once('=').ok_or_else(wrong)?;
    let rank = value::<Number>(rank.to_lowercase().strip_prefix("rank").ok_or_else(wrong)?).map_err(|_| wrong())?;
    let (host, rest) = rest.trim().split_once(char::is_whitespace).unwrap_or((rest.trim(), "slot=*"));
    let (key, cores) = rest.split_once('=').ok_or_else(wrong)?;
    if !["slot", "slots"].contains(&&*key.trim().to_lowercase()) {
        return Err(wrong());
    }
    let target = match host.strip_prefix("+n").or(host.strip_prefix("+N")) {
        Some(number) => Target::Nth(value::<Number>(number).map_err(|why| format!("has a host whose number {why}"))?),
        None => Target::Named(entry(host)?),
    };
    Ok((rank, (target, Pin::of_cores(cores)?)))
}

/// `-rankmap`. A map that is too short is repeated.
pub fn rank_map(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = String::from_iter(values[0].to_string_lossy().split_whitespace());
    let wrong = || format!("is {text:?}, but must be like 0,0,1 or (FIRST,HOSTS,RANKS), for at most {MAX_RANKS} ranks");
    let number = |text: &str| value::<Number>(text).map_err(|_| wrong());
    let mut rest = text.strip_prefix("(vector,").and_then(|inner| inner.strip_suffix(')')).unwrap_or(&text);
    let mut targets = Vec::new();
    while !rest.is_empty() {
        let (item, after) = match rest.strip_prefix('(') {
            Some(inner) => inner.split_once(')').ok_or_else(wrong)?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        let (first, hosts, each) = match item.split(',').map(number).collect::<Result<Vec<_>, _>>()?[..] {
            [host] => (host, 1, 1),
            [first, hosts, each] if hosts * each <= MAX_RANKS.saturating_sub(targets.len()) => (first, hosts, each),
            _ => return Err(wrong()),
        };
        targets.extend((first..first + hosts).flat_map(|host| std::iter::repeat_n(Target::Nth(host), each)));
        rest = after.strip_prefix(',').unwrap_or(after);
    }
    if targets.is_empty() {
        return Err(wrong());
    }
    (options.spread.targets, options.pins_by_rank) = (targets, Vec::new());
    Ok(())
}
