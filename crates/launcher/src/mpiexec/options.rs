//! What the command line asks for, and its grammar: programs with colons between them, each after its flags.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use skein_settings::Binding;

use crate::hosts::Entry;
use crate::hosts::layout::Spread;
use crate::manual::Form;
use crate::pins::{Pin, Pinning};
use crate::policy::{self, GpuShare, Map, Ranking};
use crate::remote::reach::Reach;
use crate::wrappers::{Ranks, Wrapper};
use crate::{flags, variables};

/// The most ranks that one launcher runs at a time.
pub const MAX_RANKS: usize = 1 << 16;

/// The same for one host. It keeps a slip of the finger from exhausting the machine.
pub const MAX_RANKS_PER_HOST: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Run,
    ServeSingleton,
    ServeAsAgent,
    Describe(Form),
    Version,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum UniverseSize {
    /// The job's slots, but no fewer than its ranks.
    #[default]
    Slots,
    Unknown,
    Cpus,
    Given(usize),
}

/// One program of the job.
#[derive(Debug, Default)]
pub struct App {
    pub count: Option<usize>,
    /// The hosts that were named for it.
    pub hosts: Option<Vec<Entry>>,
    pub environment: Vec<(OsString, OsString)>,
    pub folder: Option<OsString>,
    pub path: Option<OsString>,
    /// The program and its arguments.
    pub words: Vec<OsString>,
}

/// How output is treated, beyond its label and its files.
#[derive(Debug, Default)]
pub struct Streams {
    /// The pattern that goes before the label.
    pub stamp: &'static str,
    /// The patterns of the files that get a copy of standard output and standard error.
    pub copies: [Option<String>; 2],
    /// Whether errors go where output does.
    pub is_merged: bool,
    /// Whether unfinished lines pass at once.
    pub is_raw: bool,
    pub is_xml: bool,
}

/// What the launcher is to print.
#[derive(Debug, Default)]
pub struct Shown {
    pub slots: bool,
    pub map: bool,
    pub exits: bool,
    /// Where its pid goes.
    pub pid: Option<OsString>,
}

#[derive(Debug, Default)]
pub struct Options {
    pub action: Action,
    pub apps: Vec<App>,
    pub ranks_per_host: Option<usize>,
    /// Whether each rank goes to the next host, even while this one has slots.
    pub is_cyclic: bool,
    pub spread: Spread,
    pub ranking: Option<Ranking>,
    pub reach: Reach,
    pub wrappers: Vec<Wrapper>,
    pub environment: Vec<(OsString, OsString)>,
    /// The launcher's variables that ranks get, if not all.
    pub inherited: Option<Vec<OsString>>,
    /// Where programs start that name no folder.
    pub folder: Option<OsString>,
    /// The variables that ranks do not get.
    pub withheld: Vec<OsString>,
    /// The pattern that starts each line of output.
    pub label: String,
    /// The patterns of the files for standard output and standard error.
    pub files: [Option<String>; 2],
    pub streams: Streams,
    /// The ranks that read standard input.
    pub readers: Ranks,
    pub binding: Option<Binding>,
    pub units_per_rank: usize,
    /// Whether `PE=` gave that number, which then asks for a binding too.
    pub has_pe: bool,
    pub map: Option<Map>,
    /// Whether `--map-by` has said how to deal ranks.
    pub is_mapped: bool,
    pub pinning: Pinning,
    /// Whether each rank gets one core of `--cpu-set`.
    pub is_pinned_in_order: bool,
    /// From a rank file.
    pub pins_by_rank: Vec<Pin>,
    /// The keys and values of `--mca`.
    pub parameters: Vec<(String, OsString)>,
    pub shown: Shown,
    pub is_dry_run: bool,
    pub is_abort_silent: bool,
    pub is_quiet: bool,
    pub gpus: Option<GpuShare>,
    pub report_bindings: bool,
    pub universe: UniverseSize,
    pub timeout: Option<Duration>,
    pub debug: bool,
    /// What `-x` has named that is no variable. Under `--debug` these are files of commands.
    pub scripts: Vec<OsString>,
    /// What to tell the user about flags that have no effect.
    pub notes: Vec<String>,
    unread: VecDeque<OsString>,
    has_read_file: bool,
}

