//! CPUs and memory that the user has named by number.

use std::ffi::{OsString, c_int, c_ulong};
use std::path::Path;

use serde::{Deserialize, Serialize};
use skein_settings::Binding;
use skein_topology::{Cpus, Level, Topology};

use crate::flags::{Count, apply, lower, numbers, value};
use crate::options::Options;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pinning {
    /// For a host's ranks in turn.
    pub pins: Vec<Pin>,
    /// What the job may use of each host.
    pub within: Option<Pin>,
    /// Whether hardware threads count where cores would.
    pub counts_threads: bool,
    pub memory: Option<Memory>,
}

/// Some CPUs of a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pin {
    /// By the kernel's numbers.
    Cpus(Vec<usize>),
    /// The first CPU for a host's first rank, and so on.
    InTurn,
    Cores(Vec<Cores>),
}

/// Cores, counted from 0 among those that the launcher may use: of the whole host, or of each of some sockets. `None`
/// is all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cores {
    sockets: Option<Vec<usize>>,
    cores: Option<Vec<usize>>,
}

/// See set_mempolicy(2).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    mode: c_int,
    nodes: Vec<usize>,
}

impl Pin {
    /// Reads Open MPI's `0-3,8`, `1:0-2`, `0:*` and `0:0,1;1:2`. A socket holds until the next, or until a semicolon.
    pub fn of_cores(text: &str) -> Result<Self, String> {
        let list = |text: &str| match text.trim().trim_start_matches(['s', 'S', 'c', 'C']) {
            "*" => Ok(None),
            list => numbers(list).map(Some),
        };
        let mut parts = Vec::new();
        for group in text.split(';') {
            let mut sockets = None;
            for mut item in group.split(',') {
                if let Some((socket, rest)) = item.split_once(':') {
                    (sockets, item) = (list(socket)?, rest);
                }
                parts.push(Cores { sockets: sockets.clone(), cores: list(item)? });
            }
        }
        Ok(Self::Cores(parts))
    }

    pub fn names_sockets(&self) -> bool {
        matches!(self, Self::Cores(parts) if parts.iter().any(|part| part.sockets.is_some()))
    }

    /// Its part of `cpus` for the host's rank number `seat`, or what the host lacks, such as `core 9`.
    pub fn resolve(&self, topology: &Topology, cpus: &Cpus, unit: Level, seat: usize) -> Result<Cpus, String> {
        let pick = |level: Level, among: &Cpus, numbers: &Option<Vec<usize>>| -> Result<Vec<Cpus>, String> {
            let Some(numbers) = numbers else { return Ok(vec![among.clone()]) };
            let objects = topology.objects(level, among);
            let name = match level {
                Level::Package => "socket",
                Level::Core => "core",
                _ => "hardware thread",
            };
            numbers.iter().map(|&number| objects.get(number).cloned().ok_or(format!("{name} {number}"))).collect()
        };
        match self {
            Self::Cpus(named) => named.iter().map(|cpu| cpus.get(cpu).copied().ok_or(format!("CPU {cpu}"))).collect(),
            Self::InTurn => Ok(cpus.iter().copied().skip(seat % cpus.len()).take(1).collect()),
            Self::Cores(parts) => {
                let mut chosen = Cpus::new();
                for part in parts {
                    for socket in pick(Level::Package, cpus, &part.sockets)? {
                        chosen.extend(pick(unit, &socket, &part.cores)?.into_iter().flatten());
                    }
                }
                Ok(chosen)
            }
        }
    }
}

impl Pinning {
    pub fn unit(&self) -> Level {
        if self.counts_threads { Level::Thread } else { Level::Core }
    }

    pub fn all(&self) -> impl Iterator<Item = &Pin> {
        self.pins.iter().chain(&self.within)
    }

    /// Gives each rank of a host one of the cores that the job may use, in the order in which they were named.
    pub fn order(&mut self) {
        if let Some(Pin::Cores(parts)) = self.within.take() {
            for Cores { sockets, cores } in parts {
                let each = cores.map_or(vec![None], |cores| cores.into_iter().map(|core| Some(vec![core])).collect());
                let pins = each.into_iter().map(|cores| Pin::Cores(vec![Cores { sockets: sockets.clone(), cores }]));
                self.pins.extend(pins);
            }
        }
    }
}

impl Memory {
    /// A node that this host lacks.
    pub fn missing_node(&self) -> Option<usize> {
        self.nodes.iter().copied().find(|node| !Path::new(&format!("/sys/devices/system/node/node{node}")).exists())
    }

