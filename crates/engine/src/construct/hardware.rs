//! Splitting by hardware, and what hardware a process is bound to (MPI 4.1 §7.4.2 and §9.1.2).
//!
//! A process is *in* an instance of a resource, such as one core, if every CPU that it may run on is. The facts come
//! from sysfs, afresh at each call, since a process may change its binding.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use super::comm::{child, set_info};
use super::pset::ProcessSet;
use super::team;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::coll::plain::Maybe;
use crate::object::Comm;
use crate::runtime::digest;
use crate::transport::{Peer, peer};

/// The hint that names a resource.
pub const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// Programs know the resources by hwloc's names.
const SCHEME: &str = "hwloc://";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Machine,
    Package,
    NumaNode,
    /// The data cache of this level.
    Cache(u8),
    Core,
    Thread,
}

/// From the largest to the smallest, each with its name and the other names that it goes by.
const RESOURCES: [(Resource, &[&str]); 8] = [
    (Resource::Machine, &["Machine", "mpi_shared_memory", "node"]),
    (Resource::Package, &["Package", "socket"]),
    (Resource::NumaNode, &["NUMANode", "numa"]),
    (Resource::Cache(3), &["L3Cache"]),
    (Resource::Cache(2), &["L2Cache"]),
    (Resource::Cache(1), &["L1Cache"]),
    (Resource::Core, &["Core"]),
    (Resource::Thread, &["PU", "hwthread"]),
];

impl Resource {
    fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let is_it = |known: &&str| known.eq_ignore_ascii_case(name.strip_prefix(SCHEME).unwrap_or(&name));
        RESOURCES.iter().find(|(_, names)| names.iter().any(is_it)).map(|&(resource, _)| resource)
    }

    /// A text that is the same for two CPUs just if they are in the same instance.
    fn instance_of(self, cpu: usize) -> Option<String> {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let read = |file: &str| fs::read_to_string(format!("{folder}/{file}")).ok();
        match self {
            Self::Machine => Some(String::new()),
            Self::Package => read("topology/core_siblings_list"),
            Self::NumaNode => {
                let mut names =
                    fs::read_dir(&folder).ok()?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
                names.find(|name| name.starts_with("node"))
            }
            Self::Cache(wanted) => {
                let fact = |index: usize, name| read(&format!("cache/index{index}/{name}"));
                let mut caches = (0..).map_while(|index| Some((index, fact(index, "level")?, fact(index, "type")?)));
                let (index, ..) = caches
                    .find(|(_, level, kind)| level.trim().parse() == Ok(wanted) && kind.trim() != "Instruction")?;
                fact(index, "shared_cpu_list")
            }
            Self::Core => read("topology/thread_siblings_list"),
            Self::Thread => Some(cpu.to_string()),
        }
    }

    /// A color for the instance that this process is in, if there is just one. `node` names its node.
    fn color(self, node: u64) -> Option<u64> {
        let mut instances = allowed_cpus().map(|cpu| self.instance_of(cpu));
        let first = instances.next()??;
        instances.all(|other| other.as_ref() == Some(&first)).then(|| digest(&[&node.to_le_bytes(), first.as_bytes()]))
    }
}

fn allowed_cpus() -> impl Iterator<Item = usize> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).ok();
    // With more CPUs than the mask holds there is no answer, so the process counts as unbound.
    (0..CpuSet::count()).filter(move |&cpu| allowed.is_none_or(|allowed| allowed.is_set(cpu) == Ok(true)))
}

/// `MPI_Get_hw_resource_info`: for each resource that the machine has, whether this process is in one instance.
pub fn resource_info() -> Info {
    let exists = |resource: Resource| allowed_cpus().next().and_then(|cpu| resource.instance_of(cpu)).is_some();
    let present = RESOURCES.iter().filter(|&&(resource, _)| exists(resource));
    present
        .map(|(resource, names)| (format!("{SCHEME}{}", names[0]), resource.color(0).is_some().to_string()))
        .collect()
}

/// How `MPI_Comm_split_type` divides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitType {
    Shared,
    HardwareGuided,
    HardwareUnguided,
    ResourceGuided,
    /// MPICH's own: by the directory that a path leads to.
    Neighborhood,
}

/// A new communicator, and the resource that an unguided split chose for it.
pub struct Split {
    pub comm: Option<Ref<Comm>>,
    pub resource: Option<String>,
}

/// `MPI_Comm_split_type`. No type is `MPI_UNDEFINED`.
pub fn split(comm: &Comm, split_type: Option<SplitType>, key: i32, hints: &Info) -> Result<Split> {
    let _pursuit = Purpose::SplitType.pursue();
    let members = comm.team.group().peers().chain(comm.team.remote_group().peers());
    let node = peer::node_names(members)(Peer::me());
    // A process that gives no type cannot know whether the others need this exchange.
    let places = (split_type == Some(SplitType::HardwareUnguided)).then(|| RESOURCES.map(|entry| entry.0.color(node)));
    let everybody = team::gather(&comm.team, Maybe::new(places.map(|places| places.map(Maybe::new))))?;
    let others = || everybody.iter().flatten().filter_map(|places| places.get());
    let dividing = places.and_then(|mine| {
        let divides = |&level: &usize| others().any(|other| other[level].get() != mine[level]);
        (0..RESOURCES.len()).find(divides)
    });
    let guided = || Resource::named(hints.get(RESOURCE_KEY)?)?.color(node);
    let color = split_type.and_then(|split_type| match split_type {
        SplitType::Shared => Resource::Machine.color(node),
        SplitType::HardwareGuided => guided(),
        SplitType::HardwareUnguided => places?[dividing?],
        SplitType::ResourceGuided => match hints.get("mpi_pset_name") {
            Some(name) => Some(ProcessSet::named(name).ok()?.color()),
            None => guided(),
        },
        SplitType::Neighborhood => {
            let directory = fs::metadata(hints.get("nbhd_common_dirname")?).ok()?;
            Some(digest(&[&node.to_le_bytes(), &directory.dev().to_le_bytes(), &directory.ino().to_le_bytes()]))
        }
    });
    let made = team::split(&comm.team, color, key)?.map(|team| child(comm, team));
    let resource = made.as_ref().and(dividing).map(|level| format!("{SCHEME}{}", RESOURCES[level].1[0]));
    if let Some(made) = &made {
        set_info(made, hints);
        made.info.lock().extend(resource.iter().map(|resource| (RESOURCE_KEY, resource)));
    }
    Ok(Split { comm: made, resource })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resources_are_known_with_and_without_the_scheme_in_any_case() {
        for name in ["hwloc://NUMANode", "HWLOC://numanode", "numanode", "numa"] {
            assert_eq!(Resource::named(name), Some(Resource::NumaNode));
        }
        assert_eq!(Resource::named("gpu"), None);
    }
}
