//! Deals ranks to hosts. Hosts are numbered in the order of their first mention, after [`HERE`].

use std::cmp::Reverse;
use std::collections::HashMap;

use skein_pmi::Mapping;

use super::targets::Target;
use super::{Entry, HERE, is_this_machine, own_name};
use crate::options::{App, MAX_RANKS, MAX_RANKS_PER_HOST, Options};
use crate::policy::{Ranking, Slots};

/// What the flags say of the hosts, beyond naming them.
#[derive(Debug, Default)]
pub struct Spread {
    /// They take the allocation's place.
    pub default_hosts: Option<Vec<Entry>>,
    pub added: Vec<Entry>,
    /// What a host has if nothing gives its slots, and the same as a number.
    pub bare_slots: Option<Slots>,
    pub slots_of_bare: Option<usize>,
    pub avoids_here: bool,
    /// Whether each mention of a host is one slot.
    pub is_sequential: bool,
    /// Whether no host may get more ranks than it has slots.
    pub is_strict: Option<bool>,
    pub order: Option<SlotOrder>,
    pub most_hosts: Option<usize>,
    /// Each rank's host, if the user has chosen.
    pub targets: Vec<Target>,
    /// How many objects of the map a host has, for [`Ranking::Span`].
    pub objects: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum SlotOrder {
    Ascending,
    Descending,
}

/// The hosts on which this launcher may start ranks.
pub struct Hosts {
    names: Vec<String>,
    /// By name in lower case.
    numbers: HashMap<String, usize>,
    /// The slots of each host in the job's list.
    slots: Vec<usize>,
    /// The number under which this machine gets ranks.
    own: usize,
    /// How many ranks the job's list is meant for, if there is one.
    room: Option<usize>,
}

/// Hosts with their slots, in the order in which they are filled.
type List = Vec<(usize, usize)>;

/// The hosts of a program's ranks.
pub type Places = Vec<usize>;

impl Default for Hosts {
    fn default() -> Self {
        Self { names: vec![own_name()], numbers: HashMap::new(), slots: vec![0], own: HERE, room: None }
    }
}

impl Hosts {
    /// Places the programs of the command line. Those that name no hosts go on where the first program's list, or else
    /// the allocation, was left.
    pub fn for_job(options: &Options, allocation: Option<&[Entry]>) -> Result<(Self, Vec<Places>), String> {
        let (mut hosts, spread) = (Self::default(), &options.spread);
        let named = options.apps[0].hosts.as_deref().or(allocation);
        let mut list =
            named.map_or_else(|| vec![(HERE, spread.slots_of_bare.unwrap_or(1))], |it| hosts.add(it, spread));
        list.extend(hosts.add(&spread.added, spread));
        hosts.add(allocation.unwrap_or_default(), spread);
        let list = arrange(list, spread)?;
        let common = round(&list, options);
        if named.is_some() || spread.slots_of_bare.is_some() || !spread.added.is_empty() {
            list.iter().for_each(|(host, slots)| hosts.slots[*host] += slots);
            hosts.room = Some(common.len().max(hosts.slots.iter().sum()));
        }
        let mut offered = Vec::from_iter(hosts.slots());
        let common = if spread.targets.is_empty() { common } else { hosts.aim(&merged(&list), spread)? };
        let (mut dealt, mut size, mut places) = (0, 0, Vec::new());
        for (index, app) in options.apps.iter().enumerate() {
            let own = app.hosts.as_ref().filter(|_| index > 0 && spread.targets.is_empty());
            let own = own.map(|entries| arrange(hosts.add(entries, spread), spread)).transpose()?;
            offered.extend(own.iter().flatten());
            let own = own.map(|list| round(&list, options));
            let order = own.as_ref().unwrap_or(&common);
            let is_whole = app.hosts.is_some() || options.ranks_per_host.is_some() || options.apps.len() == 1;
            let count = app.count.unwrap_or(if is_whole { order.len() } else { 1 });
            size += count;
            if size > MAX_RANKS {
                return Err(format!("the job has over {MAX_RANKS} ranks, which is the most that mpiexec starts"));
            }
            let start = if own.is_some() { 0 } else { dealt };
            let ranks = Vec::from_iter((start..start + count).map(|turn| order[turn % order.len()]));
            places.push(match ranks_in_a_row(options).filter(|_| spread.targets.is_empty()) {
                Some(row) => in_turn(merged(&Vec::from_iter(ranks.iter().map(|host| (*host, 1)))), row),
                None => ranks,
            });
            dealt += if own.is_some() { 0 } else { count };
        }
        if (1..size).contains(&options.pins_by_rank.len()) {
            return Err(format!("the job has {size} ranks, but the rank file has no line for rank {}", common.len()));
        }
        let mut load = vec![0; hosts.len()];
        hosts.check_load(&mut load, places.iter().flatten())?;
        let mut slots = HashMap::<_, _>::from_iter(merged(&offered));
        // Open MPI would count the cores of a host that is named without slots, so our guess is not held against it.
        let entries =
            options.apps.iter().flat_map(|app| app.hosts.as_deref()).chain(named).flatten().chain(&spread.added);
        for entry in
            entries.filter(|entry| spread.is_strict.is_some() && entry.slots.or(spread.slots_of_bare).is_none())
        {
            if let Some(host) = hosts.number(&entry.name) {
                slots.remove(&host);
            }
        }
        for (host, ranks) in load.into_iter().enumerate().filter(|_| spread.is_strict == Some(true)) {
            if let Some(slots) = slots.get(&host).filter(|slots| ranks > **slots) {
                let name = hosts.name(host);
                return Err(format!(
                    "{name} has slots for {slots} of its {ranks} ranks, and may not be oversubscribed"
                ));
            }
        }
        Ok((hosts, places))
    }

