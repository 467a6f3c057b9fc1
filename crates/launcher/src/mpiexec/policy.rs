//! What `-bind-to` and `--map-by` ask of each host, in Open MPI's and Hydra's spellings.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use skein_settings::kind::Kind;
use skein_settings::{Binding, Settings};
use skein_topology::{Cpus, Level, Source, Topology, allowed_cpus};

use crate::flags::{Count, value};
use crate::options::Options;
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
    hwloc: PathBuf,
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
        Self { bind, units: options.units_per_rank, map, assumed_objects: None, hwloc }
    }

    /// Whether it names objects that only hwloc knows.
    pub fn needs_hwloc(&self) -> bool {
        matches!(self.bind, Bind::To(level) if level < Level::Core)
            || self.map.is_some_and(|map| map.level < Level::Core)
    }

    /// This host's topology, or why there is none. Only the first call reads it, by the variables of `recipe`.
    pub fn topology(&self, recipe: &Recipe, with_nics: bool) -> &'static Result<Topology, String> {
        static TOPOLOGY: OnceLock<Result<Topology, String>> = OnceLock::new();
        TOPOLOGY.get_or_init(|| source(recipe).read(&self.hwloc, with_nics))
    }

    /// The ranks of a host under `ppr`. Hosts are dealt their ranks before they are reached, so they are taken to be
    /// like this one.
    pub fn count_ranks_per_host(&mut self, recipe: &Recipe, with_nics: bool) -> Result<Option<usize>, String> {
        let Some(Map { level, ranks_each: Some(each), .. }) = self.map else { return Ok(None) };
        let topology = match self.topology(recipe, with_nics) {
            Ok(topology) => topology,
            Err(_) if level >= Level::Core => &Topology::of_cores(&allowed_cpus()),
            Err(why) => return Err(format!("ppr cannot count this host's objects, so give -ppn too: {why}")),
        };
        let objects = topology.objects(level, &usable_cpus(topology)).len().max(1);
        self.assumed_objects = Some(objects);
        Ok(Some(each * objects))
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
        "package" => "socket",
        "thread" | "pu" => "hwthread",
        "numanode" => "numa",
        "l1" | "l1dcache" | "l1ucache" => "l1cache",
        "l2" | "l2dcache" | "l2ucache" => "l2cache",
        "l3" | "l3dcache" | "l3ucache" => "l3cache",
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

/// `-bind-to`
pub fn bind(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy().to_lowercase();
    let mut parts = text.split([':', ',']).map(str::trim);
    options.binding = Some(value::<Binding>(usual_word(parts.next().unwrap_or_default()))?);
    for part in parts.filter(|part| !["overload-allowed", "if-supported"].contains(part)) {
        options.units_per_rank = value::<Count>(part)?;
    }
    Ok(())
}

/// `--map-by`
pub fn map(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy().to_lowercase();
    let mut parts = Vec::from_iter(text.split([':', ',']).map(str::trim));
    if parts[0] == "ppr" {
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
    let mut has_pe = false;
    for &part in &parts {
        if let Some(count) = part.strip_prefix("pe=") {
            (options.units_per_rank, has_pe) = (value::<Count>(count)?, true);
        } else if let Some(level) = level_named(part) {
            options.map = Some(Map { level, span: 1, ranks_each: None });
        } else if let Some(map) =
            options.map.as_mut().filter(|_| part.starts_with(|first: char| first.is_ascii_digit()))
        {
            map.span = value::<Count>(part)?;
        } else if part == "node" {
            options.is_cyclic = true;
        } else if !["slot", "machine", "board", "oversubscribe", "hwtcpus", "corecpus"].contains(&part) {
            options.note(format!("--map-by {part} has no effect"));
        }
    }
    if has_pe {
        let in_threads = parts.contains(&"hwtcpus") || options.map.is_some_and(|map| map.level == Level::Thread);
        options.binding.get_or_insert(if in_threads { Binding::Thread } else { Binding::Core });
    }
    Ok(())
}
