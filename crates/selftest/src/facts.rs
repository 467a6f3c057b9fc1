//! The head of the page: what the nodes are made of. Nodes that are alike share a line, so an odd one stands out.

use std::ffi::CStr;
use std::{env, fs};

use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use skein_engine::runtime::{self, Job, topology};
use skein_engine::transport::fabric;
use skein_settings::Reading;
use skein_settings::kind::Shown;
use skein_topology::{Cpus, Level, Topology, allowed_cpus, show_cpus};

use crate::page::{Page, counted, some_of};
use crate::site::{self, Site};
use crate::watch;

/// How many different values of one fact are shown.
const MOST_VALUES: usize = 3;

const LEVELS: [Level; 5] = [Level::Package, Level::Numa, Level::L3, Level::Core, Level::Thread];

/// The variables of other libraries that change what happens.
const FOREIGN_PREFIXES: [&str; 2] = ["FI_", "HWLOC_"];

pub fn describe(page: &Page, site: &Site, given: &Reading) {
    watch::begin("describing the hosts");
    page.line(format_args!("Skein MPI {} self-test", env!("CARGO_PKG_VERSION")));
    let network = fabric::network().map(|network| network.describe());
    let machine = topology::get();
    let cpus = machine.map_or_else(allowed_cpus, topology::binding);
    let (cpus, cards): (Vec<_>, Vec<_>) = site.node.gather(&(cpus, network.clone().map(|it| it.0))).into_iter().unzip();
    if !site.is_leader() {
        return;
    }
    let crowding = if runtime::is_crowded() { ", which outnumber the CPUs" } else { "" };
    let cards = grouped(cards.into_iter().flatten().map(|card| (card, ())));
    let facts = [
        ("Ranks on a node", Some(format!("{}{crowding}", site.node.size))),
        ("Processor", field("/proc/cpuinfo", "model name")),
        ("Topology", Some(machine.map_or_else(outline_without_hwloc, outline))),
        ("CPUs of each rank", Some(runs(&Vec::from_iter(cpus.iter().map(show_cpus))))),
        ("Ranks by NUMA node", machine.and_then(|machine| spread(machine, &cpus))),
        ("Network cards", listed(network_cards())),
        (
            "Network in use",
            listed(cards.iter().map(|(card, ranks)| format!("{card} for {}", counted(ranks.len(), "rank")))),
        ),
        ("Versions", listed(versions().into_iter().chain(network.map(|it| it.1)))),
        ("Limits", listed(limits())),
        ("Settings", listed(settings(given))),
    ];
    let nodes = site.across.gather(&(site::own_node(), facts.clone().map(|(_, value)| value)));
    let names = Vec::from_iter(nodes.iter().map(|(name, _)| name));
    let (ranks, count) = (counted(site.world.size, "rank"), counted(nodes.len(), "node"));
    page.row("Job", format_args!("{ranks} on {count} ({}), started by {}", some_of(&names), launcher()));
    for (index, (label, _)) in facts.iter().enumerate() {
        let values = grouped(nodes.iter().map(|(name, facts)| (facts[index].as_deref().unwrap_or("none"), name)));
        for (value, names) in values.iter().take(MOST_VALUES) {
            let place = if values.len() > 1 { format!("on {}: ", some_of(names)) } else { "".into() };
            page.row(label, format_args!("{place}{value}"));
        }
        if values.len() > MOST_VALUES {
            let others = Vec::from_iter(values[MOST_VALUES..].iter().flat_map(|(_, names)| names));
            page.row(label, format_args!("on {}: yet others", some_of(&others)));
        }
    }
}

/// Each value with those that have it, the most common first.
fn grouped<V: Ord, T>(pairs: impl Iterator<Item = (V, T)>) -> Vec<(V, Vec<T>)> {
    let mut groups = std::collections::BTreeMap::<V, Vec<T>>::new();
    pairs.for_each(|(value, owner)| groups.entry(value).or_default().push(owner));
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, owners)| std::cmp::Reverse(owners.len()));
    groups
}

fn listed(items: impl IntoIterator<Item = String>) -> Option<String> {
    Some(Vec::from_iter(items).join(", ")).filter(|list| !list.is_empty())
}

/// The values in order, with repeated ones counted.
fn runs(values: &[String]) -> String {
    let show =
        |run: &[String]| if run.len() > 1 { format!("{} ({} ranks)", run[0], run.len()) } else { run[0].clone() };
    Vec::from_iter(values.chunk_by(PartialEq::eq).map(show)).join("; ")
}

fn read(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

/// The value of the first line `name: value`.
fn field(path: &str, name: &str) -> Option<String> {
    read(path)?.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().strip_prefix(':')?.trim().into()))
}

