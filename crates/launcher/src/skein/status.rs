//! `skein status`: what the ranks of this user's jobs on this host are doing.

use std::io::{self, Write};

use skein_engine::diagnosis::{self, Diagnosis};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only the job that has a rank with this process id, or whose ranks this process started
    pid: Option<u32>,
    /// Show every rank of a large job, instead of summing up those that are at the same place
    #[arg(short, long)]
    all: bool,
}

pub fn run(arguments: &Arguments, out: &mut impl Write) -> io::Result<()> {
    let mut jobs = diagnosis::running_jobs();
    if let Some(pid) = arguments.pid {
        jobs.retain(|ranks| ranks.iter().any(|rank| lineage(rank.pid).any(|ancestor| ancestor == pid)));
    }
    if jobs.is_empty() {
        let which = arguments.pid.map(|pid| format!(" under process {pid}")).unwrap_or_default();
        return Err(io::Error::other(format!("no job of yours runs on this host{which}")));
    }
    jobs.iter().try_for_each(|ranks| {
        let diagnosis = if arguments.all { Diagnosis::in_full(ranks) } else { Diagnosis::of(ranks) };
        write!(out, "{}\n{diagnosis}", Diagnosis::heading(ranks))
    })
}

/// A process and its ancestors.
fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    })
}
