//! Which of a launcher's jobs are *connected* (MPI 4.1 §11.10.4), so that the failure of one ends the other.
//!
//! Each process of our library says to which jobs it has communicators, by names that the library gives to jobs. Two
//! jobs are connected while each has a process that says so of the other. Where a job has said nothing, as with another
//! MPI library, it is connected to the job that spawned it and to those that it spawns.

use std::collections::{BTreeSet, HashMap, HashSet};

#[derive(Default)]
pub struct Ties(Vec<Job>);

#[derive(Default)]
struct Job {
    parent: Option<usize>,
    name: Option<u64>,
    /// By the name of another job, the processes that are connected to it.
    claims: HashMap<u64, HashSet<usize>>,
}

impl Ties {
    /// Jobs are numbered in the order of these calls.
    pub fn add_job(&mut self, parent: Option<usize>) {
        self.0.push(Job { parent, ..Job::default() });
    }

    /// A process of `job`, which it calls `name`, says whether it is connected to the job called `other`.
    pub fn note(&mut self, job: usize, name: u64, process: usize, other: u64, is_tied: bool) {
        let job = &mut self.0[job];
        job.name = Some(name);
        let claimants = job.claims.entry(other).or_default();
        if is_tied {
            claimants.insert(process);
        } else if claimants.remove(&process) && claimants.is_empty() {
            job.claims.remove(&other);
        }
    }

    /// The names of the jobs to which a process of `job` is connected.
    pub fn claimed_by(&self, job: usize, process: usize) -> impl Iterator<Item = u64> {
        self.0[job].claims.iter().filter(move |(_, claimants)| claimants.contains(&process)).map(|(name, _)| *name)
    }

    /// `job`, and all that are connected to it directly or through others.
    pub fn circle(&self, job: usize) -> BTreeSet<usize> {
        let (mut circle, mut fresh) = (BTreeSet::from([job]), vec![job]);
        while let Some(job) = fresh.pop() {
            fresh.extend((0..self.0.len()).filter(|other| self.are_tied(job, *other) && circle.insert(*other)));
        }
        circle
    }

    fn are_tied(&self, first: usize, second: usize) -> bool {
        let (one, other) = (&self.0[first], &self.0[second]);
        let claims = |job: &Job, name| job.claims.get(&name).is_some_and(|claimants| !claimants.is_empty());
        match one.name.zip(other.name) {
            Some((name, other_name)) => claims(one, other_name) && claims(other, name),
            None => one.parent == Some(second) || other.parent == Some(first),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_connected_until_all_processes_of_one_have_left() {
        let mut ties = Ties::default();
        [None, Some(0), Some(1)].into_iter().for_each(|parent| ties.add_job(parent));
        assert_eq!(ties.circle(2), [0, 1, 2].into());
        ties.note(0, 100, 0, 101, true);
        [1, 2].into_iter().for_each(|process| ties.note(1, 101, process, 100, true));
        ties.note(1, 101, 1, 100, false);
        assert_eq!(ties.circle(0), [0, 1, 2].into());
        ties.note(1, 101, 2, 100, false);
        assert_eq!((ties.circle(0), ties.circle(1)), ([0].into(), [1, 2].into()));
    }
}
