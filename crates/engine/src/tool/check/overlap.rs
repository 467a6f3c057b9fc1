//! Whether a receive would write where a pending one may (MPI 4.1 §3.7.2).

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::datatype::Buffer;
use crate::progress::check;
use crate::sys::sync::Mutex;

/// A buffer in more pieces is not checked.
const MOST_RUNS: usize = 1 << 16;

/// By start: the end of each piece of a pending receive's buffer, and that receive in words. No two overlap.
static TAKEN: Mutex<BTreeMap<usize, (usize, Arc<str>)>> = Mutex::new(BTreeMap::new());

/// The memory of a pending receive, by the starts of its pieces. It is free again when this is dropped.
pub struct Lease(Vec<usize>);

impl Lease {
    /// `call` starts the receive that `words` describe. A buffer that is reported gets no lease.
    pub fn take(call: &str, buffer: Buffer, words: String) -> Option<Self> {
        let runs = Vec::from_iter(buffer.footprint().runs(0..buffer.bytes()).take(MOST_RUNS + 1));
        let runs = (runs.len() <= MOST_RUNS).then_some(runs)?;
        let mut taken = TAKEN.lock();
        let clash = |&(start, len): &(usize, usize)| {
            let (&other_start, (other_end, other)) = taken.range(..start.saturating_add(len)).next_back()?;
            (*other_end > start).then(|| (start.max(other_start), other.clone()))
        };
        if let Some((address, other)) = runs.iter().find_map(clash) {
            drop(taken);
            check::finding(format_args!(
                "{call}: the buffer of {words} overlaps that of the pending {other}, at {address:#x}"
            ));
            return None;
        }
        let words = Arc::<str>::from(words);
        taken.extend(runs.iter().map(|&(start, len)| (start, (start.saturating_add(len), words.clone()))));
        Some(Self(runs.into_iter().map(|(start, _)| start).collect()))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut taken = TAKEN.lock();
        self.0.iter().for_each(|start| drop(taken.remove(start)));
    }
}
