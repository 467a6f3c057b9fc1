//! A host's hardware threads, and the objects that contain each.

use std::collections::HashMap;
use std::fs;

use serde::{Deserialize, Serialize};

use crate::cpus::Cpus;
use crate::nic::Nic;

/// A kind of object, from the largest to the smallest on most machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Machine,
    Package,
    Numa,
    L3,
    L2,
    L1,
    Core,
    Thread,
}

impl Level {
    pub const ALL: [Self; 8] =
        [Self::Machine, Self::Package, Self::Numa, Self::L3, Self::L2, Self::L1, Self::Core, Self::Thread];

    /// hwloc's name.
    pub fn name(self) -> &'static str {
        ["Machine", "Package", "NUMANode", "L3Cache", "L2Cache", "L1Cache", "Core", "PU"][self as usize]
    }
}

/// In place of an id: no object of that level is known to contain the thread.
pub(crate) const NONE: u32 = u32::MAX;

/// For each level, the id of the object that contains a hardware thread. The thread's own id is its CPU's number.
pub(crate) type Thread = [u32; Level::ALL.len()];

/// A thread that is in nothing but the machine.
pub(crate) fn bare_thread(cpu: usize) -> Thread {
    let mut thread = Level::ALL.map(|_| NONE);
    (thread[Level::Machine as usize], thread[Level::Thread as usize]) = (0, cpu as u32);
    thread
}

fn cpu(thread: &Thread) -> usize {
    thread[Level::Thread as usize] as usize
}

/// Ids are unique within a level, and the same in every process of the host whatever its binding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topology {
    /// Neighbours are together.
    pub(crate) threads: Vec<Thread>,
    /// `None` if they were not looked for.
    pub(crate) nics: Option<Vec<Nic>>,
    /// It describes some other machine, so nothing can really be bound to its CPUs.
    pub is_pretend: bool,
}

impl Topology {
    /// What is known without hwloc: which of these CPUs are threads of one core. A core's id is its first CPU.
    pub fn of_cores(cpus: &Cpus) -> Self {
        let first_sibling = |cpu| {
            let list = fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
            list.ok()?.split([',', '-', '\n']).next()?.parse().ok()
        };
        let thread = |&cpu: &usize| {
            let mut thread = bare_thread(cpu);
            thread[Level::Core as usize] = first_sibling(cpu).unwrap_or(cpu as u32);
            thread
        };
        let mut threads = Vec::from_iter(cpus.iter().map(thread));
        threads.sort();
        Self { threads, nics: None, is_pretend: false }
    }

    /// All its CPUs, neighbours together.
    pub fn cpus(&self) -> impl Iterator<Item = usize> {
        self.threads.iter().map(cpu)
    }

    pub fn has(&self, level: Level) -> bool {
        self.threads.iter().any(|thread| thread[level as usize] != NONE)
    }

    pub fn knows_nics(&self) -> bool {
        self.nics.is_some()
    }

    /// The id of the one object of this level that contains all `cpus`, if there is one.
    pub fn id(&self, level: Level, cpus: &Cpus) -> Option<u32> {
        let mut ids = self.among(cpus).map(|thread| thread[level as usize]);
        ids.next().filter(|&first| first != NONE && ids.all(|id| id == first))
    }

    /// `cpus`, divided by the objects of a level in their order. Where there is no such object, the next larger serves;
    /// but a thread that is in no core counts as one.
    pub fn objects(&self, level: Level, cpus: &Cpus) -> Vec<Cpus> {
        let (mut objects, mut positions) = (Vec::<Cpus>::new(), HashMap::new());
        for thread in self.among(cpus) {
            let known = match level {
                Level::Core if thread[level as usize] == NONE => Level::Thread as usize,
                _ => thread[..=level as usize].iter().rposition(|&id| id != NONE).unwrap_or(0),
            };
            let position = *positions.entry((known, thread[known])).or_insert(objects.len());
            objects.resize_with(objects.len().max(position + 1), Cpus::new);
            objects[position].insert(cpu(thread));
        }
        objects
    }

    /// Even shares of `cpus`, in whole cores if there are enough. If there are too few CPUs, each rank gets all.
    pub fn divide(&self, cpus: &Cpus, ranks: usize) -> Vec<Cpus> {
        let mut levels = [Level::Core, Level::Thread].into_iter().map(|level| self.objects(level, cpus));
        let Some(units) = levels.find(|units| units.len() >= ranks) else { return vec![cpus.clone(); ranks] };
        let start = |rank: usize| rank * units.len() / ranks;
        (0..ranks).map(|rank| units[start(rank)..start(rank + 1)].iter().flatten().copied().collect()).collect()
    }

    /// For each binding, its place if they are sorted so that neighbours are together.
    pub fn turns(&self, bindings: &[Cpus]) -> Vec<usize> {
        let mut sorted = Vec::from_iter(0..bindings.len());
        let positions = HashMap::<_, _>::from_iter(self.cpus().zip(0..));
        sorted.sort_by_key(|&index| bindings[index].first().and_then(|first| positions.get(first)));
        let mut turns = vec![0; bindings.len()];
        sorted.into_iter().enumerate().for_each(|(turn, index)| turns[index] = turn);
        turns
    }

    fn among(&self, cpus: &Cpus) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|thread| cpus.contains(&cpu(thread)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{allowed_cpus, synthetic};

    #[test]
    fn cpus_are_in_an_object_only_if_all_are() {
        let machine = synthetic("pack:2 numa:4 l3:2 core:8 pu:1");
        let ids =
            |cpus: Cpus| [Level::Package, Level::Numa, Level::L3, Level::L2].map(|level| machine.id(level, &cpus));
        assert_eq!(ids([127].into()), [Some(1), Some(7), Some(15), None]);
        assert_eq!(ids([7, 8].into()), [Some(0), Some(0), None, None]);
        assert_eq!(ids([63, 64].into()), [None; 4]);
    }

    #[test]
    fn a_missing_level_is_replaced() {
        let (machine, cpus) = (synthetic("pack:2 numa:1 pu:2"), Cpus::from([0, 1, 3]));
        assert_eq!(machine.objects(Level::L3, &cpus), [[0, 1].into(), [3].into()]);
        assert_eq!(machine.objects(Level::Core, &cpus).len(), 3);
    }

    #[test]
    fn cores_are_the_same_with_and_without_hwloc() {
        let cpus = allowed_cpus();
        let cores = |topology: Topology| std::collections::BTreeSet::from_iter(topology.objects(Level::Core, &cpus));
        let real = crate::Source::new(|_| None).read("libhwloc.so.15".as_ref(), true).unwrap();
        assert!(!real.is_pretend && real.knows_nics() && real.has(Level::Package));
        assert_eq!(cores(real), cores(Topology::of_cores(&cpus)));
    }
}
