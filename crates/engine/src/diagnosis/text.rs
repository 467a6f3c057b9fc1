//! Puts rank states into words.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Display, Formatter};
use std::time::SystemTime;

use super::{Place, Provider, RankState, Wait, cycle};

/// Up to this many ranks are all shown in full.
const FEW_RANKS: usize = 8;

/// In a larger job, so many of those that are at the same place.
const EXAMPLES: usize = 2;

/// The longest cycle, and the most runs of ranks, that are written out.
const LONGEST_LIST: usize = 12;

/// The ranks of one job, in order. Some may be missing. It displays as indented lines.
pub struct Diagnosis<'a> {
    ranks: &'a [RankState],
    is_brief: bool,
    merges: bool,
}

impl<'a> Diagnosis<'a> {
    /// Sums up the ranks of a large job that are at the same place.
    pub fn of(ranks: &'a [RankState]) -> Self {
        Self { ranks, is_brief: ranks.len() > FEW_RANKS, merges: false }
    }

    /// Also gives one entry to the ranks of which the same is to be said.
    pub fn merged(ranks: &'a [RankState]) -> Self {
        Self { merges: true, ..Self::of(ranks) }
    }

    pub fn in_full(ranks: &'a [RankState]) -> Self {
        Self { ranks, is_brief: false, merges: false }
    }

    /// Names the job of some ranks.
    pub fn heading(ranks: &[RankState]) -> String {
        let RankState { program, size, host, .. } = &ranks[0];
        let hosts = BTreeSet::from_iter(ranks.iter().map(|rank_state| &rank_state.host)).len();
        let host = if hosts == 1 { host.clone() } else { format!("{hosts} hosts") };
        let share = if ranks.len() == *size as usize { String::new() } else { format!("{} of ", ranks.len()) };
        printable(&format!("{program}: {share}{size} rank{} on {host}", if *size == 1 { "" } else { "s" }))
    }

    /// For each call in which ranks wait, the others.
    fn latecomers(&self) -> HashMap<&str, Vec<usize>> {
        let mut latecomers = HashMap::new();
        for call in self.ranks.iter().filter_map(RankState::call) {
            let elsewhere = (0..self.ranks.len()).filter(|&other| self.ranks[other].call() != Some(call));
            latecomers.entry(call).or_insert_with(|| elsewhere.collect());
        }
        latecomers
    }

    fn cycle(&self, latecomers: &HashMap<&str, Vec<usize>>) -> Vec<usize> {
        let awaited = |rank_state: &RankState| {
            let needs = rank_state.waits.iter().flat_map(|wait| &wait.needs);
            let places = needs.flat_map(|need| match need.from {
                Provider::Rank(rank) => Vec::from_iter(self.ranks.binary_search_by_key(&rank, |it| it.rank).ok()),
                Provider::Latecomers => {
                    rank_state.call().iter().flat_map(|call| &latecomers[call]).take(LONGEST_LIST).copied().collect()
                }
                Provider::Unknown => Vec::new(),
            });
            places.collect()
        };
        cycle::find(&Vec::from_iter(self.ranks.iter().map(awaited)))
    }

    /// As "rank 3" or "ranks 0-2, 5".
    fn list(&self, places: &[usize]) -> String {
        let ranks = Vec::from_iter(places.iter().map(|&place| self.ranks[place].rank));
        let mut runs = runs(&ranks);
        if runs.len() > LONGEST_LIST {
            runs.splice(LONGEST_LIST.., [format!("... ({} in all)", ranks.len())]);
        }
        format!("rank{} {}", if ranks.len() == 1 { "" } else { "s" }, runs.join(", "))
    }

    /// The lines on some ranks that are alike. `backtraces` has the first rank with each that has been shown.
    fn describe<'b>(
        &'b self,
        alike: &[usize],
        latecomers: &HashMap<&str, Vec<usize>>,
        backtraces: &mut HashMap<&'b Place, u32>,
    ) -> Vec<String> {
        let rank_state = &self.ranks[alike[0]];
        let RankState { rank, pid, host, .. } = rank_state;
        let name = if alike.len() == 1 { format!("rank {rank} (pid {pid} on {host})") } else { self.list(alike) };
        let mut backtrace = |place: &'b Option<Place>| match place.as_ref().filter(|it| !it.backtrace.is_empty()) {
            Some(place) => match backtraces.get(place) {
                Some(first) => vec![format!("    with the same stack as rank {first}")],
                None => {
                    backtraces.insert(place, *rank);
                    place.backtrace.iter().map(|frame| format!("    {frame}")).collect()
                }
            },
            None => Vec::new(),
        };
        let mut text = Vec::new();
        if rank_state.waits.is_empty() {
            text.push(format!("{name}: {}", whereabouts(rank_state)));
            text.extend(backtrace(&rank_state.place));
        }
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        for (index, wait) in rank_state.waits.iter().enumerate() {
            let state = rank_state.state.as_ref().map(|state| format!(", {state}")).unwrap_or_default();
            let since = alike.iter().map(|&other| self.ranks[other].waits[index].since).max().unwrap_or(now);
            text.push(format!("{name}: {} for {} s{state}", place(wait), now.saturating_sub(since)));
            text.extend(backtrace(&wait.place));
            for need in &wait.needs {
                let late = latecomers.get(&*wait.call).filter(|it| need.from == Provider::Latecomers && !it.is_empty());
                let late = late.map(|late| format!(", without {}", self.list(late))).unwrap_or_default();
                text.push(format!("    waits {}{late}", need.text));
            }
        }
        text.extend(rank_state.near_misses.iter().map(|near_miss| format!("    near miss: {near_miss}")));
        text.extend(rank_state.remarks.iter().map(|remark| format!("    {remark}")));
        text
    }

    /// The ranks that get an entry together.
    fn entries(&self) -> Vec<Vec<usize>> {
        let mut entries = HashMap::<_, Vec<usize>>::new();
        for (index, rank_state) in self.ranks.iter().enumerate() {
            let RankState { waits, near_misses, remarks, state, place, .. } = rank_state;
            let needs = |wait: &Wait| Vec::from_iter(wait.needs.iter().map(|need| need.text.clone()));
            let waits = Vec::from_iter(waits.iter().map(|wait| (&wait.call, &wait.place, needs(wait))));
            let key = ((!self.merges).then_some(index), waits, near_misses, remarks, state, place);
            entries.entry(key).or_default().push(index);
        }
        BTreeSet::from_iter(entries.into_values()).into_iter().collect()
    }

    fn describe_cycle(&self, cycle: &[usize]) -> String {
        let mut ranks = Vec::from_iter(cycle.iter().chain(cycle.first()).map(|&it| self.ranks[it].rank.to_string()));
        if ranks.len() > LONGEST_LIST {
            ranks.splice(LONGEST_LIST / 2..ranks.len() - 2, [format!("... ({} ranks in all)", cycle.len())]);
        }
        format!("cycle: rank {}", ranks.join(" -> "))
    }
}

