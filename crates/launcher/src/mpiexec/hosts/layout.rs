//! Deals ranks to hosts. Hosts are numbered in the order of their first mention, after [`HERE`].

use std::collections::HashMap;

use skein_pmi::Mapping;

use super::{Entry, HERE, is_this_machine, own_name};
use crate::options::{App, MAX_RANKS, MAX_RANKS_PER_HOST, Options};

/// The hosts on which this launcher may start ranks.
pub struct Hosts {
    names: Vec<String>,
    /// By name in lower case.
    numbers: HashMap<String, usize>,
    /// The slots of each host in the job's list.
    slots: Vec<usize>,
    /// The number under which this machine gets ranks.
    own: usize,
}

/// Hosts with their slots, in the order in which they are filled.
type List = Vec<(usize, usize)>;

/// The hosts of a program's ranks.
pub type Places = Vec<usize>;

impl Default for Hosts {
    fn default() -> Self {
        Self { names: vec![own_name()], numbers: HashMap::new(), slots: vec![0], own: HERE }
    }
}

impl Hosts {
    /// Places the programs of the command line. Those that name no hosts go on where the first program's list, or else
    /// the allocation, was left.
    pub fn for_job(options: &Options, allocation: Option<&[Entry]>) -> Result<(Self, Vec<Places>), String> {
        let mut hosts = Self::default();
        let common = options.apps[0].hosts.as_deref().or(allocation).map(|entries| hosts.add(entries));
        hosts.add(allocation.unwrap_or_default());
        let common = common.map_or_else(|| vec![(HERE, 1)], |list| hosts.keep_slots(list));
        let common = round(&common, options);
        let (mut dealt, mut size, mut places) = (0, 0, Vec::new());
        for (index, app) in options.apps.iter().enumerate() {
            let own = app.hosts.as_ref().filter(|_| index > 0).map(|entries| round(&hosts.add(entries), options));
            let order = own.as_ref().unwrap_or(&common);
            let is_whole = app.hosts.is_some() || options.ranks_per_host.is_some() || options.apps.len() == 1;
            let count = app.count.unwrap_or(if is_whole { order.len() } else { 1 });
            size += count;
            if size > MAX_RANKS {
                return Err(format!("the job has over {MAX_RANKS} ranks, which is the most that mpiexec starts"));
            }
            let start = if own.is_some() { 0 } else { dealt };
            places.push(Vec::from_iter((start..start + count).map(|turn| order[turn % order.len()])));
            dealt += if own.is_some() { 0 } else { count };
        }
        hosts.check_load(&mut vec![0; hosts.len()], places.iter().flatten())?;
        Ok((hosts, places))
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
                    self.number(name).map(|host| (host, *slots)).ok_or_else(|| {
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

    /// The slots of the job's list, if that has other hosts.
    pub fn cluster_slots(&self) -> Option<usize> {
        let total = self.slots.iter().sum();
        (total > self.slots[HERE]).then_some(total)
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.numbers.get(&name.to_lowercase()).copied().or_else(|| is_this_machine(name).then_some(self.own))
    }

    fn add(&mut self, entries: &[Entry]) -> List {
        let add = |Entry { name, slots }: &Entry| {
            let host = self.number(name).unwrap_or_else(|| {
                self.names.push(name.clone());
                self.slots.push(0);
                self.names.len() - 1
            });
            self.numbers.insert(name.to_lowercase(), host);
            (host, *slots)
        };
        entries.iter().map(add).collect()
    }

    fn keep_slots(&mut self, list: List) -> List {
        list.iter().for_each(|(host, slots)| self.slots[*host] += slots);
        list
    }

    fn check_load<'a>(&self, load: &mut [usize], places: impl Iterator<Item = &'a usize>) -> Result<(), String> {
        places.for_each(|host| load[*host] += 1);
        load.iter().position(|load| *load > MAX_RANKS_PER_HOST).map_or(Ok(()), |host| {
            let (ranks, name) = (load[host], self.name(host));
            Err(format!("that makes {ranks} ranks on {name}, but mpiexec runs at most {MAX_RANKS_PER_HOST} on a host"))
        })
    }
}

/// The hosts of successive ranks until every slot is taken, or until there are too many for any job.
fn round(list: &List, options: &Options) -> Places {
    let (mut merged, mut positions) = (List::new(), HashMap::new());
    for (host, slots) in list {
        let position = *positions.entry(host).or_insert(merged.len());
        merged.resize(merged.len().max(position + 1), (*host, 0));
        merged[position].1 = options.ranks_per_host.unwrap_or(merged[position].1 + slots);
    }
    if !options.is_cyclic {
        return in_blocks(if options.ranks_per_host.is_some() { &merged } else { list });
    }
    let mut places = Places::new();
    while !merged.is_empty() && places.len() <= MAX_RANKS {
        merged.retain_mut(|(host, slots)| {
            places.push(*host);
            *slots -= 1;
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
