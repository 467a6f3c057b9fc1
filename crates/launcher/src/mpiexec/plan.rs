//! Decides where the ranks of the command line go, and tells the user what they should know of that.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::{fs, process};

use skein_settings::Settings;
use skein_topology::{Cpus, Level, allowed_cpus, show_cpus};

use crate::hosts::layout::{Hosts, Places};
use crate::hosts::{Entry, HERE, allocation};
use crate::options::{Options, UniverseSize};
use crate::policy::{self, Policy, Ranking};
use crate::program::Recipe;
use crate::{remote, say};

pub struct Plan {
    pub hosts: Hosts,
    /// For each program.
    pub places: Vec<Places>,
    pub policy: Policy,
    pub universe_size: Universe,
}

/// What ranks are told of `MPI_UNIVERSE_SIZE`.
#[derive(Clone, Copy)]
pub enum Universe {
    Unknown,
    Known(usize),
    /// This host's CPUs, since no slots were named. Programs do not spawn in a full universe, although they could. So
    /// a job that fills it is told nothing.
    Guessed(usize),
}

impl Universe {
    pub fn for_job(self, ranks: usize) -> Option<usize> {
        match self {
            Self::Unknown => None,
            Self::Known(size) => Some(size),
            Self::Guessed(size) => (size > ranks).then_some(size),
        }
    }
}

impl Plan {
    /// `recipe` is that of the first program.
    pub fn new(options: &mut Options, recipe: &Recipe, settings: &Settings) -> Result<Self, String> {
        let allocation = match options.spread.default_hosts.take() {
            // A fault in the allocation does not matter to one who names the hosts.
            None => allocation::read().or_else(|why| options.apps[0].hosts.as_ref().map(|_| None).ok_or(why))?,
            entries => entries,
        };
        let named = options.apps[0].hosts.clone().or(allocation.clone());
        let mut policy = Policy::new(options, settings);
        count_objects(options, &mut policy, recipe, settings, named.as_ref().is_some_and(|it| it.len() > 1))?;
        let (mut hosts, mut places) = Hosts::for_job(options, allocation.as_deref())?;
        let size = places.iter().map(Vec::len).sum();
        if let Some(rank) = options.readers.beyond(size) {
            return Err(format!("--stdin is {rank}, but the job has ranks 0 to {}", size - 1));
        }
        let mut notes = Vec::from_iter(surprise(options, named.as_deref(), &hosts, size));
        if places.iter().flatten().any(|host| *host != HERE) {
            notes.append(&mut options.reach.remarks);
            if let Some(name) = remote::own_host_in_step(&settings.launcher) {
                hosts.use_own_agent(name, &mut places);
            }
        }
        notes.iter().filter(|_| !options.is_quiet).for_each(|note| say(note));
        let universe_size = universe_size(options, &hosts, size);
        let plan = Self { hosts, places, policy, universe_size };
        plan.show(options).map(|()| plan)
    }

    fn show(&self, options: &Options) -> Result<(), String> {
        for (host, slots) in self.hosts.slots().filter(|_| options.shown.slots) {
            say(&format!("{} has {slots} slot{}", self.hosts.name(host), if slots == 1 { "" } else { "s" }));
        }
        let mut ranks = BTreeMap::<usize, Cpus>::new();
        for (rank, host) in self.places.iter().flatten().enumerate().filter(|_| options.shown.map) {
            ranks.entry(*host).or_default().insert(rank);
        }
        for (host, ranks) in ranks {
            let plural = if ranks.len() == 1 { "" } else { "s" };
            say(&format!("{} gets rank{plural} {}", self.hosts.name(host), show_cpus(&ranks)));
        }
        let Some(path) = &options.shown.pid else { return Ok(()) };
        let line = format!("{}\n", process::id());
        let written = match path.to_str() {
            Some("-") => io::stdout().write_all(line.as_bytes()),
            Some("+") => io::stderr().write_all(line.as_bytes()),
            _ => fs::write(path, line),
        };
        written.map_err(|error| format!("--report-pid cannot write to {}: {error}", path.display()))
    }
}

/// Turns what was asked for in objects, such as cores, into numbers. Hosts are dealt their ranks before they are
/// reached, so they are taken to be like this one.
fn count_objects(
    options: &mut Options,
    policy: &mut Policy,
    recipe: &Recipe,
    settings: &Settings,
    with_nics: bool,
) -> Result<(), String> {
    if options.ranks_per_host.is_none() {
        options.ranks_per_host = policy.count_ranks_per_host(recipe, with_nics)?;
    }
    let count = |level| {
        policy.count(level, recipe, with_nics).map_err(|why| format!("cannot count {}: {why}", Level::name(level)))
    };
    let own = settings.launcher.slots.as_ref().map(|text| policy::slots(text.as_ref()));
    options.spread.slots_of_bare =
        match own.transpose().map_err(|why| format!("SKEIN_SLOTS {why}"))?.or(options.spread.bare_slots) {
            Some(policy::Slots::Count(slots)) => Some(slots),
            Some(policy::Slots::Each(level)) => {
                Some(count(if level == Level::Core { options.pinning.unit() } else { level })?)
            }
            None => None,
        };
    if options.ranking == Some(Ranking::Span) {
        options.spread.objects = count(options.map.map_or(options.pinning.unit(), |map| map.level))?;
    }
    Ok(())
}

/// A note, if Open MPI would have started other ranks or elsewhere: it counts a host's cores where we count one slot.
fn surprise(options: &Options, named: Option<&[Entry]>, hosts: &Hosts, size: usize) -> Option<String> {
    let spread = &options.spread;
    let is_decided = spread.slots_of_bare.is_some() || spread.is_sequential || !spread.targets.is_empty();
    if is_decided || options.ranks_per_host.is_some() || allowed_cpus().len() < 2 {
        return None;
    }
    const ADVICE: &str = "SKEIN_SLOTS=cores counts cores as Open MPI does, and SKEIN_SLOTS=1 ends this note";
    let is_uncounted = options.apps.len() == 1 && options.apps[0].count.is_none();
    let Some(named) = named else {
        return (is_uncounted && spread.added.is_empty())
            .then(|| format!("starting 1 rank, since there is no -n. {ADVICE}"));
    };
    let bare = named.iter().find(|entry| entry.slots.is_none())?;
    let slots: usize = hosts.slots().map(|(_, slots)| slots).sum();
    let effect = match size {
        1 if is_uncounted => "1 rank starts".into(),
        _ if is_uncounted => format!("{size} ranks start"),
        _ if size > slots && hosts.slots().count() > 1 && !options.is_cyclic => "ranks go round the hosts".into(),
        _ => return None,
    };
    Some(format!("{} is named without slots, so it has one, and {effect}. {ADVICE}", bare.name))
}

pub fn universe_size(options: &Options, hosts: &Hosts, ranks: usize) -> Universe {
    let cpus = || std::thread::available_parallelism().map_or(1, usize::from);
    match (options.universe, hosts.room()) {
        (UniverseSize::Slots, Some(slots)) => Universe::Known(slots.max(ranks)),
        (UniverseSize::Slots, None) => Universe::Guessed(cpus()),
        (UniverseSize::Unknown, _) => Universe::Unknown,
        (UniverseSize::Cpus, _) => Universe::Known(hosts.cluster_slots().unwrap_or_else(cpus)),
        (UniverseSize::Given(size), _) => Universe::Known(size),
    }
}
