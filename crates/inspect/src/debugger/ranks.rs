//! Sets of ranks, as the user types and reads them.

use std::collections::{BTreeMap, BTreeSet};

use skein_engine::diagnosis::runs;

/// As `0-3,7`.
pub fn text(ranks: impl IntoIterator<Item = u32>) -> String {
    runs(&Vec::from_iter(BTreeSet::from_iter(ranks))).join(",")
}

/// Reads `0-3,7` or `all`, of the ranks that are `known`.
pub fn parse(list: &str, known: &BTreeSet<u32>) -> Result<BTreeSet<u32>, String> {
    if list.eq_ignore_ascii_case("all") {
        return Ok(known.clone());
    }
    let mut ranks = BTreeSet::new();
    for part in list.split([',', ' ', '\t']).filter(|part| !part.is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let range = first.parse().ok().zip(last.parse().ok()).filter(|(first, last)| first <= last);
        let (first, last): (u32, u32) =
            range.ok_or_else(|| format!("{part:?} is no rank or range; try 0-3,7 or all"))?;
        if let Some(rank) = [first, last].into_iter().find(|rank| !known.contains(rank)) {
            return Err(format!("there is no rank {rank} here, only {}", text(known.iter().copied())));
        }
        ranks.extend(known.range(first..=last));
    }
    if ranks.is_empty() { Err("name some ranks, as in 0-3,7 or all".into()) } else { Ok(ranks) }
}

/// Gives each different answer once, with its ranks before each line.
pub fn merge(answers: BTreeMap<u32, String>) -> String {
    let mut by_text = BTreeMap::<_, Vec<_>>::new();
    answers.into_iter().for_each(|(rank, answer)| by_text.entry(answer).or_default().push(rank));
    let by_ranks = BTreeMap::from_iter(by_text.into_iter().map(|(answer, ranks)| (ranks, answer)));
    let mut merged = String::new();
    for (ranks, answer) in by_ranks {
        let ranks = text(ranks);
        merged.extend(answer.lines().map(|line| format!("[{ranks}] {line}\n")));
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_they_are_written() {
        let known = BTreeSet::from_iter(0..8);
        for (list, same) in [("0-3,7", "0-3,7"), ("7, 2 1,", "1-2,7"), ("ALL", "0-7"), ("4-4", "4")] {
            assert_eq!(text(parse(list, &known).unwrap()), same);
        }
        for (list, why) in
            [("3-1", "no rank or range"), ("-1", "no rank or"), ("0-4000000000", "only 0-7"), (",", "name")]
        {
            assert!(parse(list, &known).unwrap_err().contains(why), "{list}");
        }
    }

    #[test]
    fn equal_answers_are_merged_in_the_order_of_ranks() {
        let answers = [(0, "x = 3"), (1, "x = 3"), (2, "a\nb\n"), (3, ""), (4, "x = 3")];
        assert_eq!(merge(answers.map(|(rank, it)| (rank, it.into())).into()), "[0-1,4] x = 3\n[2] a\n[2] b\n");
    }
}
