//! The commands that start agents on other hosts.
//!
//! Only the path of this program crosses a shell, and it is quoted. All else goes to the agent on its standard input.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use skein_settings::{Launcher, Starter};

use super::reach::Reach;
use crate::hosts::{allocation, is_this_machine};

/// These would give the agent's step the shape of one task of the user's, and so too few CPUs.
const TASK_SHAPE: [&str; 7] = [
    "SLURM_CPUS_PER_TASK",
    "SRUN_CPUS_PER_TASK",
    "SLURM_TRES_PER_TASK",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_SOCKET",
    "SLURM_DISTRIBUTION",
    "SLURM_EXACT",
];

/// These describe the GPUs of the user's tasks or of all hosts, and srun refuses some beside our flags. A step that asks
/// for none has all that the job has on its hosts.
const GPU_SHAPE: [&str; 9] = [
    "SLURM_GPUS",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_TRES",
    "SLURM_CPUS_PER_GPU",
    "SLURM_MEM_PER_GPU",
    "SLURM_GPU_BIND",
    "SLURM_TRES_BIND",
];

/// One command, which starts the agents of some hosts.
pub struct Errand {
    pub command: Command,
    pub hosts: Vec<(String, usize)>,
    /// What to do if they do not come.
    pub advice: String,
}

/// One `srun` for the hosts of our Slurm allocation, and one ssh for each other host.
pub fn errands(hosts: Vec<(String, usize)>, settings: &Launcher, reach: &Reach) -> Result<Vec<Errand>, String> {
    let agent = env::current_exe().map_err(|error| format!("cannot find the path of mpiexec: {error}"))?;
    if settings.starter == Starter::Fork {
        return Ok(hosts.into_iter().map(|host| fork(host, &agent)).collect());
    }
    let agent = if reach.searches_path { "mpiexec".into() } else { agent };
    let allocated = allocation::slurm_hosts();
    let (by_srun, by_ssh): (Vec<_>, Vec<_>) = hosts.into_iter().partition(|(name, _)| match settings.starter {
        Starter::Auto => allocated.contains(name),
        starter => starter == Starter::Srun,
    });
    let srun = (!by_srun.is_empty()).then(|| Ok(srun(by_srun, &agent, reach, settings.fault_tolerance)));
    by_ssh.into_iter().map(|host| ssh(host, &agent, &settings.ssh, reach)).chain(srun).collect()
}

/// Slurm's name for this host, if its ranks must be in the same step as those of other hosts. Slingshot's cards let
/// through only the traffic of one step.
pub fn own_host_in_step(settings: &Launcher) -> Option<String> {
    let has_slingshot = || env::var_os("SLINGSHOT_VNIS").is_some() || Path::new("/sys/class/cxi/cxi0").exists();
    let is_wanted =
        matches!(settings.starter, Starter::Auto | Starter::Srun) && settings.own_agent.unwrap_or_else(has_slingshot);
    is_wanted.then(allocation::slurm_hosts)?.into_iter().find(|name| is_this_machine(name))
}

fn fork(host: (String, usize), agent: &Path) -> Errand {
    let mut command = Command::new(agent);
    command.arg("--agent");
    Errand { command, hosts: vec![host], advice: "The starter is `fork`, so all hosts are this one".into() }
}

fn ssh(host: (String, usize), agent: &Path, setting: &str, reach: &Reach) -> Result<Errand, String> {
    let words = shlex::split(setting).filter(|words| !words.is_empty());
    let words =
        words.ok_or_else(|| format!("SKEIN_SSH is {setting:?}, but must be a command with its quotes closed"))?;
    let quoted = shlex::bytes::try_quote(agent.as_os_str().as_bytes()).expect("a path has no zero byte");
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(&reach.ssh_arguments).args(reach.forwards_x.then_some("-X"));
    command.arg(&host.0).arg(OsStr::from_bytes(&quoted)).arg("--agent");
    let advice = format!(
        "Check that `{} {} {} --version` works without a password; SKEIN_SSH names another command",
        words[0],
        host.0,
        String::from_utf8_lossy(&quoted)
    );
    Ok(Errand { command, hosts: vec![host], advice })
}

fn srun(hosts: Vec<(String, usize)>, agent: &Path, reach: &Reach, survives: bool) -> Errand {
    let names = Vec::from_iter(hosts.iter().map(|(name, _)| name.as_str())).join(",");
    let mut command = Command::new("srun");
    // Ours come later, and so win.
    command.args(&reach.srun_arguments);
    command
        .args(["nodes", "ntasks"].map(|flag| format!("--{flag}={}", hosts.len())))
        .arg(format!("--nodelist={names}"));
    command.args(["--ntasks-per-node=1", "--mpi=none", "--cpu-bind=none", "--input=all", "--export=ALL", "--chdir=/"]);
    // We end the job ourselves, with a better message.
    command.args(["--kill-on-bad-exit=0", "--wait=0", "--quiet"]).args(survives.then_some("--no-kill"));
    command.arg(agent).arg("--agent");
    // As variables, since an older srun would refuse the flags.
    command.env("SLURM_OVERLAP", "1").env("SLURM_WHOLE", "1").env("SLURM_EXTERNAL_LAUNCHER", "1");
    for name in TASK_SHAPE.into_iter().chain(GPU_SHAPE) {
        command.env_remove(name);
    }
    let advice = format!("Check that `srun {} --version` works; SKEIN_STARTER=ssh avoids srun", agent.display());
    Errand { command, hosts, advice }
}
