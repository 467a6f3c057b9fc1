//! Chooses each rank's CPUs among those that the launcher inherited.
//!
//! Launchers on one machine tell each other which CPUs they use by locking a byte for each in `/dev/full`. That needs
//! no file of our own, works between users, and ends with the process.

use std::fs::{self, File};
use std::path::PathBuf;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use skein_settings::Binding;

/// A hardware thread. The order of the fields sorts neighbours together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Cpu {
    socket: usize,
    numa: usize,
    /// The lowest number among its core's threads.
    core: usize,
    number: usize,
}

impl Cpu {
    /// Where the kernel does not describe it, a CPU counts as a core of the first socket.
    fn describe(number: usize) -> Self {
        let folder = PathBuf::from(format!("/sys/devices/system/cpu/cpu{number}"));
        let first_number =
            |name| fs::read_to_string(folder.join(name)).ok()?.split([',', '-', '\n']).next()?.parse().ok();
        let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let numa = entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
        Self {
            socket: first_number("topology/physical_package_id").unwrap_or(0),
            numa: numa.unwrap_or(0),
            core: first_number("topology/thread_siblings_list").unwrap_or(number),
            number,
        }
    }
}

/// The CPUs of a rank, or of a core, a NUMA node or a socket.
pub type Cpus = Vec<usize>;

/// The CPUs of a job's ranks, claimed for as long as this lives.
#[derive(Default)]
pub struct Placement {
    /// Empty if the ranks are not bound.
    pub ranks: Vec<Cpus>,
    _claims: Option<File>,
}

impl Placement {
    pub fn new(binding: Binding, ranks: usize, units_per_rank: usize) -> Self {
        // The mask cannot be read if the machine has more CPUs than a `CpuSet`; then nothing is bound.
        let mask = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        let inherited: Cpus = (0..CpuSet::count()).filter(|cpu| mask.is_set(*cpu) == Ok(true)).collect();
        let cannot_divide = ranks == 1 || ranks > inherited.len();
        if binding == Binding::None || inherited.is_empty() || (binding == Binding::Auto && cannot_divide) {
            return Self::default();
        }
        let mut cpus: Vec<_> = inherited.into_iter().map(Cpu::describe).collect();
        cpus.sort();
        let claims = File::options().write(true).open("/dev/full").ok();
        if binding == Binding::Auto && claims.as_ref().is_some_and(has_higher_layers) {
            return Self::default();
        }
        let ranks = plan(&cpus, binding, ranks, units_per_rank, |layer, cpus| {
            claims.as_ref().is_none_or(|file| cpus.iter().all(|cpu| lock_byte(file, layer * CpuSet::count() + cpu)))
        });
        Self { _claims: claims.filter(|_| !ranks.is_empty()), ranks }
    }
}

/// A lock on `length` bytes from `offset`, or on all from there if `length` is 0.
fn lock(offset: usize, length: usize) -> libc::flock {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    libc::flock { l_type, l_whence, l_start: offset as _, l_len: length as _, l_pid: 0 }
}

/// Whether no other launcher holds the byte.
fn lock_byte(file: &File, offset: usize) -> bool {
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock(offset, 1))) != Err(nix::Error::EAGAIN)
}

/// Whether some job came second to a CPU. Layer 0 may be free by now, and yet the CPU is in use.
fn has_higher_layers(file: &File) -> bool {
    let mut conflict = lock(CpuSet::count(), 0);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut conflict)).is_ok() && i32::from(conflict.l_type) != libc::F_UNLCK
}

/// `claim(layer, cpus)` takes CPUs unless another job has them. A CPU's first user has layer 0, its second layer 1.
fn plan(
    cpus: &[Cpu],
    binding: Binding,
    ranks: usize,
    units_per_rank: usize,
    mut claim: impl FnMut(usize, &[usize]) -> bool,
) -> Vec<Cpus> {
    /// Past this many users of every CPU, balance no longer matters.
    const LAYERS: usize = 64;
    let units = |binding| -> Vec<Cpus> {
        let together = |a: &Cpu, b: &Cpu| match binding {
            Binding::Socket => a.socket == b.socket,
            Binding::Numa => a.numa == b.numa,
            Binding::Core => a.core == b.core,
            _ => false,
        };
        cpus.chunk_by(together).map(|unit| unit.iter().map(|cpu| cpu.number).collect()).collect()
    };
    if binding == Binding::Auto {
        let cores = units(Binding::Core);
        // Beside another job, the kernel finds the idle cores better than a fixed choice would.
        if !claim(0, &cores.concat()) {
            return Vec::new();
        }
        let units = if ranks <= cores.len() { cores } else { units(Binding::Thread) };
        let start = |rank: usize| rank * units.len() / ranks;
        return (0..ranks).map(|rank| units[start(rank)..start(rank + 1)].concat()).collect();
    }
    let units = units(binding);
    let units_per_rank = units_per_rank.min(units.len());
    let candidates = (0..).flat_map(|layer| units.iter().map(move |unit| (layer, unit)));
    let mut chosen = candidates.filter(|(layer, unit)| *layer >= LAYERS || claim(*layer, unit)).map(|(_, unit)| unit);
    (0..ranks).map(|_| chosen.by_ref().take(units_per_rank).flatten().copied().collect()).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Two sockets of two cores, whose threads are numbered `core` and `core + 4`.
    #[derive(Default)]
    struct Machine(HashSet<(usize, usize)>);

    impl Machine {
        fn plan(&mut self, binding: Binding, ranks: usize, units_per_rank: usize) -> Vec<Cpus> {
            let cpu = |number: usize| Cpu { socket: number % 2, numa: number % 2, core: number % 4, number };
            let mut cpus: Vec<_> = (0..8).map(cpu).collect();
            cpus.sort();
            plan(&cpus, binding, ranks, units_per_rank, |layer, cpus| {
                cpus.iter().all(|cpu| self.0.insert((layer, *cpu)))
            })
        }
    }

    #[test]
    fn ranks_divide_whole_cores_and_keep_to_a_socket() {
        assert_eq!(Machine::default().plan(Binding::Auto, 2, 1), [[0, 4, 2, 6], [1, 5, 3, 7]]);
        assert_eq!(Machine::default().plan(Binding::Auto, 3, 1), [vec![0, 4], vec![2, 6], vec![1, 5, 3, 7]]);
    }

    #[test]
    fn every_cpu_goes_to_exactly_one_rank() {
        for ranks in 2..=8 {
            let plan = Machine::default().plan(Binding::Auto, ranks, 1);
            let mut cpus = plan.concat();
            cpus.sort();
            assert!(cpus == Vec::from_iter(0..8) && plan.iter().all(|cpus| !cpus.is_empty()), "{plan:?}");
        }
    }

    #[test]
    fn a_second_job_takes_the_least_used_cores() {
        let mut machine = Machine::default();
        assert_eq!(machine.plan(Binding::Core, 1, 2), [[0, 4, 2, 6]]);
        assert_eq!(machine.plan(Binding::Core, 3, 1), [[1, 5], [3, 7], [0, 4]]);
        assert_eq!(machine.plan(Binding::Core, 1, 1), [[2, 6]]);
        assert!(machine.plan(Binding::Auto, 2, 1).is_empty());
    }

    #[test]
    fn ranks_take_turns_at_the_sockets() {
        assert_eq!(Machine::default().plan(Binding::Socket, 3, 1), [[0, 4, 2, 6], [1, 5, 3, 7], [0, 4, 2, 6]]);
    }
}
