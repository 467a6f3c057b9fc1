//! The rest of Open MPI's, Hydra's and Intel MPI's flags: those that work, and those that have no meaning here.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use super::{ASSIGNMENT, Count, Flag, apply, assignment, flag, ignored, lower, set, split_assignment, streams, value};
use crate::hosts::layout::SlotOrder;
use crate::hosts::{self, allocation, targets};
use crate::options::Options;
use crate::remote::reach;
use crate::{pins, policy, variables, wrappers};

pub const PLACING: &[Flag] = &[
    flag(&["--default-hostfile"], &["FILE"], "The hosts, if no flag and no allocation gives any", |options, values| {
        if allocation::read() == Ok(None) {
            options.spread.default_hosts = hosts::from_default_file(values[0].as_ref())?;
        }
        Ok(())
    }),
    flag(&["-hosts-group"], &["RANGES"], "The hosts in Slurm's notation, such as n[01-05],m", |options, values| {
        set(&mut options.app().hosts, Some(hosts::from_ranges(&values[0].to_string_lossy())?))
    }),
    flag(&["--add-host"], &["HOST[:SLOTS],..."], "Further hosts", |options, values| {
        options.spread.added.extend(hosts::from_list(&values[0].to_string_lossy())?);
        Ok(())
    }),
    flag(&["--add-hostfile"], &["FILE"], "The same from a file", |options, values| {
        options.spread.added.extend(hosts::from_file(values[0].as_ref())?);
        Ok(())
    }),
    flag(&["--nolocal", "-skip-launch-node"], &[], "Start no rank on this host", |options, _| {
        set(&mut options.spread.avoids_here, true)
    }),
    flag(&["--nooversubscribe"], &[], "Refuse more ranks on a host than it has slots", |options, _| {
        set(&mut options.spread.is_strict, Some(true))
    }),
    flag(&["--oversubscribe"], &[], "Allow more, as is the default", |options, _| {
        set(&mut options.spread.is_strict, Some(false))
    }),
    flag(&["--max-vm-size"], &["N"], "Use only the first N hosts", |options, values| {
        set(&mut options.spread.most_hosts, Some(value::<Count>(&values[0])?))
    }),
    flag(&["-order-nodes"], &["ascending|descending"], "Sort the hosts by their slots", |options, values| {
        let order = match &*lower(&values[0]) {
            "ascending" => SlotOrder::Ascending,
            "descending" => SlotOrder::Descending,
            other => return Err(format!("is {other:?}, but must be ascending or descending")),
        };
        set(&mut options.spread.order, Some(order))
    }),
    flag(&["--rankfile", "-rf"], &["FILE"], "Place ranks by lines such as: rank 0=HOST slot=0:2-3", targets::rank_file),
    flag(&["-rankmap"], &["HOST,..."], "Each rank's host, counted from 0, or (FIRST,HOSTS,RANKS)", targets::rank_map),
    flag(&["--rank-by"], &["slot|node|fill|span"], "The order in which the placed ranks are numbered", policy::rank_by),
    flag(&["--bynode", "-rr"], &[], "The same as --map-by node", |options, _| apply(options, "--map-by", "node")),
    flag(&["--byslot", "--bycore"], &[], "Fill each host before the next, as is the default", |options, _| {
        (options.is_cyclic, options.is_mapped) = (false, true);
        Ok(())
    }),
    flag(&["--bysocket"], &[], "The same as --map-by socket", |options, _| apply(options, "--map-by", "socket")),
    flag(&["--ppr"], &["N:WHAT"], "The same as --map-by ppr:N:WHAT", |options, values| {
        apply(options, "--map-by", format!("ppr:{}", values[0].display()))
    }),
    flag(&["--cpus-per-proc", "--cpus-per-rank"], &["N"], "The same as --map-by :PE=N", |options, values| {
        apply(options, "--map-by", format!("pe={}", value::<Count>(&values[0])?))
    }),
    flag(&["--bind-to-core"], &[], "The same as -bind-to core", |options, _| apply(options, "-bind-to", "core")),
    flag(&["--bind-to-socket"], &[], "The same as -bind-to socket", |options, _| apply(options, "-bind-to", "socket")),
    flag(&["--use-hwthread-cpus"], &[], "Count hardware threads where other flags count cores", |options, _| {
        set(&mut options.pinning.counts_threads, true)
    }),
    flag(&["--cpu-set", "--cpu-list"], &["CORES"], "Use only these cores of each host, as in 0-3,8", pins::core_set),
    flag(&["-cpu-bind"], &["N|list:CPUS:..."], "Bind each rank of a host to N CPUs, or to its list", pins::cpu_bind),
    flag(&["-binding"], &["HOW"], "The same as -bind-to, or pin=0, domain=WHAT or map=CPUS", pins::binding),
    flag(&["-membind"], &["POLICY"], "Take memory from NUMA nodes: bind:0,1 or interleave:0-3", pins::memory),
];

