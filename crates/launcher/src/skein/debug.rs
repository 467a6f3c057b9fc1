//! `skein debug`: one prompt over a gdb for each rank of a running job.

use std::io;
use std::path::PathBuf;

use skein_inspect::debugger::{self, Outcome};
use skein_inspect::jobs::{self, Job};
use skein_inspect::wire::DETACHED;

#[derive(clap::Args)]
pub struct Arguments {
    /// The job that has a rank with this process id, or whose ranks this process started; not needed if you have one
    pid: Option<u32>,
    /// Run the commands of this file first
    #[arg(short = 'x', long = "command", value_name = "FILE")]
    scripts: Vec<PathBuf>,
    /// For mpiexec: debug the job of the node with this name, which ends it afterwards
    #[arg(long, hide = true)]
    node: Option<String>,
}

pub fn run(Arguments { pid, scripts, node }: &Arguments) -> io::Result<()> {
    let job = node.as_deref().map_or_else(|| the_one(jobs::find(*pid)?), Job::of_node)?;
    match debugger::run(job, scripts, node.is_some())? {
        Outcome::Detached if node.is_some() => std::process::exit(DETACHED.into()),
        Outcome::Crashed => std::process::exit(1),
        _ => Ok(()),
    }
}

fn the_one(jobs: Vec<Job>) -> io::Result<Job> {
    <[Job; 1]>::try_from(jobs).map(|[job]| job).map_err(|jobs| {
        let pids = Vec::from_iter(jobs.iter().map(|job| job.pid.to_string())).join(", ");
        io::Error::other(format!("several jobs of yours run here; name one of {pids}, which `skein status PID` shows"))
    })
}
