//! Turns a program of the command line or of a spawn request into something that can be started.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use skein_pmi::spawn::locate;
use skein_settings::{INTERNAL_PREFIX, Problem, REPORTED_VARIABLE, Reading, Settings};

use crate::Failure;
use crate::options::{App, Options};

/// The statuses with which a shell says that a program cannot be run, and that it is missing.
pub const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Variables that start with these describe a place in an outer job, and would mislead the ranks of this one.
const OUTER_JOB: [&str; 3] = ["PMI_", "PMIX_", INTERNAL_PREFIX];

/// The variables that describe a host, not the job. Where an agent has one, its value replaces the launcher's.
const OF_THE_HOST: &[&str] = &[
    "HOSTNAME",
    "DISPLAY",
    "SLURMD_NODENAME",
    "SLURM_NODEID",
    "SLURM_CPUS_ON_NODE",
    "SLURM_GPUS_ON_NODE",
    "SLURM_STEP_GPUS",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
];

/// Variables that start with this give a Slurm step its access to the network. They go together, so where an agent has
/// any, its own replace all the launcher's.
const OF_THE_STEP: &[u8] = b"SLINGSHOT_";

/// A program as it was asked for. Each host finds its file for itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    words: Vec<OsString>,
    pub folder: Option<OsString>,
    path: Option<OsString>,
    /// The launcher's variables that its ranks get.
    inherited: Vec<(OsString, OsString)>,
    /// Those that were set for it, which go first.
    given: Vec<(OsString, OsString)>,
}

/// A program that exists on this host, with all that its ranks have in common.
pub struct Program {
    pub file: PathBuf,
    words: Vec<OsString>,
    folder: Option<PathBuf>,
    environment: BTreeMap<OsString, OsString>,
}

impl Recipe {
    pub fn new(app: &App, options: &Options) -> Self {
        let is_passed = |name: &OsString| {
            let starts_with = |prefix: &str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
            let is_among = |patterns: &[OsString]| {
                let stem = |pattern: &OsString| pattern.to_str()?.strip_suffix('*').map(starts_with);
                patterns.iter().any(|pattern| stem(pattern).unwrap_or(pattern == name))
            };
            !OUTER_JOB.into_iter().any(starts_with)
                && (starts_with("SKEIN_") || options.inherited.as_deref().is_none_or(is_among))
                && !is_among(&options.withheld)
        };
        Self {
            words: app.words.clone(),
            folder: app.folder.clone().or_else(|| options.folder.clone()),
            path: app.path.clone(),
            inherited: env::vars_os().filter(|(name, _)| is_passed(name)).collect(),
            given: options.environment.iter().chain(&app.environment).cloned().collect(),
        }
    }

    /// The value that its ranks get for a variable.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        self.inherited.iter().chain(&self.given).rfind(|(known, _)| known == name).map(|(_, value)| value.clone())
    }
}

impl Program {
    pub fn find(recipe: &Recipe, is_agent: bool) -> Result<Self, Failure> {
        // Fortran's counterpart of the unbuffered stdout that the library arranges for C.
        let mut environment = BTreeMap::from([("GFORTRAN_UNBUFFERED_PRECONNECTED".into(), "y".into())]);
        environment.extend(recipe.inherited.iter().cloned());
        if is_agent {
            environment.entry("HOSTNAME".into()).and_modify(|name| *name = crate::hosts::own_name().into());
            environment.extend(OF_THE_HOST.iter().filter_map(|name| Some((name.into(), env::var_os(name)?))));
            let is_of_step = |name: &OsString| name.as_encoded_bytes().starts_with(OF_THE_STEP);
            let of_step = Vec::from_iter(env::vars_os().filter(|(name, _)| is_of_step(name)));
            environment.retain(|name, _| of_step.is_empty() || !is_of_step(name));
            environment.extend(of_step);
        }
        environment.extend(recipe.given.iter().cloned());
        let mut folder = None;
        if let Some(given) = &recipe.folder {
            let found = Path::new(given).join(".").canonicalize();
            let found =
                found.map_err(|error| Failure::usage(format!("cannot start in {}: {error}", given.display())))?;
            environment.insert("PWD".into(), found.clone().into());
            folder = Some(found);
        }
        let path = environment.get(OsStr::new("PATH")).cloned().or_else(|| env::var_os("PATH"));
        let paths = recipe.path.iter().chain(&path);
        let file = locate(recipe.words[0].as_ref(), folder.as_deref(), paths).map_err(not_runnable)?;
        skein_swap::prepare(&mut environment);
        Ok(Self { file, words: recipe.words.clone(), folder, environment })
    }

    /// The program as an argument of another command, if `wrapper` has one.
    pub fn under(&self, wrapper: &[OsString]) -> Result<Option<Self>, Failure> {
        let Some(name) = wrapper.first() else { return Ok(None) };
        let path = self.environment.get(OsStr::new("PATH")).cloned().or_else(|| env::var_os("PATH"));
        let file = locate(name.as_ref(), self.folder.as_deref(), path.iter()).map_err(not_runnable)?;
        let words = [wrapper, &[self.file.clone().into()], &self.words[1..]].concat();
        Ok(Some(Self { file, words, folder: self.folder.clone(), environment: self.environment.clone() }))
    }

    /// The value that its ranks get for a variable on this host.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The command of one rank, without what is particular to that rank.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.file);
        command.arg0(&self.words[0]).args(&self.words[1..]).env_clear().envs(&self.environment);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command
    }
}

fn not_runnable(error: std::io::Error) -> Failure {
    let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
    Failure { status, message: error.to_string() }
}

/// A subcommand of the `skein` that is installed beside this program.
pub fn skein(subcommand: &str) -> std::io::Result<Command> {
    let mut command = Command::new(env::current_exe()?.with_file_name("skein"));
    command.arg(subcommand);
    Ok(command)
}

/// Checks the settings of the launcher and of every program, and gives the launcher's.
///
/// Each unknown name that is not in `reported` is passed to `warn` and added there, and ranks are told not to repeat
/// it.
pub fn check_settings(
    recipes: &mut [Recipe],
    options: &Options,
    reported: &mut Vec<String>,
    mut warn: impl FnMut(&str),
) -> Result<Settings, Failure> {
    let inherited = env::vars_os().filter(|(name, _)| name != REPORTED_VARIABLE);
    let own = Reading::of(inherited.chain(options.environment.iter().cloned()));
    let readings: Vec<_> =
        recipes.iter().map(|recipe| Reading::of(recipe.inherited.iter().chain(&recipe.given).cloned())).collect();
    for problem in readings.iter().chain([&own]).flat_map(|reading| &reading.problems) {
        match problem {
            Problem::Unknown { name, .. } if reported.contains(name) => {}
            Problem::Unknown { name, .. } => {
                warn(&problem.to_string());
                reported.push(name.clone());
            }
            Problem::BadValue { .. } => return Err(Failure::usage(problem.to_string())),
        }
    }
    if !reported.is_empty() {
        for recipe in recipes {
            recipe.given.push((REPORTED_VARIABLE.into(), reported.join(",").into()));
        }
    }
    Ok(own.settings)
}
