//! Chooses each rank's CPUs among those that the launcher inherited, and tells the ranks what it knows of the host.
//!
//! Launchers on one machine tell each other which CPUs they use by locking a byte for each in `/dev/full`. That needs
//! no file of our own, works between users, and ends with the process.

use std::fs::File;

use nix::fcntl::{FcntlArg, fcntl};
use skein_topology::{
    Cpus, Level, PRETEND_CPUS_VARIABLE, TOPOLOGY_VARIABLE, TURN_VARIABLE, Topology, allowed_cpus, is_wide_host,
    show_cpus,
};

use crate::pins::Memory;
use crate::policy::{self, Bind, Map, Policy, Ranking};
use crate::protocol::Share;

/// The bytes of `/dev/full` for each layer; more than any machine has CPUs.
const LAYER_BYTES: usize = 1 << 20;

/// Past this many users of every CPU, balance no longer matters.
const LAYERS: usize = 64;

/// The kernel starts no program that has a variable of 128 KiB. Ranks that get none read the topology themselves.
const LONGEST_TOPOLOGY: usize = 64 << 10;

/// The CPUs of a job's ranks, claimed for as long as this lives.
#[derive(Default)]
pub struct Placement {
    /// Empty if the ranks are not bound.
    ranks: Vec<Cpus>,
    turns: Vec<usize>,
    /// As text, if hwloc has read it.
    topology: Option<String>,
    is_pretend: bool,
    memory: Option<Memory>,
    _claims: Option<File>,
}

impl Placement {
    /// `say` takes what the user should know.
    pub fn new(policy: &Policy, share: &Share, mut say: impl FnMut(String)) -> Self {
        let (ranks, allowed) = (share.seats.len(), allowed_cpus());
        let recipe = &share.recipes[share.seats[0].appnum];
        let is_asked_for = policy.needs_hwloc() || policy::source(recipe).is_described();
        let is_named = policy.pinning.all().next().is_some();
        let binds = |cpus: usize| match policy.bind {
            _ if is_named => true,
            Bind::Auto => policy.map.is_some() || (2..=cpus).contains(&ranks),
            bind => bind != Bind::None,
        };
        // Two CPUs can be divided in only one way.
        let is_useful = || binds(allowed.len()) && allowed.len() > 2 && (is_named || is_wide_host());
        let read = (is_asked_for || is_useful()).then(|| policy.topology(recipe, ranks < share.size).as_ref());
        if let Some(Err(why)) = read.filter(|_| is_asked_for) {
            say(format!("this host counts as one socket with one NUMA node and one cache, since {why}"));
        }
        let read = read.and_then(Result::ok);
        let text = read.map(Topology::to_string).filter(|text| text.len() <= LONGEST_TOPOLOGY);
        let mut memory = policy.pinning.memory.clone();
        if let Some(node) = memory.as_ref().and_then(Memory::missing_node) {
            say(format!("memory is not bound, since there is no NUMA node {node}"));
            memory = None;
        }
        let is_pretend = read.is_some_and(|it| it.is_pretend);
        let unbound = Self { topology: text, is_pretend, memory, ..Self::default() };
        let mut cpus = read.map_or(allowed, policy::usable_cpus);
        if cpus.is_empty() || !binds(cpus.len()) {
            return unbound;
        }
        let topology = match read {
            Some(topology) => topology,
            None => &Topology::of_cores(&cpus),
        };
        match policy.pinning.within.as_ref().map(|pin| pin.resolve(topology, &cpus, policy.pinning.unit(), 0)) {
            Some(Ok(within)) => cpus = within,
            Some(Err(missing)) => say(format!("all CPUs are used, since there is no {missing}")),
            None => {}
        }
        if let Some((map, assumed)) = policy.map.zip(policy.assumed_objects) {
            let (found, name) = (topology.objects(map.level, &cpus).len(), map.level.name());
            if found != assumed {
                say(format!(
                    "ppr counted on {assumed} of {name} as mpiexec's host has, but there are {found}; give -ppn"
                ));
            }
        }
        let claims = File::options().write(true).open("/dev/full").ok().filter(|_| !topology.is_pretend);
        let claim = |layer: usize, cpus: &Cpus| {
            claims.as_ref().is_none_or(|file| cpus.iter().all(|cpu| lock_byte(file, layer * LAYER_BYTES + cpu)))
        };
        let is_shared =
            || policy.bind == Bind::Auto && policy.map.is_none() && claims.as_ref().is_some_and(has_higher_layers);
        let mut ranks = if !policy.pinning.pins.is_empty() {
            let pins = share.seats.iter().zip(policy.pinning.pins.iter().cycle()).enumerate();
            let pinned = pins.map(|(index, (seat, pin))| {
                let own = pin.resolve(topology, &cpus, policy.pinning.unit(), index).unwrap_or_else(|missing| {
                    say(format!("rank {} may use all CPUs, since the job has no {missing}", seat.rank));
                    cpus.clone()
                });
                (0..LAYERS).find(|layer| claim(*layer, &own));
                own
            });
            pinned.collect()
        } else if policy.bind == Bind::None || is_shared() {
            Vec::new()
        } else {
            plan(topology, &cpus, policy, ranks, claim)
        };
        if ranks.is_empty() && is_named {
            ranks = vec![cpus; share.seats.len()];
        }
        Self { _claims: claims.filter(|_| !ranks.is_empty()), turns: topology.turns(&ranks), ranks, ..unbound }
    }

