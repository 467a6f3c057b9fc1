//! The variables of Open MPI, Hydra and Intel MPI that say where or how ranks start, and Open MPI's `--mca`.
//!
//! Each is only a default: a flag goes first, then our own setting, then `--mca`, and then the variable.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::flags::{self, Count, Effect, apply, lower, value};
use crate::hosts::{self, allocation};
use crate::options::Options;
use crate::remote::reach;
use crate::{pins, policy};

struct Parameter {
    /// A variable is in capitals, and a flag has a dash. Any other name is a key of `--mca`, and a variable after one of [`PREFIXES`].
    names: &'static [&'static str],
    /// Whether nothing has decided the matter yet.
    is_open: fn(&Options) -> bool,
    effect: Effect,
    /// Whether a bad value stops the job, which would otherwise run in the wrong place. If not, it gets a note.
    is_vital: bool,
}

const PREFIXES: [&str; 2] = ["OMPI_MCA_", "PRTE_MCA_"];

/// Slurm puts this in every launcher's variable for the arguments of `srun`, where it would hide the user's in another.
/// Our `srun` is told so anyway.
const SET_BY_SLURM: &str = "--external-launcher";

const fn vital(names: &'static [&str], is_open: fn(&Options) -> bool, effect: Effect) -> Parameter {
    Parameter { names, is_open, effect, is_vital: true }
}

const fn hint(names: &'static [&str], is_open: fn(&Options) -> bool, effect: Effect) -> Parameter {
    Parameter { names, is_open, effect, is_vital: false }
}

/// A job that a rank starts stays on that rank's host, so the variables that it inherits for these do not count.
const OF_THE_CLUSTER: &[Parameter] = &[
    vital(&["HYDRA_HOST_FILE"], lacks_hosts, |options, values| {
        default_hosts(options, hosts::from_file(values[0].as_ref()).map(hosts::counted))
    }),
    vital(&["I_MPI_HYDRA_HOST_FILE"], lacks_hosts, |options, values| {
        default_hosts(options, hosts::from_file(values[0].as_ref()))
    }),
    vital(&["I_MPI_HYDRA_HOSTS_GROUP"], lacks_hosts, |options, values| {
        default_hosts(options, hosts::from_ranges(&values[0].to_string_lossy()))
    }),
    vital(&["orte_default_hostfile", "prte_default_hostfile"], lacks_hosts, |options, values| {
        if values[0] == "none" { Ok(()) } else { apply(options, "--default-hostfile", &values[0]) }
    }),
    vital(
        &["orte_default_dash_host", "prte_default_dash_host"],
        |options| lacks_hosts(options) && allocation::read() == Ok(None),
        |options, values| default_hosts(options, hosts::from_list(&values[0].to_string_lossy())),
    ),
    vital(&["orte_set_default_slots", "prte_set_default_slots"], always, |options, values| {
        options.spread.bare_slots = Some(policy::slots(&values[0])?);
        Ok(())
    }),
    vital(&["I_MPI_PERHOST"], takes_ranks_per_host, |options, values| match &*lower(&values[0]) {
        "all" => apply(options, "--ppr", "1:hwthread"),
        "allcores" => apply(options, "--ppr", "1:core"),
        count => apply(options, "-ppn", count),
    }),
    vital(&["rmaps_rank_file_path", "orte_rankfile"], lacks_map, |options, values| apply(options, "-rf", &values[0])),
    vital(
        &["rmaps_base_mapping_policy", "rmaps_default_mapping_policy", "HYDRA_MAPPING"],
        lacks_map,
        |options, values| apply(options, "--map-by", &values[0]),
    ),
    vital(&["rmaps_base_n_pernode", "rmaps_ppr_n_pernode"], lacks_map, |options, values| {
        apply(options, "-ppn", value::<Count>(&values[0])?.to_string())
    }),
    vital(&["rmaps_base_no_schedule_local"], always, |options, values| switch(options, "--nolocal", values)),
    hint(
        &["rmaps_base_no_oversubscribe"],
        |options| options.spread.is_strict.is_none(),
        |options, values| switch(options, "--nooversubscribe", values),
    ),
    hint(
        &["rmaps_base_ranking_policy", "rmaps_default_ranking_policy"],
        |options| options.ranking.is_none(),
        policy::rank_by,
    ),
    hint(
        &["hwloc_base_cpu_list", "hwloc_base_cpu_set", "hwloc_default_cpu_list"],
        |options| options.pinning.all().next().is_none(),
        pins::core_set,
    ),
];