    /// The hosts of the ranks whose places the user has chosen.
    fn aim(&mut self, list: &List, spread: &Spread) -> Result<Places, String> {
        let host = |target: &Target| match target {
            Target::Named(entry) => Ok(self.add(std::slice::from_ref(entry), spread)[0].0),
            Target::Nth(number) => list.get(*number).map(|(host, _)| *host).ok_or_else(|| {
                format!("a rank is to run on host number {number}, but the job has hosts 0 to {}", list.len() - 1)
            }),
        };
        spread.targets.iter().map(host).collect()
    }

    /// Gives this machine's ranks to an agent, which is summoned under `name` like those of other hosts.
    pub fn use_own_agent(&mut self, name: String, places: &mut [Places]) {
        self.own = self.len();
        self.names.push(name);
        self.slots.push(0);
        self.slots.swap(HERE, self.own);
        let mentions = places.iter_mut().flatten().chain(self.numbers.values_mut());
        mentions.filter(|host| **host == HERE).for_each(|host| *host = self.own);
    }

    /// Places a spawned program: on the hosts of its hint, or else in free slots and then on its parent's host. `load`
    /// counts each host's ranks, and grows.
    pub fn for_spawn(&self, app: &App, parent: usize, load: &mut [usize]) -> Result<Places, String> {
        let count = app.count.unwrap_or(1);
        let places = match &app.hosts {
            Some(entries) => {
                let list = entries.iter().map(|Entry { name, slots }| {
                    self.number(name).map(|host| (host, slots.unwrap_or(1))).ok_or_else(|| {
                        format!("the host hint names {name}, which is not among the hosts that mpiexec was given")
                    })
                });
                in_blocks(&list.collect::<Result<List, _>>()?).into_iter().cycle().take(count).collect()
            }
            None => {
                let free = self.slots.iter().zip(&*load).map(|(slots, load)| slots.saturating_sub(*load));
                let free = in_blocks(&Vec::from_iter(free.enumerate()));
                Vec::from_iter(free.into_iter().chain(std::iter::repeat(parent)).take(count))
            }
        };
        self.check_load(load, places.iter()).map(|()| places)
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, host: usize) -> &str {
        &self.names[host]
    }

    /// The hosts of the job's list with their slots, or else this host with its CPUs.
    pub fn slots(&self) -> impl Iterator<Item = (usize, usize)> {
        let unlisted = self.room.is_none().then(|| (self.own, skein_topology::allowed_cpus().len()));
        self.slots.iter().copied().enumerate().filter(|(_, slots)| *slots > 0).chain(unlisted)
    }

    pub fn room(&self) -> Option<usize> {
        self.room
    }

    /// The slots of the job's list, if that has other hosts.
    pub fn cluster_slots(&self) -> Option<usize> {
        let total = self.slots.iter().sum();
        (total > self.slots[HERE]).then_some(total)
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(&name.to_lowercase()).copied().or_else(|| is_this_machine(name).then_some(self.own))
    }

