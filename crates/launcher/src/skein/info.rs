//! `skein info`: what a job started from this environment would use.

use std::io::{self, Write};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also say what each setting means and accepts
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> io::Result<()> {
    let reading = skein_settings::reading();
    writeln!(out, "Skein MPI {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "CPUs for ranks: {}", std::thread::available_parallelism()?)?;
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
    Ok(())
}