pub const STARTING: &[Flag] = &[
    flag(
        &["--mca", "--gmca", "--omca", "--gomca", "--prtemca", "--pmixmca", "--gpmixmca"],
        &["KEY", "VALUE"],
        "Obeyed if KEY says where or how ranks start, and otherwise ignored with a note",
        |options, values| {
            options.parameters.push((lower(&values[0]), values[1].clone()));
            Ok(())
        },
    ),
    flag(&["--tune", "--am", "--amca"], &["FILE,..."], "The same from lines KEY = VALUE", variables::read_files),
    flag(&["-bootstrap-exec-args"], &["ARGUMENTS"], "Further arguments of ssh or srun", |options, values| {
        options.parameters.push(("-bootstrap-exec-args".into(), values[0].clone()));
        Ok(())
    }),
    flag(&["-enable-x"], &[], "Let ssh forward X11", |options, _| set(&mut options.reach.forwards_x, true)),
    flag(&["-disable-x"], &[], "Do not, as is the default", |options, _| set(&mut options.reach.forwards_x, false)),
    flag(&["-hybrid-hosts"], &[], "Let other hosts find mpiexec in their own PATH", |options, _| {
        set(&mut options.reach.searches_path, true)
    }),
    flag(&["-iface"], &["NAME"], "The interface at which other hosts reach mpiexec", reach::interface),
    flag(&["-localhost"], &["ADDRESS"], "The address at which they do", reach::address),
    flag(&["--spawn-timeout"], &["TIME"], "How long another host may take to join", |options, values| {
        options.set("SKEIN_START_TIMEOUT", value::<Duration>(&values[0]).map(|_| &values[0])?);
        Ok(())
    }),
    flag(&["-gwdir"], &["DIR"], "Start every program in DIR, unless -wdir says", |options, values| {
        set(&mut options.folder, Some(values[0].clone()))
    }),
    flag(&["--set-env"], ASSIGNMENT, "The same as -genv", |options, values| {
        options.environment.push(assignment(values)?);
        Ok(())
    }),
    flag(
        &["--unset-env", "-genvexcl", "-envexcl"],
        &["NAME,..."],
        "Do not pass these; NAME may end in *",
        |options, values| {
            options.withheld.extend(values[0].to_string_lossy().split(',').map(|name| name.trim().into()));
            Ok(())
        },
    ),
    flag(&["--append-env"], &["NAME[c]", "VALUE"], "Add the character c and VALUE to a variable", |options, values| {
        extend_variable(options, values, false)
    }),
    flag(&["--prepend-env"], &["NAME[c]", "VALUE"], "The same at its start", |options, values| {
        extend_variable(options, values, true)
    }),
    flag(&["-gtool"], &["COMMAND:RANKS;..."], "Run some ranks, or all, under a command", wrappers::tools),
    flag(&["-gtoolfile"], &["FILE"], "The same from a file, a command on each line", wrappers::tool_file),
    flag(&["--xterm"], &["RANKS[!]"], "Run ranks in windows, which stay open with !", wrappers::windows),
    flag(&["-gdb"], &[], "The same as --debug", |options, _| apply(options, "--debug", "")),
    flag(&["-check_mpi"], &[], "The same as --check", |options, _| apply(options, "--check", "")),
    flag(
        &["--runtime-options", "--rtos"],
        &["WHAT,..."],
        "Of these, donotlaunch, timeout=TIME, spawn-timeout=TIME and exec-agent=COMMAND are obeyed",
        runtime_options,
    ),
    flag(&["--do-not-launch"], &[], "Print each rank's host, and start nothing", |options, _| {
        (options.shown.map, options.is_dry_run) = (true, true);
        Ok(())
    }),
];

pub const PRINTING: &[Flag] = &[
    flag(
        &["--output"],
        &["HOW,..."],
        "Any of tag, tag-detailed, rank, timestamp, xml, merge, raw, dir=DIR and file=FILE, the last two with :nocopy",
        streams::output,
    ),
    flag(
        &["--output-directory"],
        &["DIR[:nocopy]"],
        "Copy output to DIR/1/rank.RANK/stdout and stderr",
        streams::folder,
    ),
    flag(&["--timestamp-output"], &[], "Start each line with [DATE]<STREAM>:", |options, _| {
        apply(options, "--output", "timestamp")
    }),
    flag(&["-prepend-timestamp"], &[], "Start each line with the date and time", |options, _| {
        set(&mut options.streams.stamp, "%d : ")
    }),
    flag(&["--xml"], &[], "Print the output as XML", |options, _| apply(options, "--output", "xml")),
    flag(&["--merge-stderr-to-stdout"], &[], "Send the ranks' errors to standard output", |options, _| {
        apply(options, "--output", "merge")
    }),
    flag(&["--display"], &["map|allocation|bindings"], "Print the ranks' hosts, the slots or the ranks' CPUs", display),
    flag(&["--display-map", "--display-devel-map", "-print-rank-map"], &[], "Print the ranks' hosts", |options, _| {
        set(&mut options.shown.map, true)
    }),
    flag(&["--display-allocation", "--display-devel-allocation"], &[], "Print each host's slots", |options, _| {
        set(&mut options.shown.slots, true)
    }),
    flag(&["--display-comm", "-prot"], &[], "Let ranks print the network that they use", |options, _| {
        options.set("SKEIN_NETWORK_REPORT", "on");
        Ok(())
    }),
    flag(&["-print-all-exitcodes"], &[], "Print how each rank ends", |options, _| set(&mut options.shown.exits, true)),
    flag(
        &["--report-pid"],
        &["FILE|-|+"],
        "Write the pid of mpiexec to a file, its output or its error",
        |options, values| set(&mut options.shown.pid, Some(values[0].clone())),
    ),
    flag(&["-silent-abort"], &[], "Do not name a rank that calls MPI_Abort", |options, _| {
        set(&mut options.is_abort_silent, true)
    }),
    flag(&["-q", "--quiet"], &[], "Print no notes on flags and variables", |options, _| {
        set(&mut options.is_quiet, true)
    }),
];

