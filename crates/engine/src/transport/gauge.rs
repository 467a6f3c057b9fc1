//! Finds the cheapest of a few ways to do one job, by timing them while the job is being done.
//!
//! The best way to move data between two cores depends on the processor, on what caches the cores share and on what
//! the program does with the data. A virtual machine's host changes the second of those several times a second.

use std::time::Duration;

/// One use in this many is timed, once the best way is known.
const TIMED_EVERY: u64 = 8;

/// A way that is twice as dear as the best is tried again after twice this many uses, and so on. So trials cost 1 or 2%.
const PATIENCE: u64 = 128;

/// A way seems at most this many times as dear as the best. More is put down to a disturbance.
const MOST_EXCESS: u64 = 6;

pub struct Gauge<const WAYS: usize> {
    ways: [Way; WAYS],
    best: usize,
    uses: u64,
    /// The next use to be timed.
    due: u64,
}

#[derive(Clone, Copy, Default)]
struct Way {
    /// The latest two, in picoseconds for a byte. Zero until it has been timed, which makes it seem the best.
    costs: [u64; 2],
    /// The use that was last timed.
    tried: u64,
}

impl Way {
    /// An interrupt or a page fault only ever adds time, so the lower one counts.
    fn cost(&self) -> u64 {
        self.costs[0].min(self.costs[1])
    }
}

impl<const WAYS: usize> Default for Gauge<WAYS> {
    fn default() -> Self {
        Self { ways: [Way::default(); WAYS], best: 0, uses: 0, due: 0 }
    }
}

impl<const WAYS: usize> Gauge<WAYS> {
    pub fn best(&self) -> usize {
        self.best
    }

    /// The way for one more use, and whether to time it for [`Gauge::record`].
    #[inline]
    pub fn choose(&mut self) -> (usize, bool) {
        self.uses += 1;
        if self.uses < self.due { (self.best, false) } else { (self.choose_to_time(), true) }
    }

    /// The way for a use that cannot be timed.
    pub fn choose_best(&mut self) -> usize {
        self.uses += 1;
        self.best
    }

    fn choose_to_time(&mut self) -> usize {
        let least = self.ways[self.best].cost().max(1);
        // The first uses meet page faults, so trials start close together.
        let patience = |way: &Way| (PATIENCE * way.cost() / least).min(PATIENCE * MOST_EXCESS).min(self.uses / 2);
        let is_due = |index: &usize| {
            let way = &self.ways[*index];
            *index != self.best && self.uses - way.tried >= patience(way).max(TIMED_EVERY)
        };
        let index = (0..WAYS).find(is_due).filter(|_| least > 1).unwrap_or(self.best);
        (self.ways[index].tried, self.due) = (self.uses, self.uses + TIMED_EVERY);
        index
    }

    /// Notes that `way` took `time` for `bytes`.
    pub fn record(&mut self, way: usize, time: Duration, bytes: usize) {
        let cost = (time.as_nanos() as u64 * 1000 / bytes as u64).max(2);
        let was_best = self.best;
        self.ways[way].costs = [cost, self.ways[way].costs[0]];
        self.best = (0..WAYS).min_by_key(|&index| self.ways[index].cost()).expect("there is a way");
        // A change, or a hint of one, is checked at once.
        let is_doubtful = way == was_best && (0..WAYS).any(|index| index != way && self.ways[index].cost() < cost);
        if self.best != was_best || is_doubtful || self.ways[self.best].cost() == 0 {
            self.due = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The total cost of some uses, each of which is disturbed if `is_disturbed`.
    fn run(gauge: &mut Gauge<3>, costs: [u64; 3], uses: u64, is_disturbed: impl Fn(u64) -> bool) -> u64 {
        let one = |number| {
            let (way, is_timed) = gauge.choose();
            if is_timed {
                gauge.record(way, Duration::from_nanos(costs[way] * if is_disturbed(number) { 50 } else { 1 }), 1000);
            }
            costs[way]
        };
        (0..uses).map(one).sum()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn it_follows_the_cheapest_way_at_little_cost(phases in prop::collection::vec([100..500u64, 100..500, 100..500], 1..5)) {
            let mut gauge = Gauge::default();
            for costs in phases {
                let least = *costs.iter().min().unwrap();
                run(&mut gauge, costs, 2 * PATIENCE * MOST_EXCESS, |_| false);
                prop_assert_eq!(costs[gauge.best()], least);
                prop_assert!(run(&mut gauge, costs, 10_000, |number| number % 101 == 0) < 10_400 * least);
            }
        }
    }
}
