//! What `-bind-to` and `--map-by` ask of each host, in Open MPI's and Hydra's spellings.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use skein_settings::kind::Kind;
use skein_settings::{Binding, Settings};
use skein_topology::{Cpus, Level, Source, Topology, allowed_cpus};

use crate::flags::{Count, apply, lower, value};
use crate::options::Options;
use crate::pins::{self, Pin, Pinning};
use crate::program::Recipe;

/// How a host places its ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Policy {
    pub bind: Bind,
    /// How many objects each rank is bound to.
    pub units: usize,
    pub map: Option<Map>,
    /// How many objects of the map the launcher's host has, if the ranks of each host were counted from that.
    pub assumed_objects: Option<usize>,
    pub pinning: Pinning,
    pub ranking: Option<Ranking>,
    pub gpus: Option<GpuShare>,
    hwloc: PathBuf,
}

/// How many of its host's GPUs a rank gets.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum GpuShare {
    Even,
    Each(usize),
}

/// The order in which ranks are numbered, once their places are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ranking {
    /// Host by host.
    Slot,
    /// One on each host in turn.
    Node,
    /// Host by host, and there along the CPUs.
    Fill,
    /// Host by host, and there one on each of these objects in turn.
    Round(Level),
    /// One on each object of the map in turn, through all hosts.
    Span,
}

/// The slots of a host whose number is not given.
#[derive(Clone, Copy, Debug)]
pub enum Slots {
    Count(usize),
    Each(Level),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Bind {
    /// An even share of the CPUs.
    Auto,
    None,
    To(Level),
}

/// The objects to which ranks are dealt.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Map {
    pub level: Level,
    /// So many neighbours count as one object.
    pub span: usize,
    /// Each object gets so many ranks in a row. Otherwise they get one in turn, while they have room.
    pub ranks_each: Option<usize>,
}

impl From<Binding> for Bind {
    fn from(binding: Binding) -> Self {
        match binding {
            Binding::Auto => Self::Auto,
            Binding::None => Self::None,
            Binding::Thread => Self::To(Level::Thread),
            Binding::Core => Self::To(Level::Core),
            Binding::L1 => Self::To(Level::L1),
            Binding::L2 => Self::To(Level::L2),
            Binding::L3 => Self::To(Level::L3),
            Binding::Numa => Self::To(Level::Numa),
            Binding::Socket => Self::To(Level::Package),
        }
    }
}

impl Policy {
    pub fn new(options: &Options, settings: &Settings) -> Self {
        let bind = options.binding.unwrap_or(settings.launcher.bind).into();
        // Taking the objects in their order is what happens without a map, where other jobs are avoided too.
        let is_plain = |map: &Map| {
            let is_same = bind == Bind::To(map.level) || (bind == Bind::Auto && map.level >= Level::Core);
            is_same && map.span == 1 && map.ranks_each.is_none()
        };
        let (map, hwloc) = (options.map.filter(|map| !is_plain(map)), settings.startup.hwloc.clone());
        let mut pinning = options.pinning.clone();
        // A host's share gets those of its own ranks.
        pinning.pins.retain(|_| options.pins_by_rank.is_empty());
        Self {
            bind,
            units: options.units_per_rank,
            map,
            assumed_objects: None,
            pinning,
            ranking: options.ranking,
            gpus: options.gpus,
            hwloc,
        }
    }

    /// Whether it names objects that only hwloc knows.
    pub fn needs_hwloc(&self) -> bool {
        matches!(self.bind, Bind::To(level) if level < Level::Core)
            || self.map.is_some_and(|map| map.level < Level::Core)
            || matches!(self.ranking, Some(Ranking::Round(level)) if level < Level::Core)
            || self.pinning.all().any(Pin::names_sockets)
    }