fn entries(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
    names.sort();
    names
}

fn launcher() -> &'static str {
    let (client, has) = (Job::get().and_then(Job::client), |name| env::var_os(name).is_some());
    match (client.is_some_and(|client| client.launcher().is_some()), has("SLURM_STEP_ID"), has("PMIX_NAMESPACE")) {
        (true, ..) => "Skein's mpiexec",
        (_, true, true) => "PMIx in a Slurm step",
        (_, true, false) => "PMI in a Slurm step",
        (_, false, true) => "PMIx",
        (_, false, false) => "PMI",
    }
}

/// How many objects of each kind the host has.
fn outline(machine: &Topology) -> String {
    let all = Cpus::from_iter(machine.cpus());
    let levels = LEVELS.into_iter().filter(|&level| machine.has(level));
    let counts = levels.map(|level| format!("{} {}", machine.objects(level, &all).len(), level.name()));
    format!("{}{}", listed(counts).unwrap_or_default(), if machine.is_pretend { " (pretend)" } else { "" })
}

fn outline_without_hwloc() -> String {
    let online = |kind| read(&format!("/sys/devices/system/{kind}/online")).unwrap_or("unknown".into());
    format!("CPUs {}, NUMA nodes {}; hwloc cannot be used", online("cpu"), online("node"))
}

/// How many ranks are bound within each NUMA node.
fn spread(machine: &Topology, bindings: &[Cpus]) -> Option<String> {
    let describe = |(id, ranks): (Option<u32>, Vec<()>)| match id {
        Some(id) => format!("{} in node {id}", ranks.len()),
        None => format!("{} in several", ranks.len()),
    };
    listed(grouped(bindings.iter().map(|cpus| (machine.id(Level::Numa, cpus), ()))).into_iter().map(describe))
}

/// RDMA devices, and the interfaces that have a device behind them.
fn network_cards() -> Vec<String> {
    let describe = |class: &'static str, files: &'static [(&str, &str)]| {
        entries(&format!("/sys/class/{class}")).into_iter().filter_map(move |name| {
            let path = |file: &str| format!("/sys/class/{class}/{name}/{file}");
            // A negative number means that it is not known.
            let known = |&(file, form): &(&str, &str)| {
                Some(
                    form.replace('%', &read(&path(file)).filter(|value| !value.is_empty() && !value.starts_with('-'))?),
                )
            };
            let details = listed(files.iter().chain(&[("device/numa_node", "NUMA node %")]).filter_map(known));
            let details = details.map(|details| format!(" ({details})")).unwrap_or_default();
            (class != "net" || fs::exists(path("device")).unwrap_or(false)).then(|| format!("{name}{details}"))
        })
    };
    let rdma = describe("infiniband", &[("ports/1/state", "state %"), ("ports/1/rate", "%"), ("fw_ver", "firmware %")]);
    rdma.chain(describe("cxi", &[])).chain(describe("net", &[("operstate", "%"), ("speed", "% Mb/s")])).collect()
}

fn versions() -> Vec<String> {
    // SAFETY: it gives a static string.
    let glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let release = read("/etc/os-release").unwrap_or_default();
    let system = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).map(|name| name.replace('"', ""));
    let kernel = format!("Linux {} on {}", read("/proc/sys/kernel/osrelease").unwrap_or_default(), env::consts::ARCH);
    let ours =
        format!("Skein {}{}", env!("CARGO_PKG_VERSION"), if cfg!(debug_assertions) { " (debug build)" } else { "" });
    [ours].into_iter().chain(system).chain([kernel, format!("glibc {glibc}")]).collect()
}

fn limits() -> impl Iterator<Item = String> {
    let limit = |(name, resource)| match getrlimit(resource).ok()?.0 {
        RLIM_INFINITY => Some(format!("{name} unlimited")),
        bytes => Some(format!("{name} {}", Shown::Bytes(bytes as usize))),
    };
    let limits = [("locked memory", Resource::RLIMIT_MEMLOCK), ("address space", Resource::RLIMIT_AS)];
    let yama = read("/proc/sys/kernel/yama/ptrace_scope").map(|scope| format!("ptrace_scope {scope}"));
    limits.into_iter().filter_map(limit).chain(yama)
}

fn settings(given: &Reading) -> Vec<String> {
    let ours = given.entries.iter().filter(|entry| entry.is_set).map(|entry| format!("{}={}", entry.name, entry.value));
    let all = env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let mut foreign = Vec::from_iter(all.filter(|it| FOREIGN_PREFIXES.iter().any(|prefix| it.starts_with(prefix))));
    foreign.sort();
    ours.chain(foreign).collect()
}
