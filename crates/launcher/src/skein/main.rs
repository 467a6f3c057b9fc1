//! `skein`: the command for everything but starting jobs. Each subcommand has a module.

#![forbid(unsafe_code)]

mod info;
mod job;
mod selftest;
mod status;
mod tune;
mod which;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

/// Tools of Skein MPI. Jobs are started with mpiexec.
#[derive(Parser)]
#[command(name = "skein", version)]
enum Command {
    /// Print the version, the settings in force and the algorithms that collectives would use
    Info(info::Arguments),
    /// Check every path of the library on this machine or cluster, time it, and print a page for a bug report
    Selftest(selftest::Arguments),
    /// Show what the ranks of your jobs on this host are doing, and what they wait for
    Status(status::Arguments),
    /// Time the algorithms of the collectives on this machine, and write a table that later jobs load
    Tune(tune::Arguments),
    /// Say which MPI ABI a program needs, and which library it would get under mpiexec
    Which(which::Arguments),
    #[command(hide = true)]
    Measure(tune::Measure),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let outcome = match Command::parse() {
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