impl Options {
    pub fn parse(unread: VecDeque<OsString>) -> Result<Self, String> {
        let mut options = Self { apps: vec![App::default()], units_per_rank: 1, unread, ..Self::default() };
        options.read_variables()?;
        while let Some(word) = options.unread.pop_front() {
            if word == ":" {
                options.apps.push(App::default());
            } else if !options.app().words.is_empty() || !word.as_encoded_bytes().starts_with(b"-") {
                options.app().words.push(word);
            } else if word == "--" {
                let program = options.unread.pop_front();
                options.app().words.extend(program);
            } else {
                options.read_flag(word)?;
            }
        }
        if options.action == Action::Run {
            options.check()?;
            variables::obey(&mut options)?;
            policy::complete(&mut options);
            options.settle_scripts();
        }
        Ok(options)
    }

    /// The program whose flags are being read.
    pub fn app(&mut self) -> &mut App {
        self.apps.last_mut().expect("there is always a program")
    }

    /// Sets one of our settings for the whole job.
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.push((name.into(), value.into()));
    }

    /// The value that the flags or the launcher's environment give a variable. A blank one counts as not set.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let given = self.environment.iter().chain(&self.apps[0].environment).rfind(|(known, _)| known == name);
        let value = given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name));
        value.filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Reads a file's lines as if they stood here with colons between them. Quotes work as in a shell; nothing expands.
    pub fn read_file(&mut self, path: &Path) -> Result<(), String> {
        if std::mem::replace(&mut self.has_read_file, true) {
            return Err("may be given only once".into());
        }
        let mut words = VecDeque::new();
        for (line, number) in crate::hosts::read_text(path)?.lines().zip(1..) {
            let line = shlex::split(line)
                .ok_or_else(|| format!("{}, line {number}: a quote is not closed", path.display()))?;
            if !line.is_empty() && words.back().is_some_and(|last| last != ":") {
                words.push_back(":".into());
            }
            words.extend(line.into_iter().map(OsString::from));
        }
        words.append(&mut self.unread);
        self.unread = words;
        Ok(())
    }

    /// The variables by which scripts for MPICH's launcher set defaults.
    fn read_variables(&mut self) -> Result<(), String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        // There, a negative time means no limit.
        if let Some(text) = variable("MPIEXEC_TIMEOUT").filter(|text| !text.as_encoded_bytes().starts_with(b"-")) {
            self.timeout = Some(flags::value::<Duration>(text).map_err(|why| format!("MPIEXEC_TIMEOUT {why}"))?);
        }
        if let Some(text) = variable("MPIEXEC_UNIVERSE_SIZE") {
            self.universe = flags::universe_size(&text).map_err(|why| format!("MPIEXEC_UNIVERSE_SIZE {why}"))?;
        }
        Ok(())
    }

    fn read_flag(&mut self, word: OsString) -> Result<(), String> {
        let (name, attached) = flags::split_assignment(&word).map_or((word, None), |[name, value]| (name, Some(value)));
        let name = name.to_string_lossy();
        let flag = flags::find(name.trim())?;
        let mut values = Vec::from_iter(attached);
        while values.len() != flag.values.len() && flag.values != flags::OPTIONAL_FILE {
            if values.len() > flag.values.len() {
                return Err(format!("{name} takes no value"));
            }
            match values.first().and_then(|first| flags::split_assignment(first)) {
                Some(pair) if flag.values == flags::ASSIGNMENT => values = pair.into(),
                _ => values
                    .push(self.unread.pop_front().ok_or_else(|| format!("{name} needs {}", flag.values.join(" ")))?),
            }
        }
        match flag.effect {
            Some(effect) => effect(self, &values).map_err(|why| format!("{name} {why}"))?,
            None => self.note(format!("{name} is another launcher's flag and has no effect")),
        }
        Ok(())
    }

    /// The prompt of `--debug` has standard input, unless that is a file or pipe and the commands are in a script.
    fn settle_scripts(&mut self) {
        if !self.debug {
            for name in std::mem::take(&mut self.scripts) {
                self.note(format!("-x {} has no effect: that variable is not set", name.display()));
            }
        } else if self.scripts.is_empty() || std::io::IsTerminal::is_terminal(&std::io::stdin()) {
            self.readers = Ranks::These(Vec::new());
        }
    }

    fn check(&self) -> Result<(), String> {
        if let Some(index) = self.apps.iter().position(|app| app.words.is_empty()) {
            let place = if index == 0 { "to run" } else { "after a colon" };
            return Err(format!("there is no program {place}; `mpiexec --help` shows the usage"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, String> {
        Options::parse(line.split(' ').map(OsString::from).collect())
    }

    #[test]
    fn flags_after_the_program_are_its_arguments() {
        let options = parse("--np=2 -env A b=c a -n 5 -- : -n 3 -env A=d -x B=e -- -b").unwrap();
        assert_eq!(options.apps.iter().map(|app| app.count.unwrap()).collect::<Vec<_>>(), [2, 3]);
        assert_eq!(options.apps[0].words, ["a", "-n", "5", "--"]);
        assert_eq!(options.apps[0].environment, [("A".into(), "b=c".into())]);
        assert_eq!(options.apps[1].words, ["-b"]);
        assert_eq!(options.apps[1].environment, [("A".into(), "d".into()), ("B".into(), "e".into())]);
    }

    #[test]
    fn open_mpis_mapping_is_understood() {
        let options = parse("--map-by ppr:3:node:PE=2 a").unwrap();
        assert_eq!(
            (options.ranks_per_host, options.binding, options.units_per_rank),
            (Some(3), Some(Binding::Core), 2)
        );
    }

    #[test]
    fn intels_debugger_is_ours() {
        assert!(parse("-gdb a").unwrap().debug);
    }

    #[test]
    fn a_tools_file_is_never_the_next_word() {
        let options = parse("--check --trace=t.json --profile a").unwrap();
        let set = options.environment.iter().map(|(name, value)| format!("{}={}", name.display(), value.display()));
        assert_eq!(
            Vec::from_iter(set),
            ["SKEIN_CHECK=on", "SKEIN_TRACE=on", "SKEIN_TRACE_FILE=t.json", "SKEIN_PROFILE=on"]
        );
        assert_eq!(options.apps[0].words, ["a"]);
    }

    #[test]
    fn an_ignored_flag_is_noted_once() {
        let options = parse("--prefix a --mca b c --prefix d --mca e f --mca b g --oversubscribe a").unwrap();
        let notes = ["--prefix is another launcher's flag and has no effect", "--mca has no effect for b, e"];
        assert_eq!(options.notes, notes);
    }

    #[test]
    fn mistakes_are_named() {
        for (line, message) in [
            ("-n 0 a", "-n is \"0\", but must be a whole number from 1 to 65536"),
            ("-genv A", "-genv needs NAME VALUE"),
            ("-l=1 a", "-l takes no value"),
            ("--bind-too core a", "did you mean -bind-to?"),
            ("-bind-to cor a", "-bind-to is \"cor\", but must be one of auto, none"),
            ("--map-by ppr:2 a", "must be ppr:N:WHAT"),
            ("--map-by ppr:2:rack a", "is \"ppr:2:rack\", but must be ppr:N:WHAT"),
            ("--map-by socket:PE=0 a", "is \"0\", but must be a whole number"),
            ("-bind-to user:0+x a", "-bind-to has \"0,x\", which is not a list such as 0-3,8"),
            ("--cpu-set 3-1 a", "which is not a list"),
            ("--stdin 0-99999999999 a", "which is not a list"),
            ("-rankmap (0,9999,9999) a", "for at most 65536 ranks"),
            ("-rankmap (0,1 a", "must be like 0,0,1"),
            ("--rank-by rack a", "must be slot, node, fill, span"),
            ("--output colour a", "has \"colour\", but takes tag"),
            ("-membind bind a", "which is not a list"),
            ("-gtool valgrind a", "takes COMMAND:RANKS"),
            ("--map-by rankfile a", "needs a file"),
            ("--mca orte_default_hostfile /no/such a", "--mca orte_default_hostfile cannot read /no/such"),
            ("--mca plm_rsh_args 'open a", "must have its quotes closed"),
            ("-n 2 a :", "no program after a colon"),
        ] {
            let error = parse(line).unwrap_err();
            assert!(error.contains(message), "{line}: {error}");
        }
    }
}
