//! What the ranks of a job are doing, on all its hosts.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use skein_engine::diagnosis::{Diagnosis, RankState};

use crate::jobs::{Heard, Job};
use crate::wire::{Answer, Request};

/// Writes the diagnosis of some jobs, and says whether any has a rank left. Hosts that take too long are left out.
pub fn show(jobs: Vec<Job>, in_full: bool, patience: Duration, out: &mut impl Write) -> io::Result<bool> {
    let mut is_any_shown = false;
    for job in jobs {
        let (jobs, silent) = survey(job, patience)?;
        for mut ranks in jobs.into_values() {
            ranks.sort_by_key(|rank_state| rank_state.rank);
            let diagnosis = if in_full { Diagnosis::in_full(&ranks) } else { Diagnosis::merged(&ranks) };
            write!(out, "{}\n{diagnosis}", Diagnosis::heading(&ranks))?;
            is_any_shown = true;
        }
        if silent > 0 {
            writeln!(out, "  {silent} of the job's hosts did not answer in {patience:?}")?;
            is_any_shown = true;
        }
    }
    Ok(is_any_shown)
}

/// The ranks of each of a launcher's jobs, and how many hosts have not answered.
fn survey(job: Job, patience: Duration) -> io::Result<(BTreeMap<usize, Vec<RankState>>, usize)> {
    let (mut channel, deadline) = (job.open()?, Instant::now() + patience);
    let (mut jobs, mut answered) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
    channel.send(&Request::Survey);
    while answered.len() < channel.hosts {
        match channel.hear(deadline.saturating_duration_since(Instant::now())) {
            Heard::Answer(Answer::States { host, ranks }) => {
                ranks.into_iter().for_each(|(job, rank_state)| jobs.entry(job).or_default().push(rank_state));
                answered.insert(host);
            }
            Heard::Answer(Answer::Gone { host }) => drop(answered.insert(host)),
            Heard::Answer(_) => {}
            Heard::Nothing => return Ok((jobs, channel.hosts - answered.len())),
            Heard::End => break,
        }
    }
    Ok((jobs, 0))
}
