//! Chooses each call's algorithm, from facts that are equal on all ranks: the collective, bytes, the number of ranks,
//! and where they run.
//!
//! Ranks that chose differently would hang, so start-up compares every rank's [`fingerprint`].

mod builtin;
mod names;
mod table;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) use builtin::FLAT_RANKS;
pub use names::{Algorithm, Collective};
use skein_settings::Coll;
pub use table::Table;

use crate::base::error::Result;
use crate::error;
use crate::runtime::digest;

/// An algorithm for calls up to a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub max_ranks: usize,
    /// The bytes of one rank's block, or of the vector of a reduction or broadcast.
    pub max_bytes: usize,
    pub algorithm: Algorithm,
}

impl Rule {
    fn always(algorithm: Algorithm) -> Self {
        Self { max_ranks: usize::MAX, max_bytes: usize::MAX, algorithm }
    }
}

/// The rules in force: what is forced, then the tuned table, then the built-in one.
#[derive(Debug)]
pub struct Selection {
    /// Each collective's last rule takes every call and needs no shared memory.
    rules: Table,
    /// The same for teams that span nodes, by whether their layout is compact.
    across_nodes: [Table; 2],
    /// The same for many ranks on a crowded node.
    crowded: Table,
    /// The tuned table's file, if one is in use.
    pub file: Option<PathBuf>,
}

impl Selection {
    /// The selection that `settings` ask for, or what is wrong with them.
    pub fn of(settings: &Coll) -> std::result::Result<Self, String> {
        let file = settings.coll_table.clone().or_else(|| Table::default_path().filter(|path| path.exists()));
        let file = file.filter(|_| settings.coll_selection);
        let tuned = file.as_deref().map(Table::load).transpose()?.unwrap_or_default();
        Self::with_table(settings, &tuned, file)
    }

    /// The selection of a user who has set and tuned nothing.
    #[cfg(test)]
    pub fn built_in() -> Self {
        let settings = skein_settings::Reading::of(std::iter::empty::<(&str, &str)>()).settings.coll;
        Self::with_table(&settings, &Table::default(), None).unwrap()
    }

    fn with_table(settings: &Coll, tuned: &Table, file: Option<PathBuf>) -> std::result::Result<Self, String> {
        let mut all_forced = Table::default();
        for item in settings.coll_force.rsplit(',').filter(|item| !item.trim().is_empty()) {
            let (collective, algorithm) = forced(item).map_err(|what| format!("SKEIN_COLL_FORCE: {what}"))?;
            all_forced.push(collective, Rule::always(algorithm));
        }
        let (mut rules, mut across_nodes, mut crowded) = <(Table, [Table; 2], Table)>::default();
        for collective in Collective::ALL {
            let plain = || vec![Rule::always(collective.algorithms()[0])];
            let rest = if settings.coll_selection { builtin::rules(collective) } else { plain() };
            let (forced, tuned) = (all_forced.rules(collective), tuned.rules(collective));
            // Tuning measures one node. Only rules that name an algorithm of two levels were written for several.
            let is_settled = !settings.coll_selection || tuned.iter().any(|rule| rule.algorithm.has_levels());
            for rule in [forced, tuned, &rest].concat().into_iter().filter(|rule| !rule.algorithm.has_levels()) {
                rules.push(collective, rule);
            }
            for (table, is_compact) in across_nodes.iter_mut().zip([false, true]) {
                let levels = if is_settled { Vec::new() } else { builtin::rules_across_nodes(collective, is_compact) };
                let all = [forced, &levels, tuned, &rest].concat().into_iter();
                all.filter(|rule| !rule.algorithm.is_shared()).for_each(|rule| table.push(collective, rule));
            }
            let frugal = if settings.coll_selection { builtin::rules_when_crowded(collective) } else { Vec::new() };
            for rule in [forced, tuned, &frugal, &rest].concat().into_iter().filter(|it| !it.algorithm.has_levels()) {
                crowded.push(collective, rule);
            }
        }
        Ok(Self { rules, across_nodes, crowded, file })
    }

    #[inline]
    fn fitting(&self, collective: Collective, ranks: usize, bytes: usize) -> impl Iterator<Item = Algorithm> {
        let rules = self.rules.rules(collective).iter();
        rules.filter(move |rule| ranks <= rule.max_ranks && bytes <= rule.max_bytes).map(|rule| rule.algorithm)
    }

    /// The algorithm for a call that can use shared memory.
    #[inline]
    pub fn best(&self, collective: Collective, ranks: usize, bytes: usize) -> Algorithm {
        self.fitting(collective, ranks, bytes).next().expect("the last rule takes every call")
    }

    /// The algorithm for a call that cannot.
    pub fn by_messages(&self, collective: Collective, ranks: usize, bytes: usize) -> Algorithm {
        let mut fitting = self.fitting(collective, ranks, bytes);
        fitting.find(|algorithm| !algorithm.is_shared()).expect("the last rule needs no shared memory")
    }

