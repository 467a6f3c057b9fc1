//! Host lists and host files, in MPICH's and Open MPI's spellings. Every host must be this machine.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;

use skein_settings::kind::Integer;

use crate::flags::value;
use crate::options::MAX_RANKS;

/// This machine's name.
pub fn own_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

/// Decides without a name look-up, which can take seconds.
pub fn is_this_machine(host: &str) -> bool {
    let (host, own) = (host.to_lowercase(), own_name().to_lowercase());
    let extends =
        |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => extends(&host, "localhost") || extends(&host, &own) || extends(&own, &host),
    }
}

/// The total of the slots in `host[:slots],...`.
pub fn slots_of_list(list: &str) -> Result<usize, String> {
    let entries = list.split(',').filter(|entry| !entry.trim().is_empty());
    some_slots(entries.map(slots_of_entry).sum::<Result<_, _>>()?)
}

/// The total of the slots in a file whose lines are `host[:slots]` or `host slots=N`.
pub fn slots_of_file(path: &Path) -> Result<usize, String> {
    let mut total = 0;
    for (line, number) in read_text(path)?.lines().zip(1..) {
        let entry = line.split('#').next().unwrap_or_default().trim();
        if !entry.is_empty() {
            total += slots_of_entry(entry).map_err(|why| format!("{}, line {number}, {why}", path.display()))?;
        }
    }
    some_slots(total)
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

fn some_slots(total: usize) -> Result<usize, String> {
    if total == 0 { Err("names no host".into()) } else { Ok(total) }
}

fn slots_of_entry(entry: &str) -> Result<usize, String> {
    let mut words = entry.split_whitespace();
    let first = words.next().unwrap_or_default();
    let (host, mut slots) = match first.rsplit_once(':') {
        Some(parts) if first.parse::<IpAddr>().is_err() => parts,
        _ => (first, "1"),
    };
    for word in words {
        match word.split_once('=') {
            Some((key, count)) if key.eq_ignore_ascii_case("slots") => slots = count,
            Some((key, _)) if !key.is_empty() => {}
            _ => return Err(format!("has {word:?} where KEY=VALUE is expected")),
        }
    }
    if !is_this_machine(host) {
        return Err(format!("names {host}, but mpiexec starts ranks only on this machine, {}", own_name()));
    }
    value::<Integer<1, MAX_RANKS>>(slots).map_err(|why| format!("has a number of slots that {why}"))
}
