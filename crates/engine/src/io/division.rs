//! How a round of two-phase aggregation divides the file among the aggregators.
//!
//! On Lustre a client locks whole ranges of a server's part of the file, so writers that share a stripe, or even a
//! server, take turns. There the stretches are stripes, and each aggregator keeps to the same servers in every round.

use std::ops::Range;

use super::lustre::Stripes;

/// Stretches start on page boundaries, so that no two aggregators write one page.
const PAGE: usize = 4096;

/// An aggregator holds a stretch twice, so longer stripes are not followed.
const LONGEST_STRIPE: usize = 256 << 20;

/// The stretches of a round: one of `width` bytes for each aggregator in turn, from `start` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Division {
    pub start: usize,
    pub width: usize,
}

impl Division {
    /// The round that takes the first bytes of `rest`. `buffer` is at least a page.
    pub fn new(rest: Range<usize>, aggregators: usize, buffer: usize, stripes: Stripes) -> Self {
        let is_striped = (1..=LONGEST_STRIPE).contains(&stripes.unit);
        let unit = if is_striped { stripes.unit } else { PAGE };
        if is_striped && stripes.servers != 1 {
            return Self { start: rest.start - rest.start % (aggregators * unit), width: unit };
        }
        let start = rest.start - rest.start % unit;
        let even = (rest.end - start).div_ceil(aggregators).next_multiple_of(unit);
        Self { start, width: even.min(buffer / unit * unit).max(unit) }
    }
}

/// The most aggregators, up to `most`, among whom the servers divide evenly or who divide evenly among the servers.
/// That is not worth half of them.
pub(super) fn fitting_aggregators(most: usize, stripes: Stripes) -> usize {
    let fits = |count: &usize| count.is_multiple_of(stripes.servers) || stripes.servers.is_multiple_of(*count);
    (most / 2 + 1..=most).rev().find(fits).unwrap_or(most)
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    const MIB: usize = 1 << 20;

    /// The aggregators that get some of each stripe, when all of `rest` is written.
    fn writers(mut rest: Range<usize>, count: usize, stripes: Stripes) -> BTreeMap<usize, BTreeSet<usize>> {
        let mut writers = BTreeMap::<_, BTreeSet<_>>::new();
        while !rest.is_empty() {
            let Division { start, width } = Division::new(rest.clone(), count, 4 * MIB, stripes);
            assert!((start..start + count * width).contains(&rest.start));
            for offset in (rest.start..rest.end.min(start + count * width)).step_by(PAGE) {
                writers.entry(offset / stripes.unit).or_default().insert((offset - start) / width);
            }
            rest.start = start + count * width;
        }
        writers
    }

    #[test]
    fn no_stripe_has_two_aggregators_and_each_keeps_to_its_servers() {
        for (unit, servers, most) in [(MIB, 4, 4), (MIB, 4, 9), (3 << 16, 12, 5), (16 * MIB, 2, 2), (MIB, 1, 3)] {
            let stripes = Stripes { unit, servers };
            let count = fitting_aggregators(most, stripes);
            let writers = writers(5 * MIB + 123..90 * MIB + 7, count, stripes);
            assert!(writers.values().all(|writers| writers.len() == 1));
            let pairs = BTreeSet::from_iter(writers.iter().map(|(stripe, writers)| (stripe % servers, writers)));
            assert_eq!(pairs.len(), count.max(servers));
        }
    }

    #[test]
    fn without_stripes_the_rest_is_shared_evenly_in_pages_up_to_the_buffer() {
        for stripes in [Stripes::default(), Stripes { unit: 1 << 30, servers: 4 }] {
            assert_eq!(Division::new(5000..30_000, 2, MIB, stripes), Division { start: PAGE, width: 4 * PAGE });
            assert_eq!(Division::new(0..90 * MIB, 2, MIB + 1, stripes), Division { start: 0, width: MIB });
        }
    }

    #[test]
    fn aggregators_fit_the_servers_unless_that_costs_half() {
        let fit = |most, servers| fitting_aggregators(most, Stripes { unit: MIB, servers });
        assert_eq!([fit(10, 4), fit(5, 12), fit(12, 13), fit(7, 1), fit(7, 0), fit(1, 8)], [8, 4, 12, 7, 7, 1]);
    }
}
