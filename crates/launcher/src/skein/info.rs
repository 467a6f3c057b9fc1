//! `skein info`: what a job started from this environment would use.

use std::io::{self, Write};
use std::num::NonZero;

use skein_engine::coll::select::{Collective, Rule, Selection};
use skein_engine::sys::gpu;
use skein_settings::kind::Shown;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also say what each setting means and accepts
    #[arg(short, long)]
    verbose: bool,
    /// Show the algorithms of collectives for this many ranks [default: the number of CPUs]
    #[arg(short = 'n', long)]
    ranks: Option<NonZero<usize>>,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> io::Result<()> {
    let reading = skein_settings::reading();
    writeln!(out, "Skein MPI {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "CPUs for ranks: {}", std::thread::available_parallelism()?)?;
    let buffers = match reading.settings.gpu.gpu.then(gpu::installed_version) {
        None => "not served, since SKEIN_GPU is off".into(),
        Some(None) => "CUDA's are served, but this host has no libcuda.so.1".into(),
        Some(Some(version)) => format!("CUDA's are served, and this host has a driver for CUDA {version}"),
    };
    writeln!(out, "Buffers on a GPU: {buffers}")?;
    let width = reading.entries.iter().map(|entry| entry.name.len()).max().unwrap_or(0);
    for subject in reading.entries.chunk_by(|a, b| a.subject == b.subject) {
        writeln!(out, "\n{}", subject[0].subject)?;
        for entry in subject {
            let value = entry.value.to_string();
            let origin = if entry.is_set { " (from the environment)" } else { "" };
            writeln!(out, "  {:width$}  {}{origin}", entry.name, if value.is_empty() { "not set" } else { &value })?;
            if arguments.verbose {
                writeln!(out, "      {} It is {}.", entry.help, (entry.accepts)())?;
            }
        }
    }
    for problem in &reading.problems {
        eprintln!("skein: {problem}");
    }
    if reading.problems.iter().any(|problem| problem.is_fatal()) {
        return Err(io::Error::other("a job would not start with these settings"));
    }
    let selection = Selection::of(&reading.settings.coll).map_err(io::Error::other)?;
    let ranks = arguments.ranks.map_or_else(std::thread::available_parallelism, Ok)?;
    print_choices(&selection, ranks.get(), arguments.verbose, out)
}

fn print_choices(selection: &Selection, ranks: usize, verbose: bool, out: &mut impl Write) -> io::Result<()> {
    let table = selection.file.as_ref().map_or("no tuned table".into(), |file| file.display().to_string());
    writeln!(out, "\nAlgorithms of blocking collectives on {ranks} ranks ({table})")?;
    let width = Collective::ALL.iter().map(|collective| collective.name().len()).max().unwrap_or(0);
    let describe = |rule: &Rule| match rule.max_bytes {
        usize::MAX => rule.algorithm.name().to_owned(),
        bytes => format!("{} to {}", rule.algorithm.name(), Shown::Bytes(bytes)),
    };
    for collective in Collective::ALL {
        let choices: Vec<_> = selection.choices(collective, ranks).iter().map(describe).collect();
        writeln!(out, "  {:width$}  {}", collective.name(), choices.join(", then "))?;
        if verbose {
            let names: Vec<_> = collective.all_algorithms().iter().map(|algorithm| algorithm.name()).collect();
            writeln!(out, "      It has {}.", names.join(", "))?;
        }
    }
    Ok(())
}
