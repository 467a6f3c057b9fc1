//! Host lists and host files, in MPICH's and Open MPI's spellings.

pub mod allocation;
pub mod layout;
pub mod targets;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;

use skein_settings::kind::Integer;

use crate::flags::value;
use crate::options::MAX_RANKS_PER_HOST;

/// The number of the launcher's own host, whether or not it runs ranks.
pub const HERE: usize = 0;

/// One mention of a host.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// As ssh takes it, so it may start with `user@`.
    pub name: String,
    /// `None` for a name that stands alone in a file, and only once. Launchers differ on its slots.
    pub slots: Option<usize>,
}

/// This machine's name.
pub fn own_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

/// The addresses of this machine's interfaces, but for those that hold only on one link.
pub fn own_addresses() -> Vec<IpAddr> {
    if_addrs::get_if_addrs().unwrap_or_default().iter().map(if_addrs::Interface::ip).collect()
}

/// Decides without a name look-up, which can take seconds.
pub fn is_this_machine(host: &str) -> bool {
    let (lower, own) = (host.to_lowercase(), own_name().to_lowercase());
    let extends =
        |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || own_addresses().contains(&address),
        Err(_) if std::env::var_os("SLURMD_NODENAME").is_some_and(|name| name == host) => true,
        Err(_) => extends(&lower, "localhost") || extends(&lower, &own) || extends(&own, &lower),
    }
}

/// Reads `host[:slots],...`.
pub fn from_list(list: &str) -> Result<Vec<Entry>, String> {
    some(list.split(',').filter(|text| !text.trim().is_empty()).map(entry).collect::<Result<_, _>>()?).map(counted)
}

/// Reads a list in Slurm's notation.
pub fn from_ranges(list: &str) -> Result<Vec<Entry>, String> {
    let names = allocation::expand(list).ok_or_else(|| format!("is {list:?}, but must be like n[01-05,09],m"))?;
    names.iter().map(|name| entry(name.trim())).collect()
}

/// Gives each name that stands alone one slot.
pub fn counted(entries: Vec<Entry>) -> Vec<Entry> {
    entries.into_iter().map(|entry| Entry { slots: entry.slots.or(Some(1)), ..entry }).collect()
}

/// Reads a file whose lines are `host[:slots]` or `host slots=N`.
pub fn from_file(path: &Path) -> Result<Vec<Entry>, String> {
    from_lines(&read_text(path)?).map_err(|why| format!("{}, {why}", path.display()))
}

/// The same for Open MPI's default file. The one that it installs has only comments, and so means this host.
pub fn from_default_file(path: &Path) -> Result<Option<Vec<Entry>>, String> {
    let text = read_text(path)?;
    let entries = numbered_lines(&text).next().map(|_| from_lines(&text));
    entries.transpose().map_err(|why| format!("{}, {why}", path.display()))
}

fn from_lines(text: &str) -> Result<Vec<Entry>, String> {
    let entries = numbered_lines(text).map(|(line, number)| entry(line).map_err(|why| format!("line {number}, {why}")));
    let (mut entries, mut mentions) = (some(entries.collect::<Result<_, _>>()?)?, HashMap::new());
    entries.iter().for_each(|entry| *mentions.entry(entry.name.to_lowercase()).or_insert(0) += 1);
    for entry in entries.iter_mut().filter(|entry| mentions[&entry.name.to_lowercase()] > 1) {
        entry.slots.get_or_insert(1);
    }
    Ok(entries)
}

/// The lines that say something, without their comments.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    lines.map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..).filter(|(line, _)| !line.is_empty())
}

/// Reads a file that the command line names, without the byte order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String, String> {
    const LIMIT: u64 = 16 << 20;
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(LIMIT + 1).read_to_string(&mut text)) {
        Ok(length) if length as u64 > LIMIT => {
            Err(format!("cannot read {}: it is over {} MiB", path.display(), LIMIT >> 20))
        }
        Ok(_) => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

fn some(entries: Vec<Entry>) -> Result<Vec<Entry>, String> {
    if entries.is_empty() { Err("names no host".into()) } else { Ok(entries) }
}

fn entry(text: &str) -> Result<Entry, String> {
    // Spaces around `=` mean nothing.
    let text = Vec::from_iter(text.split('=').map(str::trim)).join("=");
    let mut words = text.split_whitespace();
    let first = words.next().unwrap_or_default();
    let (name, mut slots) = match first.rsplit_once(':') {
        Some((name, slots)) if first.parse::<IpAddr>().is_err() && !first.ends_with(']') => (name, Some(slots)),
        _ => (first, None),
    };
    let name = name.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(name);
    let (mut user, mut most) = (String::new(), None);
    for word in words {
        let pair = word.split_once('=').filter(|(key, _)| !key.is_empty());
        let (key, value) = pair.ok_or_else(|| format!("has {word:?} where KEY=VALUE, such as slots=4, is expected"))?;
        match key.to_lowercase().replace('-', "_").as_str() {
            "slots" | "slot" | "cpu" | "count" => slots = Some(value),
            "max_slots" => most = Some(value),
            "user" | "username" => user = format!("{value}@"),
            // Such as MPICH's `binding` and `ifhn`.
            _ => {}
        }
    }
    new_entry(format!("{user}{name}"), slots.or(most))
}

/// The name goes on the command lines of ssh and `srun`, so it must be neither a flag nor anything that a shell reads.
fn new_entry(name: String, slots: Option<&str>) -> Result<Entry, String> {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let (user, host) = name.split_once('@').map_or((None, &*name), |(user, host)| (Some(user), host));
    if !(user.is_none_or(is_word) && (is_word(host) || host.parse::<IpAddr>().is_ok())) {
        return Err(format!("has {name:?}, which is not the name of a host"));
    }
    let slots = slots.map(value::<Integer<1, MAX_RANKS_PER_HOST>>).transpose();
    Ok(Entry { slots: slots.map_err(|why| format!("has a number of slots that {why}"))?, name })
}

#[cfg(test)]
mod tests;
