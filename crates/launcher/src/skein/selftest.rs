//! `skein selftest`: one rank of the self-test under a launcher, and otherwise the command that starts its job.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::{env, io, process, thread};

use crate::job;

/// Where one of these is set, `mpiexec` has an allocation that gives the number of ranks.
const ALLOCATIONS: [&str; 3] = ["SLURM_JOB_NODELIST", "PBS_NODEFILE", "LSB_MCPU_HOSTS"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Flags of mpiexec, such as `-hosts a,b -ppn 16` [default: the allocation, or else a rank for each CPU]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<OsString>,
}

pub fn run(Arguments { flags }: &Arguments) -> io::Result<()> {
    if flags.is_empty() && skein_pmi::has_launcher() {
        process::exit((!skein_selftest::run()).into());
    }
    // Each would start a job on all the hosts.
    match skein_pmi::place_among_several() {
        Some(0) => {
            let flagged = || "selftest takes no flags under a launcher; give them to that".into();
            return Err(io::Error::other(skein_pmi::lone_launch_warning().unwrap_or_else(flagged)));
        }
        // A failure here could end the first before it has spoken.
        Some(_) => return Ok(()),
        None => {}
    }
    if let Some(word) = flags.first().filter(|word| !word.as_encoded_bytes().starts_with(b"-")) {
        return Err(io::Error::other(format!("selftest takes the flags of mpiexec, and {word:?} is none")));
    }
    let mut flags = flags.clone();
    if flags.is_empty() && ALLOCATIONS.iter().all(|name| env::var_os(name).is_none()) {
        flags = vec!["-n".into(), thread::available_parallelism()?.get().max(2).to_string().into()];
    }
    Err(job::unstarted(job::command(flags)?.arg("selftest").exec()))
}
