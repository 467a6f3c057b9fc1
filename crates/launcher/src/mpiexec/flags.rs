//! Every flag of `mpiexec`, with its spellings, its help and its effect. Any flag may have one dash or two.

mod foreign;
mod streams;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use skein_settings::kind::{Integer, Kind};

use crate::hosts;
use crate::manual::Form;
use crate::options::{Action, MAX_RANKS, MAX_RANKS_PER_HOST, Options, UniverseSize};
use crate::policy;
use crate::remote::reach;
use crate::wrappers::Ranks;

/// The error completes a sentence that starts with the flag.
pub type Effect = fn(&mut Options, &[OsString]) -> Result<(), String>;

pub struct Flag {
    /// With dashes, as the help shows them.
    pub names: &'static [&'static str],
    pub values: &'static [&'static str],
    pub help: &'static str,
    /// `None` for another launcher's flag that we ignore, with a note.
    pub effect: Option<Effect>,
}

const fn flag(names: &'static [&str], values: &'static [&str], help: &'static str, effect: Effect) -> Flag {
    Flag { names, values, help, effect: Some(effect) }
}

const fn ignored(names: &'static [&str], values: &'static [&str]) -> Flag {
    Flag { names, values, help: "", effect: None }
}

pub type Count = Integer<1, MAX_RANKS_PER_HOST>;

/// The values of a flag that may also be given as the one word `NAME=VALUE`.
pub const ASSIGNMENT: &[&str] = &["NAME", "VALUE"];

/// The value of a flag that may also stand alone.
pub const OPTIONAL_FILE: &[&str] = &["[=FILE]"];

const FOR_ONE_PROGRAM: &[Flag] = &[
    flag(
        &["-n", "-np", "-c"],
        &["N"],
        "Start N ranks; without it, the slots of the hosts or of the allocation, or one",
        |options, values| set(&mut options.app().count, Some(value::<Integer<1, MAX_RANKS>>(&values[0])?)),
    ),
    flag(&["-env"], ASSIGNMENT, "Set a variable", |options, values| {
        options.app().environment.push(assignment(values)?);
        Ok(())
    }),
    flag(&["-wdir", "-wd"], &["DIR"], "Start in DIR", |options, values| {
        set(&mut options.app().folder, Some(values[0].clone()))
    }),
    flag(&["-path"], &["DIRS"], "Look for the program in DIRS first", |options, values| {
        set(&mut options.app().path, Some(values[0].clone()))
    }),
    flag(
        &["-host", "-hosts", "-H", "-hostlist", "-machines", "-machinelist"],
        &["HOST[:SLOTS],..."],
        "The hosts, filled in turn; those of the first program serve the others too",
        |options, values| set(&mut options.app().hosts, Some(hosts::from_list(&values[0].to_string_lossy())?)),
    ),
    flag(
        &["-hostfile", "-machinefile", "-machine"],
        &["FILE"],
        "The same from a file, a host on each line",
        |options, values| set(&mut options.app().hosts, Some(hosts::from_file(values[0].as_ref())?)),
    ),
    flag(&["-f"], &["FILE"], "The same, but a name alone has one slot whatever SKEIN_SLOTS says", |options, values| {
        set(&mut options.app().hosts, Some(hosts::counted(hosts::from_file(values[0].as_ref())?)))
    }),
];