pub const IGNORED: &[Flag] = &[
    // The standard suggests these.
    ignored(&["-arch", "-soft", "-file"], &["VALUE"]),
    // Hydra's and Intel MPI's.
    ignored(&["-rmk", "-topolib", "-demux", "-nameserver", "-branch-count", "-gdb-args"], &["VALUE"]),
    ignored(&["-v", "--verbose", "-pmi-port", "-noconf", "-aps", "-mps"], &[]),
    ignored(&["-disable-hostname-propagation", "-enable-hostname-propagation"], &[]),
    // Open MPI's.
    ignored(&["--prefix", "--pmix-prefix", "--app-pmix-prefix", "--launch-agent", "--tmpdir"], &["VALUE"]),
    ignored(&["--personality", "--dvm", "--ompi-server", "--report-uri", "--keepalive", "--pset"], &["VALUE"]),
    ignored(&["--preload-files", "--forward-signals", "--stream-buffering", "--max-restarts"], &["VALUE"]),
    ignored(&["--display-topo"], &["HOSTS"]),
    ignored(&["--output-proctable", "--fwd-environment"], super::OPTIONAL_FILE),
    ignored(&["--noprefix", "--no-app-prefix", "--preload-binary", "--set-cwd-to-session-dir", "--set-sid"], &[]),
    ignored(&["--debug-daemons", "--debug-daemons-file", "--leave-session-attached", "--show-progress"], &[]),
    ignored(&["--stop-on-exec", "--stop-in-init", "--stop-in-app", "--get-stack-traces"], &[]),
    ignored(&["--system-server", "--no-ready-msg", "--hetero-nodes", "--no-aggregate-help"], &[]),
    ignored(&["--report-child-jobs-separately", "--display-comm-finalize", "-p", "--parseable", "--parsable"], &[]),
    ignored(&["--enable-recovery", "--disable-recovery", "--continuous"], &[]),
];

fn extend_variable(options: &mut Options, values: &[OsString], is_at_start: bool) -> Result<(), String> {
    let text = values[0].to_string_lossy();
    let (name, between) = text.strip_suffix(']').and_then(|text| text.split_once('[')).unwrap_or((&text, ":"));
    let mut parts = Vec::from_iter(options.variable(name));
    parts.insert(if is_at_start { 0 } else { parts.len() }, values[1].clone());
    options.environment.push(assignment(&[name.into(), parts.join(OsStr::new(between))])?);
    Ok(())
}

fn display(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    for word in lower(&values[0]).split([',', ':']).map(str::trim).filter(|word| !word.is_empty()) {
        match word {
            _ if "allocation".starts_with(word) => options.shown.slots = true,
            _ if "bindings".starts_with(word) => options.report_bindings = true,
            _ if "map-devel".starts_with(word) => options.shown.map = true,
            _ => options.note(format!("--display {word} has no effect")),
        }
    }
    Ok(())
}

fn runtime_options(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    for item in values[0].to_string_lossy().split(',').filter(|item| !item.trim().is_empty()) {
        let [name, argument] = split_assignment(item.as_ref()).unwrap_or([item.into(), OsString::new()]);
        match &*lower(&name) {
            "donotlaunch" => apply(options, "--do-not-launch", "")?,
            name @ ("timeout" | "spawn-timeout") => apply(options, name, seconds(&argument.to_string_lossy()))?,
            "exec-agent" => apply(options, "-gtool", format!("{}:all", argument.display()))?,
            other => options.note(format!("--runtime-options {other} has no effect")),
        }
    }
    Ok(())
}

/// Turns `[[DAYS:]HOURS:]MINUTES:SECONDS` into seconds, and leaves any other text as it is.
fn seconds(text: &str) -> String {
    let mut units = [1, 60, 3600, 86400].into_iter();
    let parts = text.rsplit(':').map(|part| Some(u64::from(part.trim().parse::<u32>().ok()?) * units.next()?));
    parts.sum::<Option<u64>>().map_or(text.into(), |sum| sum.to_string())
}