    /// Like [`Selection::by_messages`], for many ranks on a node where they outnumber the CPUs.
    pub fn when_crowded(&self, collective: Collective, ranks: usize, bytes: usize) -> Algorithm {
        let fits = |rule: &&Rule| ranks <= rule.max_ranks && bytes <= rule.max_bytes && !rule.algorithm.is_shared();
        self.crowded.rules(collective).iter().find(fits).expect("the last rule takes every call").algorithm
    }

    /// Like [`Selection::best`], for such ranks.
    pub fn best_when_crowded(&self, collective: Collective, ranks: usize, bytes: usize) -> Algorithm {
        let fits = |rule: &&Rule| ranks <= rule.max_ranks && bytes <= rule.max_bytes;
        self.crowded.rules(collective).iter().find(fits).expect("the last rule takes every call").algorithm
    }

    /// The algorithm for a team that spans nodes. A rule for `two_level` goes by the bytes of a leader.
    pub fn across_nodes(
        &self,
        collective: Collective,
        (ranks, is_compact): (usize, bool),
        (bytes, of_leader): (usize, usize),
    ) -> Algorithm {
        let fits = |rule: &&Rule| {
            ranks <= rule.max_ranks
                && rule.max_bytes >= if rule.algorithm == Algorithm::TwoLevel { of_leader } else { bytes }
        };
        let rules = self.across_nodes[usize::from(is_compact)].rules(collective);
        rules.iter().find(fits).expect("the last rule takes every call").algorithm
    }

    /// The rules that decide some call on `ranks` ranks.
    fn reachable(&self, collective: Collective, ranks: usize) -> impl Iterator<Item = Rule> {
        let mut covered = None;
        self.rules.rules(collective).iter().copied().filter(move |rule| {
            let decides = ranks <= rule.max_ranks && Some(rule.max_bytes) > covered;
            covered = if decides { Some(rule.max_bytes) } else { covered };
            decides
        })
    }

    /// Whether `ranks` ranks run the collective in shared memory at any size.
    pub fn ever_shares(&self, collective: Collective, ranks: usize) -> bool {
        self.reachable(collective, ranks).any(|rule| rule.algorithm.is_shared())
    }

    /// What [`Selection::best`] gives on `ranks` ranks, by rising size.
    pub fn choices(&self, collective: Collective, ranks: usize) -> Vec<Rule> {
        let mut choices: Vec<Rule> = Vec::new();
        for rule in self.reachable(collective, ranks) {
            choices.pop_if(|last| last.algorithm == rule.algorithm);
            choices.push(rule);
        }
        choices
    }
}

fn forced(item: &str) -> std::result::Result<(Collective, Algorithm), String> {
    let (collective, algorithm) =
        item.split_once('=').ok_or_else(|| format!("{:?} is not of the form collective=algorithm", item.trim()))?;
    let collective = Collective::named(collective)?;
    Ok((collective, collective.algorithm_named(algorithm)?))
}

static SELECTION: LazyLock<std::result::Result<Selection, String>> =
    LazyLock::new(|| Selection::of(&skein_settings::get().coll));

/// Loads this process's selection and digests its rules. Start-up calls this before any collective, and stops the job
/// if it fails or if two ranks' digests differ.
pub fn fingerprint() -> Result<u64> {
    let selection = SELECTION.as_ref().map_err(|what| error!(Other, "{what}"))?;
    let [scattered, compact] = &selection.across_nodes;
    let tables = [&selection.rules, scattered, compact, &selection.crowded].map(Table::to_string);
    Ok(digest(&tables.each_ref().map(String::as_bytes)))
}

/// This process's selection.
#[inline]
pub(super) fn current() -> &'static Selection {
    SELECTION.as_ref().expect("start-up has loaded the selection")
}

static USES: [[AtomicU64; Algorithm::COUNT]; Collective::COUNT] =
    [const { [const { AtomicU64::new(0) }; Algorithm::COUNT] }; Collective::COUNT];

/// Counts a call. It takes no locked instruction, so threads that count at the same moment may lose a call.
#[inline]
pub(super) fn count_use(collective: Collective, algorithm: Algorithm) {
    let uses = &USES[collective as usize][algorithm as usize];
    uses.store(uses.load(Relaxed) + 1, Relaxed);
}

/// How often this process has run `collective` by `algorithm` on intracommunicators, its own use included.
pub fn uses(collective: Collective, algorithm: Algorithm) -> u64 {
    USES[collective as usize][algorithm as usize].load(Relaxed)
}

/// The sum of all [`uses`].
pub fn all_uses() -> u64 {
    USES.as_flattened().iter().map(|uses| uses.load(Relaxed)).sum()
}

#[cfg(test)]
mod tests {
    use skein_settings::Reading;

    use super::*;
    use {Algorithm::*, Collective::*};