    /// This host's topology, or why there is none. Only the first call reads it, by the variables of `recipe`.
    pub fn topology(&self, recipe: &Recipe, with_nics: bool) -> &'static Result<Topology, String> {
        static TOPOLOGY: OnceLock<Result<Topology, String>> = OnceLock::new();
        TOPOLOGY.get_or_init(|| source(recipe).read(&self.hwloc, with_nics))
    }

    /// The ranks of a host under `ppr`, if it is like this one.
    pub fn count_ranks_per_host(&mut self, recipe: &Recipe, with_nics: bool) -> Result<Option<usize>, String> {
        let Some(Map { level, ranks_each: Some(each), .. }) = self.map else { return Ok(None) };
        let objects = self.count(level, recipe, with_nics);
        let objects =
            objects.map_err(|why| format!("ppr cannot count this host's objects, so give -ppn too: {why}"))?;
        self.assumed_objects = Some(objects);
        Ok(Some(each * objects))
    }

    /// How many objects of this host the job may use.
    pub fn count(&self, level: Level, recipe: &Recipe, with_nics: bool) -> Result<usize, String> {
        let topology = match self.topology(recipe, with_nics) {
            Ok(topology) => topology,
            Err(_) if level >= Level::Core => &Topology::of_cores(&allowed_cpus()),
            Err(why) => return Err(why.clone()),
        };
        let cpus = usable_cpus(topology);
        let within =
            self.pinning.within.as_ref().and_then(|pin| pin.resolve(topology, &cpus, self.pinning.unit(), 0).ok());
        Ok(topology.objects(level, &within.unwrap_or(cpus)).len().max(1))
    }
}

pub fn source(recipe: &Recipe) -> Source {
    Source::new(|name| recipe.variable(name))
}

/// Those that this process inherited, or all of a pretend machine.
pub fn usable_cpus(topology: &Topology) -> Cpus {
    let allowed = allowed_cpus();
    topology.cpus().filter(|cpu| topology.is_pretend || allowed.contains(cpu)).collect()
}

/// Our word for what another launcher calls otherwise.
fn usual_word(word: &str) -> &str {
    match word {
        "package" | "l4cache" | "l4dcache" | "l4ucache" | "l5cache" | "l5dcache" | "l5ucache" => "socket",
        "thread" | "pu" => "hwthread",
        "numanode" => "numa",
        "l1" | "l1dcache" | "l1icache" | "l1ucache" => "l1cache",
        "l2" | "l2dcache" | "l2icache" | "l2ucache" => "l2cache",
        "l3" | "l3dcache" | "l3icache" | "l3ucache" => "l3cache",
        "machine" | "board" => "none",
        other => other,
    }
}

fn level_named(word: &str) -> Option<Level> {
    match Binding::parse(usual_word(word))?.into() {
        Bind::To(level) => Some(level),
        _ => None,
    }
}

/// Whether Hydra would take this for a device, such as `gpu`, `ib0` or `pci`.
fn is_device(word: &str) -> bool {
    ["pci", "gpu", "ib", "en", "eth", "hfi", "hsn"].contains(&word.trim_end_matches(|last: char| last.is_ascii_digit()))
}

/// Reads a number, or a word such as `cores`.
pub fn slots(text: &OsStr) -> Result<Slots, String> {
    let level = level_named(lower(text).trim_end_matches('s'));
    let wrong = |why| format!("{why}, or cores, hwthreads, numas or sockets");
    level.map(Slots::Each).map_or_else(|| value::<Count>(text).map(Slots::Count).map_err(wrong), Ok)
}

/// `-bind-to`
pub fn bind(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = lower(&values[0]);
    if let Some(lists) = text.strip_prefix("user:") {
        return pins::to_lists(options, lists.split(','));
    }
    let mut parts = text.split([':', ',']).map(str::trim);
    options.pinning.pins.clear();
    let binding = match parts.next().unwrap_or_default() {
        "rr" => {
            options.pinning.pins.push(Pin::InTurn);
            Binding::Auto
        }
        "cpu-list" | "cpulist" => Binding::Auto,
        word if is_device(word) => {
            options.note(format!("-bind-to {word} has no effect: ranks get their usual share of the CPUs"));
            return Ok(());
        }
        word => value::<Binding>(usual_word(word))?,
    };
    for part in parts {
        match part {
            "overload-allowed" | "overload" | "no-overload" | "if-supported" => {}
            "report" => options.report_bindings = true,
            "ordered" => options.is_pinned_in_order = true,
            count => options.units_per_rank = value::<Count>(count)?,
        }
    }
    options.binding = Some(binding);
    Ok(())
}

