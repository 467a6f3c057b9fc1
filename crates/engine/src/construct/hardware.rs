//! Splitting by hardware, and what hardware a process is bound to (MPI 4.1 §7.4.2 and §9.1.2).
//!
//! A process is *in* an instance of a resource, such as one core, if every CPU that it may run on is. Its binding is
//! looked up afresh at each call, since a process may change it.

use std::borrow::Cow;
use std::fs;
use std::os::unix::fs::MetadataExt;

use skein_topology::{Cpus, Level, Topology, allowed_cpus};

use super::comm::{child, set_info};
use super::pset::ProcessSet;
use super::team;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::coll::plain::Maybe;
use crate::object::Comm;
use crate::runtime::{digest, topology};
use crate::transport::{Peer, peer};

/// The hint that names a resource.
pub const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// Programs know the resources by hwloc's names.
const SCHEME: &str = "hwloc://";

/// The other names that resources go by.
const ALIASES: [(&str, Level); 5] = [
    ("mpi_shared_memory", Level::Machine),
    ("node", Level::Machine),
    ("socket", Level::Package),
    ("numa", Level::Numa),
    ("hwthread", Level::Thread),
];

fn resource_named(name: &str) -> Option<Level> {
    let name = name.to_ascii_lowercase();
    let mut names = Level::ALL.map(|level| (level.name(), level)).into_iter().chain(ALIASES);
    names.find(|(known, _)| known.eq_ignore_ascii_case(name.strip_prefix(SCHEME).unwrap_or(&name))).map(|it| it.1)
}

fn name_of(resource: Level) -> String {
    format!("{SCHEME}{}", resource.name())
}

/// Where this process runs.
struct Position {
    topology: Cow<'static, Topology>,
    binding: Cpus,
}

impl Position {
    fn now() -> Self {
        let topology = topology::get().map_or_else(|| Cow::Owned(Topology::of_cores(&allowed_cpus())), Cow::Borrowed);
        Self { binding: topology::binding(&topology), topology }
    }

    /// A color for the instance that this process is in, if there is just one. `node` names its node.
    fn color(&self, resource: Level, node: u64) -> Option<u64> {
        if resource == Level::Machine {
            return Some(node);
        }
        self.topology.id(resource, &self.binding).map(|id| digest(&[&node.to_le_bytes(), &id.to_le_bytes()]))
    }
}

/// `MPI_Get_hw_resource_info`: for each resource that the machine has, whether this process is in one instance.
pub fn resource_info() -> Info {
    let position = Position::now();
    let present = Level::ALL.into_iter().filter(|&resource| position.topology.has(resource));
    present.map(|resource| (name_of(resource), position.color(resource, 0).is_some().to_string())).collect()
}

/// For each socket, each of its cores and each of their hardware threads, whether this process may run there.
pub fn binding_by_socket() -> Vec<Vec<Vec<bool>>> {
    let Position { topology, binding } = Position::now();
    let threads = |core: &Cpus| core.iter().map(|cpu| binding.contains(cpu)).collect();
    let cores = |socket: &Cpus| topology.objects(Level::Core, socket).iter().map(threads).collect();
    topology.objects(Level::Package, &topology.cpus().collect()).iter().map(cores).collect()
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
    let places = (split_type == Some(SplitType::HardwareUnguided)).then(Position::now);
    let places = places.map(|position| Level::ALL.map(|resource| position.color(resource, node)));
    let everybody = team::gather(&comm.team, Maybe::new(places.map(|places| places.map(Maybe::new))))?;
    let others = || everybody.iter().flatten().filter_map(|places| places.get());
    let dividing = places.and_then(|mine| {
        let divides = |&level: &usize| others().any(|other| other[level].get() != mine[level]);
        (0..Level::ALL.len()).find(divides)
    });
    let guided = || match resource_named(hints.get(RESOURCE_KEY)?)? {
        // This needs no topology.
        Level::Machine => Some(node),
        resource => Position::now().color(resource, node),
    };
    let color = split_type.and_then(|split_type| match split_type {
        SplitType::Shared => Some(node),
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
    let resource = made.as_ref().and(dividing).map(|level| name_of(Level::ALL[level]));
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
            assert_eq!(resource_named(name), Some(Level::Numa));
        }
        assert_eq!(resource_named("gpu"), None);
    }
}