const OF_ANY_JOB: &[Parameter] = &[
    vital(&["plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent"], lacks_ssh, reach::agents),
    vital(&["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"], lacks_ssh, reach::program),
    vital(&["plm"], lacks_starter, reach::components),
    vital(reach::STARTER_VARIABLES, lacks_starter, reach::default_starter),
    vital(&["plm_rsh_args", "plm_ssh_args"], |options| options.reach.ssh_arguments.is_empty(), reach::ssh_arguments),
    vital(&["plm_slurm_args"], |options| options.reach.srun_arguments.is_empty(), reach::srun_arguments),
    // The last is how Kubeflow's MPI operator spells it.
    vital(
        &[
            "-bootstrap-exec-args",
            "HYDRA_LAUNCHER_EXTRA_ARGS",
            "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
            "HYDRA_LAUNCH_EXTRA_ARGS",
        ],
        always,
        reach::arguments,
    ),
    hint(&["HYDRA_IFACE", "I_MPI_HYDRA_IFACE"], |options| lacks(options, "SKEIN_LAUNCHER_ADDRESS"), reach::interface),
    hint(
        &["MPIEXEC_PORT_RANGE", "MPIEXEC_PORTRANGE", "I_MPI_PORT_RANGE"],
        |options| lacks(options, "SKEIN_LAUNCHER_PORT"),
        reach::ports,
    ),
    hint(
        &["I_MPI_JOB_STARTUP_TIMEOUT"],
        |options| lacks(options, "SKEIN_START_TIMEOUT"),
        |options, values| apply(options, "--spawn-timeout", &values[0]),
    ),
    hint(
        &["I_MPI_JOB_TIMEOUT", "I_MPI_MPIEXEC_TIMEOUT"],
        |options| options.timeout.is_none() && lacks(options, "SKEIN_TIMEOUT"),
        |options, values| apply(options, "--timeout", &values[0]),
    ),
    hint(&["hwloc_base_use_hwthreads_as_cpus"], always, |options, values| {
        switch(options, "--use-hwthread-cpus", values)
    }),
    hint(&["I_MPI_PIN"], lacks_binding, |options, values| {
        if value::<bool>(&values[0])? { Ok(()) } else { apply(options, "-bind-to", "none") }
    }),
    hint(&["I_MPI_PIN_DOMAIN"], lacks_binding, pins::domain),
    hint(&["I_MPI_PIN_PROCESSOR_LIST"], lacks_binding, pins::processor_list),
    hint(&["hwloc_base_binding_policy", "hwloc_default_binding_policy", "HYDRA_BINDING"], lacks_binding, policy::bind),
    hint(&["HYDRA_MEMBIND"], |options| options.pinning.memory.is_none(), pins::memory),
    hint(&["hwloc_base_report_bindings"], always, |options, values| switch(options, "--report-bindings", values)),
    hint(
        &["orte_tag_output"],
        |options| options.label.is_empty(),
        |options, values| switch(options, "--tag-output", values),
    ),
    hint(&["orte_timestamp_output"], always, |options, values| switch(options, "--timestamp-output", values)),
    hint(&["I_MPI_GTOOL"], |options| options.wrappers.is_empty() && !allocation::is_in_rank(), crate::wrappers::tools),
    hint(&["mca_base_env_list"], always, |options, values| {
        let list = values[0].to_string_lossy();
        let pairs = list.split(';').map(str::trim).filter(|item| !item.is_empty());
        let pairs = pairs.filter_map(|item| match flags::split_assignment(item.as_ref()) {
            Some([name, value]) => Some((name, value)).filter(|(name, _)| !name.is_empty()),
            None => Some((item.into(), std::env::var_os(item)?)),
        });
        options.environment.splice(..0, pairs);
        Ok(())
    }),
];

/// Keys that ask for what is always so.
const NEEDLESS: [&str; 3] = ["rmaps_base_oversubscribe", "orte_keep_fqdn_hostnames", "plm_rsh_no_tree_spawn"];

fn always(_: &Options) -> bool {
    true
}

fn lacks(options: &Options, setting: &str) -> bool {
    options.variable(setting).is_none()
}

fn lacks_ssh(options: &Options) -> bool {
    lacks(options, "SKEIN_SSH")
}

fn lacks_starter(options: &Options) -> bool {
    lacks(options, "SKEIN_STARTER")
}

fn lacks_hosts(options: &Options) -> bool {
    options.apps[0].hosts.is_none() && options.spread.default_hosts.is_none()
}

fn lacks_map(options: &Options) -> bool {
    !options.is_mapped && options.ranks_per_host.is_none() && options.spread.targets.is_empty()
}

fn lacks_binding(options: &Options) -> bool {
    options.binding.is_none() && !options.has_pe && options.pinning.pins.is_empty() && lacks(options, "SKEIN_BIND")
}

/// Intel MPI follows the scheduler instead, unless it is told not to.
fn takes_ranks_per_host(options: &Options) -> bool {
    let is_free =
        || options.variable("I_MPI_JOB_RESPECT_PROCESS_PLACEMENT").is_some_and(|it| value::<bool>(it) == Ok(false));
    lacks_map(options) && (allocation::read() == Ok(None) || is_free())
}