/// `--map-by`
pub fn map(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy();
    let (mut words, mut file) = (Vec::new(), None);
    for part in text.split(':') {
        match part.split_once('=').map(|(key, value)| (lower(key.as_ref()), value.trim())) {
            Some((key, path)) if key == "file" => file = Some(path),
            Some((key, cores)) if key == "pe-list" => apply(options, "--cpu-set", cores)?,
            _ => words.extend(part.split(',').map(|word| lower(word.as_ref()))),
        }
    }
    let mut parts = Vec::from_iter(words.iter().map(String::as_str).filter(|word| !word.is_empty()));
    if parts.first() == Some(&"ppr") {
        let wrong =
            || format!("is {text:?}, but must be ppr:N:WHAT, where WHAT is node, socket, numa, l3cache or core");
        let [_, count, what, ..] = parts[..] else { return Err(wrong()) };
        let ranks_each = Some(value::<Count>(count)?);
        match what {
            "node" => options.ranks_per_host = ranks_each,
            _ => options.map = Some(Map { level: level_named(what).ok_or_else(wrong)?, span: 1, ranks_each }),
        }
        parts.drain(..3);
    }
    for part in parts {
        if let Some(count) = part.strip_prefix("pe=") {
            (options.units_per_rank, options.has_pe) = (value::<Count>(count)?, true);
        } else if let Some(level) = level_named(part) {
            options.map = Some(Map { level, span: 1, ranks_each: None });
        } else if let Some(map) =
            options.map.as_mut().filter(|_| part.starts_with(|first: char| first.is_ascii_digit()))
        {
            map.span = value::<Count>(part)?;
        } else {
            map_by_word(options, part, file)?;
        }
    }
    options.is_mapped |= !(text.starts_with(':') || text.starts_with("pe="));
    Ok(())
}

fn map_by_word(options: &mut Options, word: &str, file: Option<&str>) -> Result<(), String> {
    match word {
        "node" => options.is_cyclic = true,
        "span" => {
            options.is_cyclic = true;
            options.ranking.get_or_insert(Ranking::Span);
        }
        "seq" => {
            options.spread.is_sequential = true;
            file.map_or(Ok(()), |file| apply(options, "-hostfile", file))?;
        }
        "rankfile" => apply(options, "--rankfile", file.ok_or("rankfile needs a file, as in rankfile:FILE=ranks")?)?,
        "nolocal" => options.spread.avoids_here = true,
        "nooversubscribe" => options.spread.is_strict = Some(true),
        "oversubscribe" => options.spread.is_strict = Some(false),
        "hwtcpus" => options.pinning.counts_threads = true,
        "corecpus" => options.pinning.counts_threads = false,
        "ordered" => options.is_pinned_in_order = true,
        "display" => options.shown.map = true,
        "slot" | "machine" | "board" | "noinherit" => {}
        _ => options.note(format!("--map-by {word} has no effect")),
    }
    Ok(())
}

/// `--rank-by`
pub fn rank_by(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = lower(&values[0]);
    let wrong = || format!("is {text:?}, but must be slot, node, fill, span, or an object such as core");
    options.ranking = Some(match text.rsplit(':').next().unwrap_or_default().trim() {
        "slot" | "board" => Ranking::Slot,
        "node" => Ranking::Node,
        "fill" | "core" | "hwthread" => Ranking::Fill,
        "span" => Ranking::Span,
        word => Ranking::Round(level_named(word).ok_or_else(wrong)?),
    });
    Ok(())
}

/// Settles what depends on several flags, in whichever order they came.
pub fn complete(options: &mut Options) {
    if options.has_pe {
        let in_threads = options.pinning.counts_threads || options.map.is_some_and(|map| map.level == Level::Thread);
        options.binding.get_or_insert(if in_threads { Binding::Thread } else { Binding::Core });
    }
    if options.is_pinned_in_order {
        options.pinning.order();
    }
}
