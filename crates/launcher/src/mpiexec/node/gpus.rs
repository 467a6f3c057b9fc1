//! Gives each rank its nearest GPUs, as `-gpus-per-proc` asks.
//!
//! `nvidia-smi` lists the GPUs, since it knows which of them a container or a Slurm job may use. It runs apart, so no
//! driver comes into the launcher. The kernel tells which CPUs are near each.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use skein_topology::{Cpus, parse_cpus};

use crate::policy::GpuShare;

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";

/// Makes CUDA number the GPUs as `nvidia-smi` does.
const ORDER: (&str, &str) = ("CUDA_DEVICE_ORDER", "PCI_BUS_ID");

#[derive(Clone)]
struct Gpu {
    /// As [`VISIBLE`] lists it.
    name: String,
    uuid: String,
    /// Empty if they are not known.
    near: Cpus,
}

/// The GPUs of a host's ranks.
#[derive(Default)]
pub struct Gpus {
    /// By seat.
    lists: Vec<String>,
    /// Whether the numbers are ours. Otherwise they are the job's, and keep the meaning that it gives them.
    sets_order: bool,
}

impl Gpus {
    /// `bindings` has each rank's CPUs, which are empty if it is not bound. `variable` gives those of the ranks.
    pub fn deal<'a>(
        share: GpuShare,
        bindings: &[Cpus],
        variable: impl Fn(&str) -> Option<&'a OsStr>,
    ) -> Result<Self, String> {
        let root = PathBuf::from(variable("HWLOC_FSROOT").unwrap_or("/".as_ref()));
        let (listed, visible) = (list(&root), variable(VISIBLE).map(OsStr::to_string_lossy));
        let gpus = match &visible {
            Some(names) => among(names, &listed.unwrap_or_default()),
            None => listed?,
        };
        let each = match share {
            GpuShare::Even => (gpus.len() / bindings.len()).max(1),
            GpuShare::Each(each) => each,
        };
        if gpus.len() < each {
            let source = visible.map_or("nvidia-smi".into(), |names| format!("{VISIBLE}={names:?}"));
            return Err(format!("-gpus-per-proc asks for {each}, but {source} lists {}", gpus.len()));
        }
        let socket = |cpus: &Cpus| {
            let file = format!("sys/devices/system/cpu/cpu{}/topology/physical_package_id", cpus.first()?);
            fs::read_to_string(root.join(file)).ok()
        };
        let sockets = Vec::from_iter(gpus.iter().map(|gpu| socket(&gpu.near)));
        let distances = Vec::from_iter(bindings.iter().map(|cpus| {
            let own = socket(cpus);
            let distance = |(gpu, socket): (&Gpu, _)| (Reverse(gpu.near.intersection(cpus).count()), socket != &own);
            Vec::from_iter(gpus.iter().zip(&sockets).map(distance))
        }));
        let names = |chosen: Vec<usize>| Vec::from_iter(chosen.into_iter().map(|gpu| &*gpus[gpu].name)).join(",");
        Ok(Self { lists: assign(&distances, each).into_iter().map(names).collect(), sets_order: visible.is_none() })
    }

    pub fn of(&self, seat: usize) -> Option<&str> {
        self.lists.get(seat).map(String::as_str)
    }

    /// `seat` is `None` for a rank of another job.
    pub fn variables(&self, seat: Option<usize>) -> impl Iterator<Item = (&str, &str)> {
        let list = seat.and_then(|seat| self.of(seat));
        list.map(|list| (VISIBLE, list)).into_iter().chain(list.filter(|_| self.sets_order).map(|_| ORDER))
    }
}

fn list(root: &Path) -> Result<Vec<Gpu>, String> {
    let mut command = Command::new("nvidia-smi");
    command.args(["--query-gpu=index,uuid,pci.bus_id", "--format=csv,noheader"]).stdin(Stdio::null());
    let failed =
        |why: &str| format!("-gpus-per-proc needs nvidia-smi or {VISIBLE}, but nvidia-smi fails: {}", why.trim());
    let output = command.output().map_err(|why| failed(&why.to_string()))?;
    let text = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        return Err(failed(&(text + String::from_utf8_lossy(&output.stderr))));
    }
    let gpu = |line: &str| {
        let [name, uuid, address] = Vec::from_iter(line.split(',').map(str::trim))[..] else { return None };
        Some(Gpu { name: name.into(), uuid: uuid.into(), near: cpus_near(root, address).unwrap_or_default() })
    };
    Ok(text.lines().filter_map(gpu).collect())
}

/// `nvidia-smi` writes `00000000:3B:00.0` where the kernel has `0000:3b:00.0`.
fn cpus_near(root: &Path, address: &str) -> Option<Cpus> {
    let (domain, rest) = address.split_once(':')?;
    let device = format!("{:04x}:{}", u32::from_str_radix(domain, 16).ok()?, rest.to_ascii_lowercase());
    parse_cpus(fs::read_to_string(root.join("sys/bus/pci/devices").join(device).join("local_cpulist")).ok()?.trim())
}

/// The GPUs that the job has been given, by number or by the start of a UUID. As for CUDA, a negative number ends them.
fn among(names: &str, listed: &[Gpu]) -> Vec<Gpu> {
    let gpu = |name: &str| {
        let known = listed.iter().find(|gpu| gpu.name == name || gpu.uuid.starts_with(name));
        Gpu { name: name.into(), uuid: String::new(), near: known.map(|gpu| gpu.near.clone()).unwrap_or_default() }
    };
    names.split(',').map(str::trim).take_while(|name| !name.is_empty() && !name.starts_with('-')).map(gpu).collect()
}

/// Gives each rank so many GPUs, the nearest pairs first. No GPU gets another rank before all have as many.
fn assign<D: Ord + Copy>(distances: &[Vec<D>], each: usize) -> Vec<Vec<usize>> {
    let gpus = distances[0].len();
    let mut pairs = Vec::from_iter((0..distances.len()).flat_map(|rank| (0..gpus).map(move |gpu| (rank, gpu))));
    pairs.sort_by_key(|&(rank, gpu)| distances[rank][gpu]);
    let mut chosen = vec![Vec::new(); distances.len()];
    while !pairs.is_empty() {
        let mut is_free = vec![true; gpus];
        for &(rank, gpu) in &pairs {
            if chosen[rank].len() < each && std::mem::take(&mut is_free[gpu]) {
                chosen[rank].push(gpu);
            }
        }
        pairs.retain(|&(rank, gpu)| chosen[rank].len() < each && !chosen[rank].contains(&gpu));
    }
    chosen
}