    fn selection(variables: &[(&str, &str)]) -> std::result::Result<Selection, String> {
        Selection::of(&Reading::of(variables.iter().copied()).settings.coll)
    }

    #[test]
    fn built_in_rules_name_real_algorithms_and_take_every_call() {
        for collective in Collective::ALL {
            let rules = builtin::rules(collective);
            assert!(rules.iter().all(|rule| collective.algorithms().contains(&rule.algorithm)), "{collective:?}");
            let last = rules[rules.len() - 1];
            assert!(last == Rule::always(last.algorithm) && !last.algorithm.is_shared(), "{collective:?}");
        }
    }

    #[test]
    fn selection_off_is_plain_unless_forced() {
        let forced = "barrier=tree, Allreduce = HALVING,,barrier=sense";
        let off = selection(&[("SKEIN_COLL_SELECTION", "off"), ("SKEIN_COLL_FORCE", forced)]).unwrap();
        assert_eq!(off.best(Alltoall, 2, 8), Pairwise);
        assert!(!off.ever_shares(Alltoall, 2));
        assert_eq!(off.best(Allreduce, 2, 8), Halving);
        assert_eq!((off.best(Barrier, 9, 0), off.by_messages(Barrier, 9, 0)), (Sense, Tree));
    }

    #[test]
    fn a_tuned_table_comes_before_the_built_in_one() {
        let path = std::env::temp_dir().join(format!("skein-table-{}.toml", std::process::id()));
        std::fs::write(&path, "version = 1\nrules.scatter = [{ max_ranks = 4, max_bytes = 99, algorithm = 'tree' }]")
            .unwrap();
        let tuned = selection(&[("SKEIN_COLL_TABLE", path.to_str().unwrap())]).unwrap();
        std::fs::remove_file(&path).unwrap();
        assert_eq!(
            [(4, 99), (5, 99), (4, 100)].map(|(ranks, bytes)| tuned.best(Scatter, ranks, bytes)),
            [Tree, Shared, Shared]
        );
        assert_eq!(tuned.choices(Scatter, 4).iter().map(|rule| rule.max_bytes).collect::<Vec<_>>(), [99, usize::MAX]);
    }

    #[test]
    fn across_nodes_two_levels_yield_to_force_and_to_rules_that_name_them() {
        let table = "version = 1\nrules.bcast = [{ algorithm = 'direct' }]\n\
            rules.allreduce = [{ max_bytes = 9, algorithm = 'two_level' }, { algorithm = 'tree' }]";
        let path = std::env::temp_dir().join(format!("skein-levels-{}.toml", std::process::id()));
        std::fs::write(&path, table).unwrap();
        let forced = ("SKEIN_COLL_FORCE", "reduce=halving,alltoall=two_level,allgather=shared");
        let tuned = selection(&[("SKEIN_COLL_TABLE", path.to_str().unwrap()), forced]).unwrap();
        std::fs::remove_file(&path).unwrap();
        let across = |collective, bytes| tuned.across_nodes(collective, (4, false), bytes);
        assert_eq!([across(Bcast, (8, 8)), tuned.best(Bcast, 4, 8)], [TwoLevel, Direct]);
        assert_eq!([across(Allreduce, (8, 8)), across(Allreduce, (8, 16))], [TwoLevel, Tree]);
        assert_eq!([across(Reduce, (8, 8)), across(Allgather, (8, 16))], [Halving, TwoLevel]);
        assert_eq!([across(Alltoall, (8, usize::MAX)), tuned.best(Alltoall, 4, 8)], [TwoLevel, Shared]);
        let off = selection(&[("SKEIN_COLL_SELECTION", "off")]).unwrap();
        assert_eq!(off.across_nodes(Barrier, (4, false), (0, 0)), Dissemination);
    }

    #[test]
    fn a_crowd_takes_trees_unless_forced() {
        let forced = selection(&[("SKEIN_COLL_FORCE", "barrier=dissemination,allreduce=shared")]).unwrap();
        assert_eq!(forced.when_crowded(Barrier, 200, 0), Dissemination);
        assert_eq!([8, 1 << 20].map(|bytes| forced.when_crowded(Allreduce, 200, bytes)), [Tree, Halving]);
    }

    #[test]
    fn mistakes_name_their_cause() {
        for (variable, value, cause) in [
            ("SKEIN_COLL_FORCE", "ring", "collective=algorithm"),
            ("SKEIN_COLL_FORCE", "bcats=tree", "\"bcats\" is not a collective"),
            ("SKEIN_COLL_FORCE", "bcast=ring", "tree, direct, scatter_allgather, shared"),
            ("SKEIN_COLL_TABLE", "/no/such/table", "cannot read the tuning table /no/such/table"),
        ] {
            let what = selection(&[(variable, value)]).unwrap_err();
            assert!(what.contains(cause), "{what}");
        }
    }
}