fn place(wait: &Wait) -> String {
    let source = wait.place.as_ref().map(|place| format!(" at {}", place.line)).unwrap_or_default();
    format!("in {}{source}", wait.call)
}

/// Where a rank is, in one phrase.
fn whereabouts(rank_state: &RankState) -> String {
    let source = rank_state.place.as_ref().map(|place| format!("at {}", place.line));
    let parts = Vec::from_iter(rank_state.waits.iter().map(place).chain(source).chain(rank_state.state.clone()));
    if parts.is_empty() { "running".into() } else { parts.join(", ") }
}

/// Ascending ranks, as "0-2" and "5".
pub fn runs(ranks: &[u32]) -> Vec<String> {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect()
}

/// Names come from the program, and must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|it| if it.is_control() { it.escape_default().to_string() } else { it.into() }).collect()
}

impl Display for Diagnosis<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let latecomers = self.latecomers();
        let cycle = self.cycle(&latecomers);
        let mut text = Vec::new();
        let mut shown = HashMap::<_, usize>::new();
        let mut summed_up = HashMap::<_, Vec<usize>>::new();
        let mut backtraces = HashMap::new();
        for entry in self.entries() {
            let (index, rank_state) = (entry[0], &self.ranks[entry[0]]);
            let place = whereabouts(rank_state);
            // A rank with a clue is not hidden behind those that have none.
            let clues = (rank_state.near_misses.is_empty(), rank_state.remarks.is_empty(), cycle.contains(&index));
            let alike = shown.entry((place.clone(), clues)).or_default();
            *alike += 1;
            if self.is_brief && *alike > EXAMPLES {
                summed_up.entry(place).or_default().extend(entry);
            } else {
                text.extend(self.describe(&entry, &latecomers, &mut backtraces));
            }
        }
        let mut summed_up = Vec::from_iter(summed_up);
        summed_up.iter_mut().for_each(|(_, ranks)| ranks.sort());
        summed_up.sort_by_key(|(_, ranks)| ranks[0]);
        text.extend(summed_up.iter().map(|(place, ranks)| format!("{}: also {place}", self.list(ranks))));
        text.extend((!cycle.is_empty()).then(|| self.describe_cycle(&cycle)));
        text.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::Need;
    use super::*;

    fn waiting(rank: u32, call: &str, from: Provider) -> RankState {
        let needs = vec![Need { text: "for it".into(), from }];
        let waits = vec![Wait { call: call.into(), since: u64::MAX, needs, ..Wait::default() }];
        RankState { rank, pid: 100 + rank, host: "h".into(), waits, ..RankState::default() }
    }

    #[test]
    fn thousands_of_ranks_take_a_few_lines_and_the_clue_is_among_them() {
        let in_ring = |rank| waiting(rank, "MPI_Recv", Provider::Rank((rank + 1) % 4000));
        let mut ranks = Vec::from_iter((0..4000).map(in_ring));
        ranks.extend((4000..8000).map(|rank| waiting(rank, "MPI_Finalize", Provider::Latecomers)));
        ranks[77].near_misses.push("a \x1b[2J\nname".into());
        let text = Diagnosis::of(&ranks).to_string();
        assert_eq!(text.lines().count(), 14, "{text}");
        for expected in [
            "rank 77 (pid 177 on h): in MPI_Recv for 0 s\n      waits for it\n      near miss: a \\u{1b}[2J\\nname\n",
            "waits for it, without ranks 0-3999\n",
            "ranks 2-76, 78-3999: also in MPI_Recv\n",
            "ranks 4002-7999: also in MPI_Finalize\n",
            "cycle: rank 0 -> 1 -> 2 -> 3 -> 4 -> 5 -> ... (4000 ranks in all) -> 3999 -> 0\n",
        ] {
            assert!(text.contains(expected), "{expected} is not in {text}");
        }
        assert_eq!(Diagnosis::in_full(&ranks).to_string().lines().count(), 16_002);
    }
}
