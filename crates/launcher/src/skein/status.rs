//! `skein status`: what the ranks of this user's jobs are doing.

use std::io::{self, Write};
use std::time::Duration;

use skein_inspect::jobs::{self, Job};
use skein_inspect::status;

/// How long a host has to find its ranks' lines. A job that has reached its time limit waits a little longer than this.
const PATIENCE: Duration = Duration::from_secs(60);
const LAUNCHERS_PATIENCE: Duration = Duration::from_secs(12);

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only the job that has a rank with this process id, or whose ranks this process started
    pid: Option<u32>,
    /// Show every rank by itself, with its host and process id
    #[arg(short, long)]
    all: bool,
    /// For mpiexec: show the job of the node with this name
    #[arg(long, hide = true)]
    node: Option<String>,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> io::Result<()> {
    let Some(node) = &arguments.node else {
        return match status::show(jobs::find(arguments.pid)?, arguments.all, PATIENCE, out)? {
            true => Ok(()),
            false => Err(jobs::none_found(arguments.pid)),
        };
    };
    // If its ranks have ended meanwhile, there is nothing to say.
    Job::of_node(node).map_or(Ok(()), |job| status::show(vec![job], false, LAUNCHERS_PATIENCE, out).map(drop))
}
