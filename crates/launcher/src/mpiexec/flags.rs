//! Every flag of `mpiexec`, with its spellings, its help and its effect. Any flag may have one dash or two.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use skein_settings::Binding;
use skein_settings::kind::{Integer, Kind};

use crate::hosts;
use crate::options::{Action, MAX_RANKS, Options, UniverseSize};

/// The error completes a sentence that starts with the flag.
type Effect = fn(&mut Options, &[OsString]) -> Result<(), String>;

pub struct Flag {
    /// With dashes, as the help shows them.
    pub names: &'static [&'static str],
    pub values: &'static [&'static str],
    help: &'static str,
    /// `None` for another launcher's flag that we ignore, with a note.
    pub effect: Option<Effect>,
}

const fn flag(names: &'static [&str], values: &'static [&str], help: &'static str, effect: Effect) -> Flag {
    Flag { names, values, help, effect: Some(effect) }
}

const fn ignored(names: &'static [&str], values: &'static [&str]) -> Flag {
    Flag { names, values, help: "", effect: None }
}

type Count = Integer<1, MAX_RANKS>;

/// The values of a flag that may also be given as the one word `NAME=VALUE`.
pub const ASSIGNMENT: &[&str] = &["NAME", "VALUE"];

const FOR_ONE_PROGRAM: &[Flag] = &[
    flag(
        &["-n", "-np", "-c"],
        &["N"],
        "Start N ranks; without it, one, or the slots of the hosts",
        |options, values| set(&mut options.app().count, Some(value::<Count>(&values[0])?)),
    ),
    flag(&["-env"], ASSIGNMENT, "Set a variable", |options, values| {
        options.app().environment.push(assignment(values)?);
        Ok(())
    }),
    flag(&["-wdir", "-wd"], &["DIR"], "Start in DIR", |options, values| {
        set(&mut options.app().folder, Some(values[0].clone().into()))
    }),
    flag(&["-path"], &["DIRS"], "Look for the program in DIRS first", |options, values| {
        set(&mut options.app().path, Some(values[0].clone()))
    }),
    flag(
        &["-host", "-hosts", "-H"],
        &["HOST[:SLOTS],..."],
        "The hosts, which must all be this machine",
        |options, values| set(&mut options.app().slots, Some(hosts::slots_of_list(&values[0].to_string_lossy())?)),
    ),
    flag(
        &["-f", "-hostfile", "-machinefile"],
        &["FILE"],
        "The same from a file, a host on each line",
        |options, values| set(&mut options.app().slots, Some(hosts::slots_of_file(values[0].as_ref())?)),
    ),
];

