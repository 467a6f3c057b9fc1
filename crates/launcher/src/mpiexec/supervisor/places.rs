//! Tells where ranks have failed. Those with the same last words are listed once.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use skein_engine::diagnosis::runs;

use super::Supervisor;
use crate::protocol::Order;

/// How long the first failure waits for others, while any rank is left.
const GATHERING: Duration = Duration::from_secs(1);

/// How many different places are told at a time, and how many runs of ranks for each.
const MOST_PLACES: usize = 8;
const MOST_RUNS: usize = 12;

#[derive(Default)]
pub struct Places {
    /// Last words, and the processes of one job that have left them.
    untold: Vec<(Vec<u8>, Vec<usize>)>,
    pub deadline: Option<Instant>,
}

impl Supervisor {
    pub(super) fn note_last_words(&mut self, process: usize, words: Vec<u8>) {
        if words.is_empty() || (self.options.is_abort_silent && words.starts_with(b"\"called MPI_Abort")) {
            return;
        }
        let job = |process: usize| self.server.place(process).0;
        match self.places.untold.iter_mut().find(|(known, others)| *known == words && job(others[0]) == job(process)) {
            Some((_, others)) => others.push(process),
            None => self.places.untold.push((words, vec![process])),
        }
        self.places.deadline.get_or_insert(Instant::now() + GATHERING);
    }

    /// A host that has run the program finds its lines, so this comes before the agents are sent home.
    pub(super) fn advance_places(&mut self, now: Instant) {
        if self.places.deadline.take_if(|time| *time <= now || self.server.living() == 0).is_none() {
            return;
        }
        let mut by_host = BTreeMap::<_, Vec<_>>::new();
        for (words, processes) in std::mem::take(&mut self.places.untold).into_iter().take(MOST_PLACES) {
            let mut ranks = Vec::from_iter(processes.iter().map(|process| self.server.place(*process).1 as u32));
            ranks.sort();
            let mut runs = runs(&ranks);
            if runs.len() > MOST_RUNS {
                runs.splice(MOST_RUNS.., [format!("... ({} in all)", ranks.len())]);
            }
            let job = Some(self.server.place(processes[0]).0).filter(|job| *job > 0);
            let job = job.map(|job| format!(" of spawned job {job}")).unwrap_or_default();
            let who = format!("rank{} {}{job}", if ranks.len() == 1 { "" } else { "s" }, runs.join(", "));
            by_host.entry(self.server.host(processes[0])).or_default().push((who, words));
        }
        by_host.into_iter().for_each(|(host, failures)| self.order(host, Order::Explain(failures)));
    }
}