    fn add(&mut self, entries: &[Entry], spread: &Spread) -> List {
        let add = |Entry { name, slots }: &Entry| {
            let host = self.number(name).unwrap_or_else(|| {
                self.names.push(name.clone());
                self.slots.push(0);
                self.names.len() - 1
            });
            self.numbers.insert(name.to_lowercase(), host);
            (host, slots.or(spread.slots_of_bare).filter(|_| !spread.is_sequential).unwrap_or(1))
        };
        entries.iter().map(add).collect()
    }

    fn check_load<'a>(&self, load: &mut [usize], places: impl Iterator<Item = &'a usize>) -> Result<(), String> {
        places.for_each(|host| load[*host] += 1);
        load.iter().position(|load| *load > MAX_RANKS_PER_HOST).map_or(Ok(()), |host| {
            let (ranks, name) = (load[host], self.name(host));
            Err(format!("that makes {ranks} ranks on {name}, but mpiexec runs at most {MAX_RANKS_PER_HOST} on a host"))
        })
    }
}

/// Once each host has its ranks they may be numbered anew, so many from each host in turn.
fn ranks_in_a_row(options: &Options) -> Option<usize> {
    options.ranking.map(|ranking| match ranking {
        Ranking::Node => 1,
        Ranking::Span => options.spread.objects.max(1),
        Ranking::Slot | Ranking::Fill | Ranking::Round(_) => usize::MAX,
    })
}

/// Leaves out and sorts hosts as the flags say.
fn arrange(mut list: List, spread: &Spread) -> Result<List, String> {
    list.retain(|(host, _)| *host != HERE || !spread.avoids_here);
    if spread.order.is_some() || spread.most_hosts.is_some() {
        list = merged(&list);
    }
    match spread.order {
        Some(SlotOrder::Ascending) => list.sort_by_key(|(_, slots)| *slots),
        Some(SlotOrder::Descending) => list.sort_by_key(|(_, slots)| Reverse(*slots)),
        None => {}
    }
    list.truncate(spread.most_hosts.unwrap_or(usize::MAX));
    if list.is_empty() { Err("no rank may run on this host, and no other host is named".into()) } else { Ok(list) }
}

/// Each host once, with all its slots.
fn merged(list: &List) -> List {
    let (mut merged, mut positions) = (List::new(), HashMap::new());
    for (host, slots) in list {
        let position = *positions.entry(host).or_insert(merged.len());
        merged.resize(merged.len().max(position + 1), (*host, 0));
        merged[position].1 += slots;
    }
    merged
}

/// The hosts of successive ranks until every slot is taken, or until there are too many for any job.
fn round(list: &List, options: &Options) -> Places {
    let mut hosts = merged(list);
    hosts.iter_mut().for_each(|(_, slots)| *slots = options.ranks_per_host.unwrap_or(*slots));
    if options.is_cyclic {
        in_turn(hosts, 1)
    } else {
        in_blocks(if options.ranks_per_host.is_some() { &hosts } else { list })
    }
}

/// Takes `row` slots from each host in turn.
fn in_turn(mut list: List, row: usize) -> Places {
    let mut places = Places::new();
    while !list.is_empty() && places.len() <= MAX_RANKS {
        list.retain_mut(|(host, slots)| {
            let taken = row.min(*slots);
            places.extend(std::iter::repeat_n(*host, taken));
            *slots -= taken;
            *slots > 0
        });
    }
    places
}

fn in_blocks(list: &List) -> Places {
    list.iter().flat_map(|(host, slots)| std::iter::repeat_n(*host, *slots)).take(MAX_RANKS + 1).collect()
}

/// The value of `PMI_process_mapping` for ranks on these hosts, which it numbers in their order.
pub fn process_mapping(places: &[usize]) -> String {
    // Clients repeat a list that is too short, and a value must fit in 1024 bytes.
    let repeats = |period: &usize| places[*period..].iter().zip(places).all(|(later, earlier)| later == earlier);
    let is_one_host = repeats(&1);
    let period = (1..places.len()).find(|period| !is_one_host && repeats(period)).unwrap_or(places.len());
    let mut nodes = HashMap::new();
    let node = |host| {
        let next = nodes.len() as u32;
        *nodes.entry(host).or_insert(next)
    };
    Mapping::from_iter(places[..period].iter().map(node)).to_string()
}