const FOR_THE_JOB: &[Flag] = &[
    flag(
        &["-ppn", "-N", "-npernode", "-perhost", "-grr"],
        &["N"],
        "Ranks on each host, in place of its slots",
        |options, values| set(&mut options.ranks_per_host, Some(value::<Count>(&values[0])?)),
    ),
    flag(&["--pernode"], &[], "The same as -ppn 1", |options, _| set(&mut options.ranks_per_host, Some(1))),
    flag(&["-launcher", "-bootstrap"], &["ssh|slurm|rsh|fork"], "What starts ranks on other hosts", reach::starter),
    flag(&["-launcher-exec", "-bootstrap-exec"], &["FILE"], "The program to run in place of ssh", reach::program),
    flag(&["-genv"], ASSIGNMENT, "Set a variable for every program", |options, values| {
        options.environment.push(assignment(values)?);
        Ok(())
    }),
    flag(&["-x"], &["NAME[=VALUE]"], "Pass or set a variable; after a colon, for that program only", export),
    flag(
        &["-genvlist", "-envlist"],
        &["NAME,..."],
        "Pass only these of the launcher's variables, and the settings",
        |options, values| {
            let names = values[0].to_string_lossy();
            options.inherited.get_or_insert_default().extend(names.split(',').map(|name| name.trim().into()));
            Ok(())
        },
    ),
    flag(&["-genvnone", "-envnone"], &[], "Pass none of them but the settings", |options, _| {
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
        "Start each line with TEXT: %r rank, %g job, %h host, %p its number, %s stream, %t seconds, %d date",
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
    flag(&["--output-filename"], &["DIR"], "Send output to DIR/rank.RANK/stdout and stderr", |options, values| {
        let folder = value::<String>(&values[0])?;
        let is_qualifier =
            |(_, word): &(&str, &str)| ["nocopy", "nojobid"].iter().any(|it| word.to_lowercase().starts_with(it));
        let pattern =
            format!("{}/rank.%r/%s", folder.split_once(':').filter(is_qualifier).map_or(&*folder, |(path, _)| path));
        set(&mut options.files, [Some(pattern.clone()), Some(pattern)])
    }),
    flag(&["--stdin", "-s"], &["RANKS|all|none"], "Who reads standard input; rank 0 by default", |options, values| {
        set(&mut options.readers, Ranks::parse(&values[0].to_string_lossy())?)
    }),
    flag(
        &["-bind-to"],
        &["WHAT[:N]"],
        "Bind each rank to auto, none, hwthread, core, l1cache to l3cache, numa or socket, or to N of them; user:0+1,2 names CPUs",
        policy::bind,
    ),
    flag(
        &["--map-by"],
        &["HOW"],
        "Deal ranks to each node, socket, numa, l3cache or core in turn, or N at once with ppr:N:WHAT; :PE=N gives each N cores",
        policy::map,
    ),
    flag(&["--npersocket"], &["N"], "The same as --map-by ppr:N:socket", |options, values| {
        policy::map(options, &[format!("ppr:{}:socket", value::<Count>(&values[0])?).into()])
    }),
    flag(&["-gpus-per-proc"], &["N|auto"], "Let each rank see only its N nearest GPUs, or an even share", gpus),
    flag(&["--gpu-support"], &["on|off"], "Whether buffers may be on a GPU; they may by default", |options, values| {
        options.set("SKEIN_GPU", if value::<bool>(&values[0])? { "on" } else { "off" });
        Ok(())
    }),
    flag(&["-memory-alloc-kinds"], &["KIND,..."], "The kinds of memory that the job asks for", |options, values| {
        options.set("SKEIN_MEMORY_ALLOC_KINDS", &values[0]);
        Ok(())
    }),
    flag(&["--report-bindings"], &[], "Print each rank's CPUs", |options, _| set(&mut options.report_bindings, true)),
    flag(&["-usize"], &["N|system|infinite"], "The value of MPI_UNIVERSE_SIZE", |options, values| {
        set(&mut options.universe, universe_size(&values[0])?)
    }),
    flag(
        &["-initial-errhandler"],
        &["HANDLER"],
        "The first error handler, such as mpi_errors_return",
        |options, values| {
            options.set("SKEIN_INITIAL_ERRHANDLER", &values[0]);
            Ok(())
        },
    ),
    flag(
        &["--timeout"],
        &["TIME"],
        "After TIME, such as 90 or 5min, show what each rank does and end the job",
        |options, values| set(&mut options.timeout, Some(value::<Duration>(&values[0])?)),
    ),
    flag(&["--debug"], &[], "Run every rank under gdb, with one prompt; -x FILE gives commands", |options, _| {
        set(&mut options.debug, true)
    }),
    flag(&["--with-ft"], &["ulfm|no"], "Let the job go on when a rank dies or a host is lost", |options, values| {
        let is_on = ["ulfm", "mpi"].iter().any(|word| is_word(&values[0], word))
            || value::<bool>(&values[0]).map_err(|_| format!("is {:?}, but must be ulfm or no", values[0]))?;
        options.set("SKEIN_FAULT_TOLERANCE", if is_on { "on" } else { "off" });
        Ok(())
    }),
    flag(&["-disable-auto-cleanup"], &[], "The same as --with-ft ulfm", |options, _| {
        options.set("SKEIN_FAULT_TOLERANCE", "on");
        Ok(())
    }),
    flag(&["--check"], &[], "Look for misuse of MPI while the job runs", |options, values| {
        tool(options, "CHECK", values)
    }),
    flag(&["--check-continue"], &[], "The same, but go on and report each place once", |options, values| {
        tool(options, "CHECK", values).and(tool(options, "CHECK_CONTINUE", values))
    }),
    flag(&["--profile"], OPTIONAL_FILE, "Write a page that shows where the time in MPI went", |options, values| {
        tool(options, "PROFILE", values)
    }),
    flag(&["--trace"], OPTIONAL_FILE, "Write a timeline of the MPI calls for Perfetto", |options, values| {
        tool(options, "TRACE", values)
    }),
    flag(
        &["-configfile", "--app"],
        &["FILE"],
        "Read flags and programs from FILE, a program on each line",
        |options, values| options.read_file(values[0].as_ref()),
    ),
    flag(
        &["--allow-run-as-root", "--report-state-on-timeout", "-ordered-output"],
        &[],
        "Not needed: always so",
        |_, _| Ok(()),
    ),
    flag(
        &["--singleton"],
        &[],
        "For the library: serve the process at the other end of standard input",
        |options, _| set(&mut options.action, Action::ServeSingleton),
    ),
    flag(&["--agent"], &[], "For mpiexec itself: run the ranks of another host's job", |options, _| {
        set(&mut options.action, Action::ServeAsAgent)
    }),
    flag(&["-h", "--help"], &[], "Print the help", |options, _| set(&mut options.action, Action::Describe(Form::Help))),
    flag(
        &["--generate"],
        &["man|bash|zsh|fish"],
        "Print the manual page, or the completions for a shell",
        |options, values| {
            let form = Form::named(&values[0].to_string_lossy());
            set(&mut options.action, Action::Describe(form.ok_or("must be followed by man, bash, zsh or fish")?))
        },
    ),
    flag(&["-V", "--version", "-info"], &[], "Print the version", |options, _| {
        set(&mut options.action, Action::Version)
    }),
];

/// The flags under their titles.
pub const SECTIONS: [(&str, &[Flag]); 6] = [
    ("For the program that follows", FOR_ONE_PROGRAM),
    ("For the whole job", FOR_THE_JOB),
    ("Other launchers' flags for placing ranks", foreign::PLACING),
    ("Other launchers' flags for starting them", foreign::STARTING),
    ("Other launchers' flags for output", foreign::PRINTING),
    ("Other launchers' flags that have no effect", foreign::IGNORED),
];

pub fn all() -> impl Iterator<Item = &'static Flag> {
    SECTIONS.into_iter().flat_map(|(_, flags)| flags)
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

/// Does what one of our flags does. One that takes no value ignores `value`.
pub fn apply(options: &mut Options, name: &str, value: impl AsRef<OsStr>) -> Result<(), String> {
    let flag = find(name)?;
    let values = [value.as_ref().to_owned()];
    flag.effect.map_or(Ok(()), |effect| effect(options, &values[..flag.values.len()]))
}

/// A word as it is compared.
pub fn lower(text: &OsStr) -> String {
    text.to_string_lossy().trim().to_lowercase()
}

/// Spells out a list such as `0-3,8`.
pub fn numbers(list: &str) -> Result<Vec<usize>, String> {
    let ranges = String::from_iter(list.split_whitespace());
    let numbers =
        hosts::allocation::numbers(&ranges, MAX_RANKS).into_iter().flatten().map(|number| number.parse().ok());
    let numbers = numbers.map(|number| number.filter(|number| *number < MAX_RANKS)).collect::<Option<Vec<_>>>();
    numbers
        .filter(|numbers| !numbers.is_empty())
        .ok_or_else(|| format!("has {list:?}, which is not a list such as 0-3,8"))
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
        // A pattern names variables that ranks inherit anyway.
        None if values[0].as_bytes().ends_with(b"*") => {
            options.inherited.iter_mut().for_each(|names| names.push(values[0].clone()))
        }
        None => options.scripts.push(values[0].clone()),
    }
    Ok(())
}

fn gpus(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let share = match is_word(&values[0], "auto") {
        true => Some(policy::GpuShare::Even),
        false => Some(value::<Integer>(&values[0])?).filter(|&each| each > 0).map(policy::GpuShare::Each),
    };
    set(&mut options.gpus, share)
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

/// Switches on the setting `SKEIN_{name}`.
fn tool(options: &mut Options, name: &str, file: &[OsString]) -> Result<(), String> {
    options.set(&format!("SKEIN_{name}"), "on");
    file.iter().for_each(|file| options.set(&format!("SKEIN_{name}_FILE"), file));
    Ok(())
}
