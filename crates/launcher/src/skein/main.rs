//! `skein`: the command for everything but starting jobs. Each subcommand has a module.

#![forbid(unsafe_code)]

mod debug;
mod info;
mod job;
mod selftest;
mod status;
mod tune;
mod which;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;
use skein_engine::{diagnosis, runtime};

/// Tools of Skein MPI. Jobs are started with mpiexec.
#[derive(Parser)]
#[command(name = "skein", version)]
enum Command {
    /// Attach gdb to every rank of a running job, under one prompt
    Debug(debug::Arguments),
    /// Print the version, the settings in force and the algorithms that collectives would use
    Info(info::Arguments),
    /// Check every path of the library on this machine or cluster, time it, and print a page for a bug report
    Selftest(selftest::Arguments),
    /// Show what the ranks of your jobs are doing, and what they wait for
    Status(status::Arguments),
    /// Time the algorithms of the collectives on this machine, and write a table that later jobs load
    Tune(tune::Arguments),
    /// Say which MPI ABI a program needs, and which library it would get under mpiexec
    Which(which::Arguments),
    #[command(hide = true)]
    Measure(tune::Measure),
    #[command(hide = true)]
    Delegate,
    /// For a rank that has crashed under another launcher: print its place
    #[command(hide = true)]
    LastWords { rank: u32, words: OsString },
}

fn tell(rank: u32, words: &OsString) -> io::Result<()> {
    let Some(text) = diagnosis::explain(words.as_encoded_bytes()) else { return Ok(()) };
    // One write keeps the lines together.
    io::stderr().write_all(format!("skein: rank {rank} on {} {text}\n", runtime::host_name()).as_bytes())
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
        Command::Debug(arguments) => debug::run(&arguments),
        Command::Delegate => skein_inspect::delegate::run(),
        Command::LastWords { rank, words } => tell(rank, &words),
        Command::Info(arguments) => info::run(&arguments, out),
        Command::Selftest(arguments) => selftest::run(&arguments),
        Command::Status(arguments) => status::run(&arguments, out),
        Command::Tune(arguments) => tune::run(&arguments, out),
        Command::Which(arguments) => which::run(&arguments, out),
        Command::Measure(arguments) => tune::measure(&arguments, out),
    };
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("skein: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
