//! The lowest rank's part: when to start a wave, and what to make of its answer.

use std::mem;
use std::time::{Duration, Instant};

use skein_settings::OnDeadlock;

use super::wave::{Answer, Signal};
use crate::diagnosis::{Diagnosis, RankState};
use crate::runtime;

/// The exit status of a job that is ended.
const DEADLOCKED: i32 = 1;

/// The time between waves after a report that left the job running. The doubt may go, as when a debugger detaches.
const AFTER_REPORT: Duration = Duration::from_secs(10);

const UNDER_CHECK: &str = "  SKEIN_CHECK makes standard sends and collectives wait for their receivers. If the job runs \
                           without it, the program relies on buffering, which MPI does not promise.\n";

pub(super) struct Judge {
    /// Those that have come in the current wave.
    pub rank_states: Vec<RankState>,
    /// `None` if there is no more to find out.
    next_wave: Option<Instant>,
    /// The last wave showed a deadlock, so the next gathers rank states.
    suspects: bool,
    has_reported: bool,
}

impl Judge {
    pub fn new() -> Self {
        Self { rank_states: Vec::new(), next_wave: Some(Instant::now()), suspects: false, has_reported: false }
    }

    /// That of the next wave, if it is time for one.
    pub fn question(&self) -> Option<Signal> {
        (self.next_wave? <= Instant::now()).then_some(Signal::Question { rank_states: self.suspects })
    }

    /// The `dead` ranks have had no part in it.
    pub fn consider(&mut self, answer: Answer, dead: &[u32]) {
        let mut rank_states = mem::take(&mut self.rank_states);
        let is_confirmed = self.suspects && answer.shows_deadlock();
        self.suspects = !self.suspects && answer.shows_deadlock();
        if is_confirmed {
            rank_states.sort_by_key(|rank_state| rank_state.rank);
            self.pronounce(&mut rank_states, dead);
        }
        let pause = if is_confirmed { AFTER_REPORT } else { skein_settings::get().debugging.deadlock_delay / 8 };
        self.next_wave = self.next_wave.and_then(|_| Instant::now().checked_add(pause));
    }

    fn pronounce(&mut self, ranks: &mut [RankState], dead: &[u32]) {
        let settings = skein_settings::get();
        let doubt = ranks.iter().position(|rank_state| !rank_state.doubts.is_empty());
        let only_reports = settings.debugging.deadlock == OnDeadlock::Report;
        let ends_job = doubt.is_none() && !only_reports;
        if only_reports {
            self.next_wave = None;
        }
        if mem::replace(&mut self.has_reported, true) && !ends_job {
            return;
        }
        RankState::find_lines(ranks);
        let (finding, outcome) = match doubt.map(|index| &ranks[index]) {
            Some(RankState { rank, doubts, .. }) => (
                "probable deadlock: every rank waits, and none can wake another",
                format!("The job goes on, because rank {rank} {}. This is said only once.", doubts.join(" and ")),
            ),
            None => (
                "deadlock: every rank waits, and nothing can wake any of them",
                match only_reports {
                    true => "The job goes on, because SKEIN_DEADLOCK is report.".into(),
                    false => "Ending the job. SKEIN_DEADLOCK=report would leave it for a debugger.".into(),
                },
            ),
        };
        let hint = if settings.tools.makes_sends_synchronous() { UNDER_CHECK } else { "" };
        let losses = match Vec::from_iter(dead.iter().map(u32::to_string)).join(", ") {
            ranks if ranks.is_empty() => ranks,
            ranks => {
                format!("  Dead ranks: {ranks}. A wait for a living rank that has given up needs MPIX_Comm_revoke.\n")
            }
        };
        runtime::report(format_args!("{finding}\n{}{losses}{hint}  {outcome}", Diagnosis::of(ranks)));
        if ends_job {
            runtime::abort(DEADLOCKED);
        }
    }
}