    /// Gives a function that sets the policy, and that may be called between `fork` and `exec`.
    pub fn setter(&self) -> impl Fn() + use<> {
        const BITS: usize = c_ulong::BITS as usize;
        let (mode, mut mask) =
            (self.mode, vec![0 as c_ulong; self.nodes.iter().max().map_or(0, |last| last / BITS) + 1]);
        self.nodes.iter().for_each(|node| mask[node / BITS] |= 1 << (node % BITS));
        // Where the kernel refuses, the rank runs as if unbound.
        // SAFETY: the kernel reads one bit fewer than it is told, which is the whole mask.
        move || _ = unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), mask.len() * BITS + 1) }
    }
}

/// Binds a host's ranks in turn to these lists of CPUs.
pub fn to_lists<'a>(options: &mut Options, lists: impl Iterator<Item = &'a str>) -> Result<(), String> {
    options.pinning.pins =
        lists.map(|list| numbers(&list.replace('+', ",")).map(Pin::Cpus)).collect::<Result<_, _>>()?;
    options.binding = Some(Binding::Auto);
    Ok(())
}

/// `--cpu-set`
pub fn core_set(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    options.pinning.within = Some(Pin::of_cores(&values[0].to_string_lossy())?);
    Ok(())
}

/// `-cpu-bind`
pub fn cpu_bind(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    match lower(&values[0]).strip_prefix("list:") {
        Some(lists) => to_lists(options, lists.split(':')),
        None => apply(options, "-bind-to", format!("hwthread:{}", value::<Count>(&values[0])?)),
    }
}

/// `-binding`: Hydra's old name of `-bind-to`, and Intel MPI's `KEY=VALUE;...`.
pub fn binding(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    for item in lower(&values[0]).split(';').filter(|item| !item.trim().is_empty()) {
        match item.split_once('=').map(|(key, value)| (key.trim(), value)) {
            None => apply(options, "-bind-to", item)?,
            Some(("pin", switch)) if value::<bool>(switch)? => {}
            Some(("pin", _)) => return apply(options, "-bind-to", "none"),
            Some(("domain", what)) => domain(options, &[what.into()])?,
            Some(("map", list)) if numbers(list).is_ok() => processor_list(options, &[list.into()])?,
            Some(_) => options.note(format!("-binding {} has no effect", item.trim())),
        }
    }
    Ok(())
}

/// `-membind`
pub fn memory(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = lower(&values[0]);
    let (mode, nodes) = text.split_once(':').unwrap_or((&text, ""));
    options.pinning.memory = match mode {
        "none" | "firsttouch" => None,
        "bind" => Some(Memory { mode: libc::MPOL_BIND, nodes: numbers(nodes)? }),
        "interleave" => Some(Memory { mode: libc::MPOL_INTERLEAVE, nodes: numbers(nodes)? }),
        "nexttouch" => {
            options.note("-membind nexttouch has no effect, since Linux has no such policy".into());
            None
        }
        _ => return Err(format!("is {text:?}, but must be none, firsttouch, bind:NODES or interleave:NODES")),
    };
    Ok(())
}

/// `I_MPI_PIN_PROCESSOR_LIST`
pub fn processor_list(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    match &*lower(&values[0]) {
        "all" => apply(options, "-bind-to", "hwthread"),
        "allcores" => apply(options, "-bind-to", "core"),
        list => {
            to_lists(options, Vec::from_iter(numbers(list)?.iter().map(usize::to_string)).iter().map(String::as_str))
        }
    }
}

/// `I_MPI_PIN_DOMAIN`: an object, a number of CPUs, or masks in brackets.
pub fn domain(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = lower(&values[0]);
    if let Some(masks) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
        let pins = masks.split(',').map(|mask| cpus_of_mask(mask.trim()).map(Pin::Cpus));
        options.pinning.pins = pins.collect::<Option<_>>().ok_or(format!("is {text:?}, but has a bad mask"))?;
        return Ok(());
    }
    let threads = options.variable("OMP_NUM_THREADS").and_then(|threads| value::<Count>(threads).ok());
    let binding = match text.split(':').next().unwrap_or_default() {
        "node" => "none".into(),
        "sock" => "socket".into(),
        "cache1" => "l1cache".into(),
        "cache2" => "l2cache".into(),
        "cache" | "cache3" => "l3cache".into(),
        "omp" => threads.map_or("none".into(), |threads| format!("hwthread:{threads}")),
        size if size.starts_with(|first: char| first.is_ascii_digit()) => format!("hwthread:{size}"),
        other => other.into(),
    };
    apply(options, "-bind-to", binding)
}

fn cpus_of_mask(mask: &str) -> Option<Vec<usize>> {
    let digits =
        mask.trim_start_matches("0x").chars().rev().map(|digit| digit.to_digit(16)).collect::<Option<Vec<_>>>()?;
    Some(Vec::from_iter((0..4 * digits.len()).filter(|bit| digits[bit / 4] >> (bit % 4) & 1 == 1)))
        .filter(|it| !it.is_empty())
}
