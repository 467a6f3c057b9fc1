//! What other launchers' flags and variables say about reaching other hosts.

use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;

use skein_pmi::spawn::locate;
use skein_settings::kind::Integer;

use crate::flags::{lower, value};
use crate::hosts::allocation;
use crate::options::Options;

#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub ssh_arguments: Vec<String>,
    pub srun_arguments: Vec<String>,
    pub forwards_x: bool,
    /// Whether `rsh` is to run, if nothing names another command.
    pub prefers_rsh: bool,
    /// How many ports the firewall lets through, from `SKEIN_LAUNCHER_PORT` on.
    pub ports: Option<usize>,
    /// Whether other hosts look for `mpiexec` in their `PATH`.
    pub searches_path: bool,
    /// Notes that matter only to a job with ranks on other hosts.
    pub remarks: Vec<String>,
}

/// Hydra's and Intel MPI's names for `-launcher`.
pub const STARTER_VARIABLES: &[&str] = &["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP", "I_MPI_HYDRA_BOOTSTRAP"];

const FORKING: &str = "all ranks run on this host, since HYDRA_LAUNCHER, HYDRA_BOOTSTRAP or I_MPI_HYDRA_BOOTSTRAP is fork; \
                       SKEIN_STARTER=auto uses the other hosts";

/// Quotes work as in a shell, and nothing expands.
fn words(text: &OsString) -> Result<Vec<String>, String> {
    text.to_str().and_then(shlex::split).ok_or_else(|| format!("is {text:?}, but must have its quotes closed"))
}

fn set_ssh(options: &mut Options, words: &[String]) -> Result<(), String> {
    // That name alone asks for nothing but the default, whose options stay. We run `srun` in our own way.
    if words != ["ssh"] && !words.first().is_none_or(|program| Path::new(program).ends_with("srun")) {
        options.set("SKEIN_SSH", shlex::try_join(words.iter().map(String::as_str)).map_err(|error| error.to_string())?);
    }
    Ok(())
}

/// `-launcher`
pub fn starter(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    match &*lower(&values[0]) {
        "slurm" | "srun" => options.set("SKEIN_STARTER", "srun"),
        name @ ("ssh" | "fork") => options.set("SKEIN_STARTER", name),
        "rsh" => {
            options.set("SKEIN_STARTER", "ssh");
            options.reach.prefers_rsh = true;
        }
        other => {
            let remark = format!("the launcher {other} is not used: other hosts are reached by ssh or srun");
            options.reach.remarks.push(remark);
        }
    }
    Ok(())
}

/// The same from Hydra's variables. Slurm sets them in every job, and `srun` is taken for its hosts anyway.
pub fn default_starter(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    match &*lower(&values[0]) {
        "slurm" | "srun" => return Ok(()),
        "fork" => options.reach.remarks.push(FORKING.into()),
        _ => {}
    }
    starter(options, values)
}

/// Open MPI's `plm`: a list of the ways that it may take, or after `^` of those that it may not.
pub fn components(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = lower(&values[0]);
    let has = |name| text.trim_start_matches('^').split(',').any(|word| word.trim() == name);
    if if text.starts_with('^') { has("slurm") } else { (has("ssh") || has("rsh")) && !has("slurm") } {
        options.set("SKEIN_STARTER", "ssh");
    }
    Ok(())
}

/// `-launcher-exec`: a file, without arguments.
pub fn program(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    set_ssh(options, &[values[0].to_string_lossy().into()])
}

/// Open MPI's `plm_rsh_agent`: commands with colons between them, of which the first that exists counts.
pub fn agents(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let commands = match &words(&values[0])?[..] {
        [only] => Vec::from_iter(only.split(':').map(|program| vec![program.into()])),
        words => words.split(|word| word == ":").map(<[_]>::to_vec).collect(),
    };
    let path = std::env::var_os("PATH");
    let exists = |words: &&Vec<String>| words.first().is_some_and(|it| locate(it.as_ref(), None, path.iter()).is_ok());
    set_ssh(options, commands.iter().find(exists).unwrap_or(&commands[0]))
}

pub fn ssh_arguments(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    options.reach.ssh_arguments = words(&values[0])?;
    Ok(())
}

pub fn srun_arguments(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    options.reach.srun_arguments = words(&values[0])?;
    Ok(())
}

/// Hydra has one list for whichever command it runs. In a Slurm allocation that is `srun`, unless ssh was asked for; and
/// ssh has no long options.
pub fn arguments(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let starters = STARTER_VARIABLES.iter().chain(&["SKEIN_STARTER"]).filter_map(|name| options.variable(name));
    let wants_ssh = starters.into_iter().any(|starter| ["ssh", "rsh"].contains(&&*lower(&starter)));
    let is_for_srun = !allocation::slurm_hosts().is_empty() && (!wants_ssh || lower(&values[0]).starts_with("--"));
    let list = if is_for_srun { &mut options.reach.srun_arguments } else { &mut options.reach.ssh_arguments };
    if list.is_empty() {
        *list = words(&values[0])?;
    }
    Ok(())
}

/// `-iface`
pub fn interface(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let name = values[0].to_string_lossy();
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    match interfaces.iter().filter(|it| it.name == name.trim()).map(if_addrs::Interface::ip).min() {
        Some(address) => options.set("SKEIN_LAUNCHER_ADDRESS", address.to_string()),
        None => options.reach.remarks.push(format!("this host has no address on {name}, so all its others are tried")),
    }
    Ok(())
}

/// `-localhost`
pub fn address(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    match lower(&values[0]).parse::<IpAddr>() {
        Ok(address) => options.set("SKEIN_LAUNCHER_ADDRESS", address.to_string()),
        Err(_) => options.reach.remarks.push("-localhost has no effect with a name: all addresses are tried".into()),
    }
    Ok(())
}

/// `FIRST:LAST`
pub fn ports(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = lower(&values[0]);
    let ends = text.split([':', '-', ',']).map(value::<Integer<0, 65535>>).collect::<Result<Vec<_>, _>>()?;
    let (first, last) = (ends[0], ends[ends.len() - 1]);
    options.reach.ports =
        Some(last.checked_sub(first).ok_or_else(|| format!("is {text:?}, but must be FIRST:LAST"))? + 1);
    options.set("SKEIN_LAUNCHER_PORT", first.to_string());
    Ok(())
}
