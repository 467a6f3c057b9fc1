//! Turns a program of the command line or of a spawn request into something that can be started.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use skein_pmi::spawn::locate;
use skein_settings::{INTERNAL_PREFIX, Problem, REPORTED_VARIABLE, Reading, Settings};

use crate::Failure;
use crate::options::{App, Options};

/// The statuses with which a shell says that a program cannot be run, and that it is missing.
pub const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Variables that start with these describe a place in an outer job, and would mislead the ranks of this one.
const OUTER_JOB: [&str; 3] = ["PMI_", "PMIX_", INTERNAL_PREFIX];

/// A program that exists, with all that its ranks have in common.
pub struct Program {
    pub count: usize,
    pub file: PathBuf,
    words: Vec<OsString>,
    folder: Option<PathBuf>,
    environment: BTreeMap<OsString, OsString>,
}

impl Program {
    pub fn new(app: &App, options: &Options) -> Result<Self, Failure> {
        let is_passed = |name: &OsString| {
            !OUTER_JOB.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
                && options.inherited.as_ref().is_none_or(|names| names.contains(name))
        };
        // Fortran's counterpart of the unbuffered stdout that the library arranges for C.
        let mut environment = BTreeMap::from([("GFORTRAN_UNBUFFERED_PRECONNECTED".into(), "y".into())]);
        environment.extend(env::vars_os().filter(|(name, _)| is_passed(name)));
        environment.extend(options.environment.iter().chain(&app.environment).cloned());
        let mut folder = None;
        if let Some(given) = &app.folder {
            let found = given.join(".").canonicalize();
            let found =
                found.map_err(|error| Failure::usage(format!("cannot start in {}: {error}", given.display())))?;
            environment.insert("PWD".into(), found.clone().into());
            folder = Some(found);
        }
        let path = environment.get(OsStr::new("PATH")).cloned().or_else(|| env::var_os("PATH"));
        let file = locate(app.words[0].as_ref(), folder.as_deref(), app.path.iter().chain(&path)).map_err(|error| {
            let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
            Failure { status, message: error.to_string() }
        })?;
        Ok(Self { count: options.count(app), file, words: app.words.clone(), folder, environment })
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

/// Checks the settings of the launcher and of every program, and gives the launcher's.
///
/// Each unknown name that is not in `reported` is passed to `warn` and added there, and ranks are told not to repeat
/// it.
pub fn check_settings(
    programs: &mut [Program],
    options: &Options,
    reported: &mut Vec<String>,
    mut warn: impl FnMut(&str),
) -> Result<Settings, Failure> {
    let inherited = env::vars_os().filter(|(name, _)| name != REPORTED_VARIABLE);
    let own = Reading::of(inherited.chain(options.environment.iter().cloned()));
    let readings: Vec<_> = programs.iter().map(|program| Reading::of(&program.environment)).collect();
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
        for program in programs {
            program.environment.insert(REPORTED_VARIABLE.into(), reported.join(",").into());
        }
    }
    Ok(own.settings)
}