fn default_hosts(options: &mut Options, entries: Result<Vec<hosts::Entry>, String>) -> Result<(), String> {
    options.spread.default_hosts = Some(entries?);
    Ok(())
}

fn switch(options: &mut Options, flag: &str, values: &[OsString]) -> Result<(), String> {
    if value::<bool>(&values[0])? { apply(options, flag, "") } else { Ok(()) }
}

impl Parameter {
    /// What to call it in a message, and its value.
    fn in_flags(&self, options: &Options) -> Option<(String, OsString)> {
        let (key, value) = options.parameters.iter().rfind(|(key, _)| self.names.contains(&&**key))?;
        Some((if key.starts_with('-') { key.clone() } else { format!("--mca {key}") }, value.clone()))
    }

    fn in_variables(&self, options: &Options) -> Option<(String, OsString)> {
        let spellings = self.names.iter().flat_map(|name| {
            let is_key = name.starts_with(char::is_lowercase);
            if is_key { &PREFIXES[..] } else { &[""] }.iter().map(move |prefix| format!("{prefix}{name}"))
        });
        spellings
            .into_iter()
            .find_map(|name| options.variable(&name).filter(|value| value != SET_BY_SLURM).map(|value| (name, value)))
    }

    fn obey(&self, options: &mut Options, found: Option<(String, OsString)>) -> Result<(), String> {
        let Some((name, value)) = found.filter(|_| (self.is_open)(options)) else { return Ok(()) };
        let value = value.to_str().map_or(&*value, |text| OsStr::new(text.trim()));
        match (self.effect)(options, &[value.into()]) {
            Err(why) if self.is_vital => return Err(format!("{name} {why}")),
            Err(why) => options.note(format!("{name} has no effect, since it {why}")),
            Ok(()) => {}
        }
        Ok(())
    }
}

/// Fills in what the flags have left open.
pub fn obey(options: &mut Options) -> Result<(), String> {
    let all = || OF_THE_CLUSTER.iter().chain(OF_ANY_JOB);
    for parameter in all() {
        parameter.obey(options, parameter.in_flags(options))?;
    }
    for parameter in all().skip(if allocation::is_in_rank() { OF_THE_CLUSTER.len() } else { 0 }) {
        if parameter.in_flags(options).is_none() {
            parameter.obey(options, parameter.in_variables(options))?;
        }
    }
    if options.reach.prefers_rsh && lacks_ssh(options) {
        options.set("SKEIN_SSH", "rsh");
    }
    let mut unknown = Vec::new();
    for (key, _) in &options.parameters {
        if !(all().any(|it| it.names.contains(&&**key)) || NEEDLESS.contains(&&**key) || unknown.contains(&&**key)) {
            unknown.push(&**key);
        }
    }
    if !unknown.is_empty() {
        options.note(format!("--mca has no effect for {}", unknown.join(", ")));
    }
    Ok(())
}

/// `--tune`. A line is `KEY = VALUE`, or has flags. Intel MPI's `-tune` names a binary file of its collectives.
pub fn read_files(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    for path in values[0].to_string_lossy().split(',').map(Path::new) {
        match hosts::read_text(path).and_then(|text| tuning(&text).map_err(|why| format!("{}, {why}", path.display())))
        {
            Ok((parameters, exports)) => {
                options.parameters.splice(..0, parameters);
                exports.into_iter().try_for_each(|export| apply(options, "-x", export))?;
            }
            Err(why) => options.note(format!("--tune has no effect: {why}")),
        }
    }
    Ok(())
}

/// A file's keys with their values, and its values of `-x`.
type Tuning = (Vec<(String, OsString)>, Vec<String>);

fn tuning(text: &str) -> Result<Tuning, String> {
    let (mut parameters, mut exports) = Tuning::default();
    for (line, number) in hosts::numbered_lines(text) {
        let wrong = || format!("line {number}, is none of KEY = VALUE, --mca KEY VALUE and -x NAME=VALUE");
        if !line.starts_with('-') {
            let (key, value) = line.split_once('=').ok_or_else(wrong)?;
            let unquoted = value.trim().strip_prefix('"').and_then(|inner| inner.strip_suffix('"'));
            parameters.push((lower(key.as_ref()), unquoted.unwrap_or(value).into()));
            continue;
        }
        let mut words = shlex::split(line).ok_or_else(wrong)?.into_iter();
        while let Some(flag) = words.next() {
            let first = words.next().ok_or_else(wrong)?;
            match flag.trim_start_matches('-') {
                "x" => exports.push(first),
                "mca" => parameters.push((lower(first.as_ref()), words.next().ok_or_else(wrong)?.into())),
                _ => return Err(wrong()),
            }
        }
    }
    Ok((parameters, exports))
}