    /// What a rank is really bound to. `seat` is its place in the share, or `None` if it is of another job.
    pub fn binding(&self, seat: Option<usize>) -> Option<&Cpus> {
        self.ranks.get(seat?).filter(|_| !self.is_pretend)
    }

    /// Where a rank's memory is to come from.
    pub fn memory(&self, seat: Option<usize>) -> Option<&Memory> {
        seat.and(self.memory.as_ref())
    }

    /// The CPUs of each of so many ranks, on a pretend machine too. Those of one that is not bound are empty.
    pub fn bindings(&self, ranks: usize) -> Vec<Cpus> {
        (0..ranks).map(|seat| self.ranks.get(seat).cloned().unwrap_or_default()).collect()
    }

    /// What a rank needs to know of the host and of its place there.
    pub fn variables(&self, seat: Option<usize>) -> impl Iterator<Item = (&'static str, String)> {
        let seat = seat.filter(|&seat| seat < self.ranks.len());
        let variables = [
            (TOPOLOGY_VARIABLE, self.topology.clone()),
            (TURN_VARIABLE, seat.map(|seat| self.turns[seat].to_string())),
            (PRETEND_CPUS_VARIABLE, seat.filter(|_| self.is_pretend).map(|seat| show_cpus(&self.ranks[seat]))),
        ];
        variables.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// Completes a sentence that starts with the rank.
    pub fn describe(&self, seat: usize) -> String {
        let machine = if self.is_pretend { " of a pretend machine" } else { "" };
        let bound = |cpus| format!("is bound to CPUs {:?}{machine}", Vec::from_iter(cpus));
        self.ranks.get(seat).map_or("is not bound".into(), bound)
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
    let mut conflict = lock(LAYER_BYTES, 0);
    fcntl(file, FcntlArg::F_OFD_GETLK(&mut conflict)).is_ok() && i32::from(conflict.l_type) != libc::F_UNLCK
}

fn union<'a>(sets: impl IntoIterator<Item = &'a Cpus>) -> Cpus {
    sets.into_iter().flatten().copied().collect()
}

/// `claim(layer, cpus)` takes CPUs unless another job has them. A CPU's first user has layer 0, its second layer 1.
fn plan(
    topology: &Topology,
    cpus: &Cpus,
    policy: &Policy,
    ranks: usize,
    mut claim: impl FnMut(usize, &Cpus) -> bool,
) -> Vec<Cpus> {
    let units = match policy.bind {
        Bind::To(level) => topology.objects(level, cpus),
        // Beside another job, the kernel finds the idle cores better than a fixed choice would.
        _ if !claim(0, cpus) && policy.map.is_none() => return Vec::new(),
        _ => Vec::new(),
    };
    let units_in = |object: &Cpus| Vec::from_iter(units.iter().filter(|unit| !unit.is_disjoint(object)));
    let mut objects = policy.map.map_or_else(|| vec![cpus.clone()], |map| topology.objects(map.level, cpus));
    if let Some(map) = policy.map {
        // Objects that are too small for one rank's units are taken together.
        let most = objects.iter().map(|object| units_in(object).len()).max().filter(|&most| most > 0);
        let span = map.span.max(most.map_or(1, |most| policy.units.div_ceil(most)));
        objects = objects.chunks(span).map(union).collect();
    }
    let room = |object: &Cpus| match units_in(object).len() {
        0 | 1 => topology.objects(Level::Core, object).len(),
        units => (units / policy.units).max(1),
    };
    let homes = deal(&Vec::from_iter(objects.iter().map(room)), policy.map, ranks);
    let mut bindings = vec![Cpus::new(); ranks];
    for (index, object) in objects.iter().enumerate() {
        let own = Vec::from_iter((0..ranks).filter(|&rank| homes[rank] == index));
        let shares = match &units_in(object)[..] {
            [] => topology.divide(object, own.len()),
            units => {
                let candidates = (0..).flat_map(|layer| units.iter().map(move |unit| (layer, *unit)));
                let mut chosen = candidates.filter(|(layer, unit)| *layer >= LAYERS || claim(*layer, unit));
                let next = |_| union(chosen.by_ref().take(policy.units.min(units.len())).map(|(_, unit)| unit));
                own.iter().map(next).collect()
            }
        };
        own.into_iter().zip(shares).for_each(|(rank, share)| bindings[rank] = share);
    }
    renumber(topology, cpus, policy, bindings)
}

/// Puts the bindings in the order that `--rank-by` asks for.
fn renumber(topology: &Topology, cpus: &Cpus, policy: &Policy, bindings: Vec<Cpus>) -> Vec<Cpus> {
    let level = match policy.ranking {
        Some(Ranking::Fill) => Level::Machine,
        Some(Ranking::Round(level)) => level,
        Some(Ranking::Span) => policy.map.map_or(Level::Machine, |map| map.level),
        _ => return bindings,
    };
    let mut sorted = Vec::from_iter(topology.turns(&bindings).into_iter().zip(bindings));
    sorted.sort();
    let objects = topology.objects(level, cpus);
    let mut taken = vec![0; objects.len()];
    for (round, binding) in &mut sorted {
        let object = objects.iter().position(|object| !object.is_disjoint(binding)).unwrap_or(0);
        *round = taken[object];
        taken[object] += 1;
    }
    sorted.sort_by_key(|(round, _)| *round);
    sorted.into_iter().map(|(_, binding)| binding).collect()
}

/// The object of each rank. `rooms` says how many ranks each can hold, and once all are full it starts again.
fn deal(rooms: &[usize], map: Option<Map>, ranks: usize) -> Vec<usize> {
    let objects = 0..rooms.len();
    let round: Vec<usize> = match map.and_then(|map| map.ranks_each) {
        Some(each) => objects.flat_map(|object| std::iter::repeat_n(object, each)).take(ranks).collect(),
        None => (0..rooms.iter().copied().max().unwrap_or(0))
            .flat_map(|taken| objects.clone().filter(move |&object| taken < rooms[object]))
            .collect(),
    };
    round.into_iter().cycle().take(ranks).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::ffi::OsString;

    use skein_settings::Reading;

    use super::*;
    use crate::options::Options;

    struct Machine {
        topology: Topology,
        cpus: Cpus,
        claimed: HashSet<(usize, usize)>,
    }

    impl Machine {
        fn new(description: &str) -> Self {
            let source = skein_topology::Source::new(|name| (name == "HWLOC_SYNTHETIC").then(|| description.into()));
            let topology = source.read("libhwloc.so.15".as_ref(), false).unwrap();
            Self { cpus: topology.cpus().collect(), topology, claimed: HashSet::new() }
        }

        /// Two sockets of two cores, whose threads are numbered `core` and `core + 4`.
        fn small() -> Self {
            Self::new("pack:2 numa:1 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)")
        }

        /// Two sockets, each of two NUMA nodes, each of two caches, each of four cores with two threads.
        fn wide() -> Self {
            Self::new("pack:2 numa:2 l3:2 core:4 pu:2")
        }

        /// The CPUs of each rank, with spaces between them.
        fn plan(&mut self, ranks: usize, flags: &str) -> String {
            let options = Options::parse(flags.split_whitespace().chain(["a"]).map(OsString::from).collect()).unwrap();
            assert_eq!(options.notes, [""; 0]);
            let policy = Policy::new(&options, &Reading::of([("", ""); 0]).settings);
            // As with locks, a job's own claims are not in its way.
            let others = self.claimed.clone();
            let plan = plan(&self.topology, &self.cpus, &policy, ranks, |layer, cpus| {
                let is_free = cpus.iter().all(|cpu| !others.contains(&(layer, *cpu)));
                self.claimed.extend(cpus.iter().filter(|_| is_free).map(|cpu| (layer, *cpu)));
                is_free
            });
            Vec::from_iter(plan.iter().map(show_cpus)).join(" ")
        }
    }

    #[test]
    fn ranks_divide_whole_cores_and_keep_to_a_socket() {
        assert_eq!(Machine::small().plan(2, ""), "0,2,4,6 1,3,5,7");
        assert_eq!(Machine::small().plan(3, "--map-by core"), "0,4 2,6 1,3,5,7");
    }

    #[test]
    fn every_cpu_goes_to_exactly_one_rank() {
        for ranks in 2..=8 {
            let plan = Machine::small().plan(ranks, "");
            let plan = Vec::from_iter(plan.split(' ').map(|cpus| skein_topology::parse_cpus(cpus).unwrap()));
            assert_eq!((union(&plan).len(), plan.iter().map(Cpus::len).sum()), (8, 8), "{plan:?}");
            assert!(plan.iter().all(|cpus| !cpus.is_empty()), "{plan:?}");
        }
    }

    #[test]
    fn a_second_job_takes_the_least_used_cores() {
        let mut machine = Machine::small();
        assert_eq!(machine.plan(1, "-bind-to core:2"), "0,2,4,6");
        assert_eq!(machine.plan(3, "-bind-to core -map-by core"), "1,5 3,7 0,4");
        assert_eq!(machine.plan(1, "-bind-to core"), "2,6");
        assert_eq!(machine.plan(2, ""), "");
        assert_eq!(machine.plan(2, "--map-by socket"), "0,2,4,6 1,3,5,7");
    }

    #[test]
    fn maps_and_bindings_mean_what_they_do_to_other_launchers() {
        for (ranks, flags, expected) in [
            (3, "-bind-to socket", "0-31 32-63 0-31"),
            (3, "--bind-to L3cache", "0-7 8-15 16-23"),
            (2, "-bind-to l3dcache:2", "0-15 16-31"),
            (3, "--map-by socket --bind-to core", "0-1 32-33 2-3"),
            (3, "--map-by package --bind-to numa", "0-15 32-47 16-31"),
            (3, "--map-by socket", "0-15 32-63 16-31"),
            (5, "--map-by numa:PE=2", "0-3 16-19 32-35 48-51 4-7"),
            (3, "--map-by numa --bind-to socket", "0-31 0-31 32-63"),
            (3, "--map-by core --bind-to hwthread", "0 2 4"),
            (3, "--map-by hwthread --bind-to core", "0-1 0-1 2-3"),
            (2, "--map-by hwthread:PE=3", "0-2 3-5"),
            (2, "--map-by slot:PE=3", "0-5 6-11"),
            (2, "--map-by socket:PE=3:HWTCPUS", "0-2 32-34"),
            (2, "--map-by l3cache:PE=8", "0-15 16-31"),
            (3, "-map-by core:4 -bind-to core", "0-1 8-9 16-17"),
            (4, "--map-by ppr:2:socket", "0-15 16-31 32-47 48-63"),
            (5, "--map-by ppr:2:socket:pe=2", "0-3 4-7 32-35 36-39 8-11"),
            (3, "--npersocket 2 --bind-to socket", "0-31 0-31 32-63"),
            (3, "--map-by ppr:2:core", "0 1 2-3"),
            (4, "--map-by socket --bind-to core --rank-by fill", "0-1 2-3 32-33 34-35"),
            (4, "--ppr 2:socket --bind-to-core --rank-by span", "0-1 32-33 2-3 34-35"),
            (4, "--map-by numa --bind-to core --rank-by socket", "0-1 32-33 16-17 48-49"),
            (2, "--cpus-per-rank 3", "0-5 6-11"),
            (2, "--cpus-per-proc 3 --use-hwthread-cpus", "0-2 3-5"),
            (2, "-cpu-bind 4", "0-3 4-7"),
        ] {
            assert_eq!(Machine::wide().plan(ranks, flags), expected, "{flags}");
        }
    }

    #[test]
    fn a_full_object_is_passed_over() {
        let mut machine = Machine { cpus: (30..38).collect(), ..Machine::wide() };
        assert_eq!(machine.plan(5, "--map-by socket --bind-to core"), "30-31 32-33 34-35 36-37 30-31");
    }

    #[test]
    fn there_is_no_last_cpu() {
        let plan = Machine::new("pack:16 numa:1 core:64 pu:2").plan(16, "--map-by socket --bind-to core");
        assert!(plan.ends_with(" 1792-1793 1920-1921"), "{plan}");
    }
}