const FOR_THE_JOB: &[Flag] = &[
    flag(
        &["-ppn", "-N", "-npernode", "-perhost"],
        &["N"],
        "Ranks on each host; the default for -n",
        |options, values| set(&mut options.ranks_per_host, Some(value::<Count>(&values[0])?)),
    ),
    flag(&["-genv"], ASSIGNMENT, "Set a variable for every program", |options, values| {
        options.environment.push(assignment(values)?);
        Ok(())
    }),
    flag(&["-x"], &["NAME[=VALUE]"], "Pass or set a variable; after a colon, for that program only", export),
    flag(
        &["-genvlist", "-envlist"],
        &["NAME,..."],
        "Pass only these of the launcher's variables",
        |options, values| {
            let names = values[0].to_string_lossy();
            options.inherited.get_or_insert_default().extend(names.split(',').map(|name| name.trim().into()));
            Ok(())
        },
    ),
    flag(&["-genvnone", "-envnone"], &[], "Pass none of the launcher's variables", |options, _| {
        set(&mut options.inherited, Some(Vec::new()))
    }),
    flag(&["-genvall", "-envall"], &[], "Pass all of them, as is the default", |options, _| {
        set(&mut options.inherited, None)
    }),
    flag(&["-l", "-prepend-rank"], &[], "Start each line of output with [RANK]", |options, _| {
        set(&mut options.label, "[%r] ".into())
    }),
    flag(&["--tag-output"], &[], "Start each line with [JOB,RANK]<STREAM>:", |options, _| {
        set(&mut options.label, "[%g,%r]<%s>:".into())
    }),
    flag(
        &["-prepend-pattern"],
        &["TEXT"],
        "Start each line with TEXT: %r rank, %g job, %h host, %s stream",
        |options, values| set(&mut options.label, values[0].to_string_lossy().into()),
    ),
    flag(
        &["-outfile-pattern", "-outfile"],
        &["FILE"],
        "Send standard output to FILE, with %r and so on",
        |options, values| set(&mut options.files[0], Some(value::<String>(&values[0])?)),
    ),
    flag(&["-errfile-pattern", "-errfile"], &["FILE"], "The same for standard error", |options, values| {
        set(&mut options.files[1], Some(value::<String>(&values[0])?))
    }),
    flag(&["--stdin", "-s"], &["RANK|none"], "Who reads standard input; rank 0 by default", |options, values| {
        set(&mut options.reader, if is_word(&values[0], "none") { None } else { Some(value::<Integer>(&values[0])?) })
    }),
    flag(
        &["-bind-to"],
        &["WHAT[:N]"],
        "Bind each rank to auto, none, hwthread, core, numa or socket, or to N of them",
        bind,
    ),
    flag(&["--map-by"], &["HOW"], "ppr:N:node means -ppn N, and :PE=N means -bind-to core:N", map),
    flag(&["--report-bindings"], &[], "Print each rank's CPUs", |options, _| set(&mut options.report_bindings, true)),
    flag(&["-usize"], &["N|system|infinite"], "The value of MPI_UNIVERSE_SIZE", |options, values| {
        set(&mut options.universe, universe_size(&values[0])?)
    }),
    flag(&["--timeout"], &["TIME"], "End the job after TIME, such as 90 or 5min", |options, values| {
        set(&mut options.timeout, Some(value::<Duration>(&values[0])?))
    }),
    flag(
        &["-configfile", "--app"],
        &["FILE"],
        "Read flags and programs from FILE, a program on each line",
        |options, values| options.read_file(values[0].as_ref()),
    ),
    flag(&["--oversubscribe", "--allow-run-as-root", "--use-hwthread-cpus"], &[], "Not needed: always so", |_, _| {
        Ok(())
    }),
    flag(
        &["--singleton"],
        &[],
        "For the library: serve the process at the other end of standard input",
        |options, _| set(&mut options.action, Action::ServeSingleton),
    ),
    flag(&["-h", "--help"], &[], "Print this help", |options, _| set(&mut options.action, Action::Help)),
    flag(&["-V", "--version", "-info"], &[], "Print the version", |options, _| {
        set(&mut options.action, Action::Version)
    }),
];

const OF_OTHER_LAUNCHERS: &[Flag] = &[
    ignored(&["--mca", "--gmca", "--prtemca", "--pmixmca"], &["KEY", "VALUE"]),
    ignored(&["-launcher", "-launcher-exec", "-bootstrap", "-rmk", "-iface", "--prefix", "--rank-by"], &["VALUE"]),
    ignored(&["-arch", "-soft", "-membind"], &["VALUE"]),
    ignored(&["-v", "--verbose", "-q", "--quiet", "-print-all-exitcodes", "-ordered-output", "--display-map"], &[]),
];

fn all() -> impl Iterator<Item = &'static Flag> {
    FOR_ONE_PROGRAM.iter().chain(FOR_THE_JOB).chain(OF_OTHER_LAUNCHERS)
}

fn bare(name: &str) -> &str {
    name.trim_start_matches('-')
}

/// The flag that is spelt `name`, or a message that suggests the nearest.
pub fn find(name: &str) -> Result<&'static Flag, String> {
    all().find(|flag| flag.names.iter().any(|known| bare(known) == bare(name))).ok_or_else(|| {
        let names = || all().flat_map(|flag| flag.names);
        let nearest = skein_settings::nearest(bare(name), names().map(|known| bare(known)));
        match names().find(|known| Some(bare(known)) == nearest) {
            Some(known) => format!("{name} is not a flag of mpiexec; did you mean {known}?"),
            None => format!("{name} is not a flag of mpiexec; `mpiexec --help` lists them"),
        }
    })
}

