//! `skein`: the command for everything but starting jobs. Each subcommand has a module.

#![forbid(unsafe_code)]

mod info;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::Parser;

/// Tools of Skein MPI. Jobs are started with mpiexec.
#[derive(Parser)]
#[command(name = "skein", version)]
enum Command {
    /// Print the version and the settings in force
    Info(info::Arguments),
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let outcome = match Command::parse() {
        Command::Info(arguments) => info::run(&arguments, out),
    };
    match outcome {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("skein: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
