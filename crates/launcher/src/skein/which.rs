//! `skein which`: the ABI that a program needs, and the libraries that it would get under `mpiexec`.
//!
//! The dynamic loader itself is asked, through `ldd`, so the answer is what would happen.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{self, PathBuf};
use std::process::Command;

use skein_pmi::spawn::locate;

#[derive(clap::Args)]
pub struct Arguments {
    /// An executable, by its path or its name in PATH, or a shared library
    program: PathBuf,
}

/// The names of the C libraries that have an ABI of ours.
const ABIS: [(&str, &str); 5] = [
    ("libmpi.so.12", "MPICH"),
    ("libmpich.so.12", "MPICH"),
    ("libmpi.so.0", "MPICH"),
    ("libmpi_abi.so.1", "MPI 5 standard"),
    ("libmpi.so.40", "Open MPI"),
];

pub fn run(arguments: &Arguments, out: &mut impl Write) -> io::Result<()> {
    let program = match &arguments.program {
        file if file.is_file() => path::absolute(file)?,
        name => locate(name, None, env::var_os("PATH").iter())?,
    };
    let mut environment: BTreeMap<_, _> = env::vars_os().collect();
    skein_swap::prepare(&mut environment);
    environment.insert("LC_ALL".into(), OsString::from("C"));
    let listing = Command::new("ldd").arg("--").arg(&program).env_clear().envs(environment).output();
    let listing = listing.map_err(|error| io::Error::other(format!("cannot run ldd: {error}")))?;
    let text = String::from_utf8_lossy(&[listing.stdout, listing.stderr].concat()).into_owned();
    if let Some(refusal) = text.lines().find_map(|line| line.strip_prefix("skein: ")) {
        return Err(io::Error::other(refusal.to_owned()));
    }
    if !listing.status.success() {
        let why = text.lines().last().unwrap_or_default().trim();
        return Err(io::Error::other(format!("cannot list the libraries of {}: {why}", program.display())));
    }

    let libraries: Vec<_> = text.lines().filter_map(mpi_library).collect();
    if libraries.is_empty() {
        return writeln!(out, "{} is not linked to an MPI library, though it may open one later", program.display());
    }
    let mut abis = libraries.iter().filter_map(|(name, _)| ABIS.iter().find(|abi| abi.0 == *name)).peekable();
    if abis.peek().is_none() {
        writeln!(out, "ABI: unknown")?;
    }
    abis.try_for_each(|abi| writeln!(out, "ABI: {}", abi.1))?;
    let ours = skein_swap::library_folder();
    for (name, file) in &libraries {
        let is_ours =
            file.and_then(|file| fs::canonicalize(file).ok()).is_some_and(|file| file.parent() == ours.as_deref());
        writeln!(out, "{name} => {}{}", file.unwrap_or("not found"), if is_ours { " (Skein MPI)" } else { "" })?;
    }
    match libraries.iter().find(|library| library.1.is_none()) {
        Some((name, _)) => Err(io::Error::other(format!("{} needs {name}, which is not there", program.display()))),
        None => Ok(()),
    }
}

/// Reads `NAME => FILE (ADDRESS)`, `NAME => not found` or `FILE (ADDRESS)`.
fn mpi_library(line: &str) -> Option<(&str, Option<&str>)> {
    let line = line.trim();
    let line = line.rsplit_once(" (0x").map_or(line, |parts| parts.0);
    let (name, file) = line.split_once(" => ").unwrap_or((line, line));
    let name = name.rsplit('/').next()?;
    name.starts_with("libmpi").then_some((name, (file != "not found").then_some(file)))
}