pub fn help() -> String {
    let mut text = String::from(
        "Usage: mpiexec [FLAGS] PROGRAM [ARGUMENTS] [: [FLAGS] PROGRAM [ARGUMENTS]]...\n\n\
         Starts an MPI job on this machine. Any flag may have one dash or two.\n",
    );
    let sections = [
        ("For the program that follows", FOR_ONE_PROGRAM),
        ("For the whole job", FOR_THE_JOB),
        ("Other launchers' flags that have no effect", OF_OTHER_LAUNCHERS),
    ];
    for (title, flags) in sections {
        text += &format!("\n{title}:\n");
        for flag in flags {
            text += format!("  {} {}", flag.names.join(", "), flag.values.join(" ")).trim_end();
            text += format!("\n        {}", flag.help).trim_end();
            text.push('\n');
        }
    }
    text
}

fn set<T>(field: &mut T, value: T) -> Result<(), String> {
    *field = value;
    Ok(())
}

pub fn value<K: Kind>(text: impl AsRef<OsStr>) -> Result<K::Value, String> {
    let text = text.as_ref();
    text.to_str()
        .and_then(|text| K::parse(text.trim()))
        .ok_or_else(|| format!("is {text:?}, but must be {}", K::accepts()))
}

fn is_word(text: &OsStr, word: &str) -> bool {
    text.as_bytes().trim_ascii().eq_ignore_ascii_case(word.as_bytes())
}

/// Splits `NAME=VALUE`.
pub fn split_assignment(word: &OsStr) -> Option<[OsString; 2]> {
    let at = word.as_bytes().iter().position(|byte| *byte == b'=')?;
    Some([&word.as_bytes()[..at], &word.as_bytes()[at + 1..]].map(|part| OsStr::from_bytes(part).into()))
}

fn assignment(values: &[OsString]) -> Result<(OsString, OsString), String> {
    if values[0].is_empty() {
        return Err("needs the name of a variable".into());
    }
    Ok((values[0].clone(), values[1].clone()))
}

fn export(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let inherited = || std::env::var_os(&values[0]).map(|value| [values[0].clone(), value]);
    match split_assignment(&values[0]).or_else(inherited) {
        Some(pair) if options.apps.len() == 1 => options.environment.push(assignment(&pair)?),
        Some(pair) => options.app().environment.push(assignment(&pair)?),
        None => options.note(format!("-x {} has no effect: that variable is not set", values[0].display())),
    }
    Ok(())
}

pub fn universe_size(text: &OsStr) -> Result<UniverseSize, String> {
    if is_word(text, "infinite") {
        Ok(UniverseSize::Unknown)
    } else if is_word(text, "system") {
        Ok(UniverseSize::Cpus)
    } else {
        value::<Integer<1, { i32::MAX as usize }>>(text).map(UniverseSize::Given)
    }
}

fn bind(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy().to_lowercase();
    let mut parts = text.split(':').map(str::trim);
    options.binding = Some(match parts.next().unwrap_or_default() {
        "package" => Binding::Socket,
        "thread" => Binding::Thread,
        what => value::<Binding>(what)?,
    });
    for part in parts.filter(|part| !["overload-allowed", "if-supported"].contains(part)) {
        options.units_per_rank = value::<Count>(part)?;
    }
    Ok(())
}

fn map(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy().to_lowercase();
    let mut parts: Vec<_> = text.split([':', ',']).map(str::trim).collect();
    if let ["ppr", count, "node", ..] = parts[..] {
        options.ranks_per_host = Some(value::<Count>(count)?);
        parts.drain(..3);
    } else if parts[0] == "ppr" {
        return Err(format!("is {text:?}, but ppr counts only per node here; give the number of ranks with -n"));
    }
    for part in parts {
        if let Some(count) = part.strip_prefix("pe=") {
            options.units_per_rank = value::<Count>(count)?;
            options.binding.get_or_insert(Binding::Core);
        } else if !["core", "hwthread", "slot", "node", "oversubscribe"].contains(&part) {
            options.note(format!("--map-by {part} has no effect: ranks are placed in the order of the cores"));
        }
    }
    Ok(())
}
