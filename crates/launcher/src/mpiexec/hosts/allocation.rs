//! The hosts that a scheduler has given to this job: Slurm's, PBS's or LSF's.

use std::path::Path;

use super::{Entry, counted, from_file, new_entry, some};
use crate::options::MAX_RANKS;

/// Looks a variable up. An empty one counts as not set.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Whether one of our ranks has started this launcher.
pub fn is_in_rank() -> bool {
    environment(skein_pmi::ADDRESS_VARIABLE).is_some()
}

/// `None` outside an allocation, and also in a rank: a job that a rank starts stays on that rank's host.
pub fn read() -> Result<Option<Vec<Entry>>, String> {
    if is_in_rank() { Ok(None) } else { read_from(&environment).transpose() }
}

/// The hosts that `srun` can reach.
pub fn slurm_hosts() -> Vec<String> {
    slurm_list(&environment).and_then(|(_, list)| expand(&list)).unwrap_or_default()
}

pub(super) fn read_from(variables: Variables) -> Option<Result<Vec<Entry>, String>> {
    let (name, entries) = if let Some((name, list)) = slurm_list(variables) {
        (name, slurm(&list, variables))
    } else if let Some(path) = variables("PBS_NODEFILE") {
        ("PBS_NODEFILE", from_file(Path::new(&path)).map(counted))
    } else {
        ("LSB_MCPU_HOSTS", lsf(&variables("LSB_MCPU_HOSTS")?))
    };
    Some(entries.and_then(some).map_err(|why| format!("{name} {why}; name the hosts with -hosts instead")))
}

fn slurm_list(variables: Variables) -> Option<(&'static str, String)> {
    ["SLURM_JOB_NODELIST", "SLURM_NODELIST"].into_iter().find_map(|name| Some((name, variables(name)?)))
}

fn slurm(list: &str, variables: Variables) -> Result<Vec<Entry>, String> {
    let names = expand(list).ok_or_else(|| format!("is {list:?}, which is not a list of at most {MAX_RANKS} hosts"))?;
    // Inside a step, the first describes only that step's hosts.
    let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"]
        .into_iter()
        .find_map(|name| repeat(&variables(name)?).filter(|counts| counts.len() == names.len()))
        .unwrap_or_else(|| vec!["1".into(); names.len()]);
    names.into_iter().zip(counts).map(|(name, count)| new_entry(name, Some(&count))).collect()
}

/// Reads `host count host count`.
fn lsf(text: &str) -> Result<Vec<Entry>, String> {
    let words = Vec::from_iter(text.split_whitespace());
    words.chunks(2).map(|pair| new_entry(pair[0].into(), Some(pair.get(1).unwrap_or(&"")))).collect()
}

/// Spells out counts such as `4(x2),3`.
fn repeat(text: &str) -> Option<Vec<String>> {
    let mut counts = Vec::new();
    for item in text.trim().split(',') {
        let (count, times) = item.strip_suffix(')').and_then(|item| item.split_once("(x")).unwrap_or((item, "1"));
        let times = times.parse().ok().filter(|times| *times <= MAX_RANKS - counts.len())?;
        counts.extend(std::iter::repeat_n(count.into(), times));
    }
    Some(counts)
}

/// Spells out Slurm's lists, such as `login,rack[1-2]n[08-10,15]`.
pub(super) fn expand(list: &str) -> Option<Vec<String>> {
    let (mut names, mut stems, mut rest) = (Vec::new(), vec![String::new()], list.trim());
    loop {
        let (plain, special) = rest.split_at(rest.find([',', '[']).unwrap_or(rest.len()));
        stems.iter_mut().for_each(|stem| stem.push_str(plain));
        let room = (MAX_RANKS - names.len()) / stems.len();
        if let Some(inner) = special.strip_prefix('[') {
            let (ranges, after) = inner.split_once(']')?;
            let numbers = numbers(ranges, room)?;
            stems = stems.iter().flat_map(|stem| numbers.iter().map(move |number| format!("{stem}{number}"))).collect();
            rest = after;
        } else if room == 0 {
            return None;
        } else {
            names.extend(std::mem::replace(&mut stems, vec![String::new()]));
            let Some(after) = special.strip_prefix(',') else { return Some(names) };
            rest = after;
        }
    }
}

/// Spells out `08-10,15`, unless that is more than `most` numbers.
pub fn numbers(ranges: &str, most: usize) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, first, last) = (first.len(), first.parse::<usize>().ok()?, last.parse::<usize>().ok()?);
        if last.checked_sub(first)? >= most - numbers.len() || width > u8::MAX.into() {
            return None;
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}
