//! Learns how far away another process's core is, from the time that it takes to load a word that it has written.
//!
//! The topology that the kernel reports will not do, since a virtual machine's host moves its CPUs about.

use std::time::{Duration, Instant};

/// A line comes from a core that shares our last-level cache in about 30 ns, and from another chiplet in about
/// 130 ns, which is no sooner than from memory (AMD EPYC, Zen 3).
const FAR: Duration = Duration::from_nanos(75);

/// How many looks in a row it takes to change the verdict, at most twice over.
const PATIENCE: i8 = 2;

#[derive(Default)]
pub struct Distance {
    last_value: u64,
    /// Above zero if the other core seems far from ours.
    verdict: i8,
}

impl Distance {
    /// Times `load`, which reads the same word in every call, and gives its value.
    pub fn observe(&mut self, load: impl FnOnce() -> u64) -> u64 {
        let (first, second) = (Instant::now(), Instant::now());
        let value = load();
        let took = second.elapsed().saturating_sub(second - first);
        // Only a value that has changed had to come from the other cache.
        if std::mem::replace(&mut self.last_value, value) != value {
            self.verdict = (self.verdict + if took > FAR { 1 } else { -1 }).clamp(1 - PATIENCE, PATIENCE);
        }
        value
    }

    #[inline]
    pub fn is_far(&self) -> bool {
        self.verdict > 0
    }
}
