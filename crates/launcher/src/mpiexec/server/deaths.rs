//! The server's part in jobs that survive: it alone says who is dead, and tells every watcher in the same order.

use std::collections::{BTreeMap, HashMap, HashSet};

use skein_pmi::watch::{End, are_fellows, job_name, job_number};
use skein_pmi::wire::Message;

use super::{ConnectionId, Demand, Server, Stage, reply};
use crate::protocol::Order;

#[derive(Default)]
pub struct Deaths {
    /// Whether a death leaves the others running.
    pub are_tolerated: bool,
    /// By process.
    watchers: BTreeMap<usize, ConnectionId>,
    /// The failures in their order, each with the number of jobs that there had been by then.
    failures: Vec<(usize, End)>,
    /// The processes that have failed, or are being killed.
    condemned: HashSet<usize>,
    /// Those of them that have been announced.
    dead: HashSet<usize>,
    /// By process: the connections that wait in `skein_part`.
    parting: BTreeMap<usize, ConnectionId>,
    /// The processes that have passed it, and so are of no more use to their own job.
    parted: HashSet<usize>,
    /// By process: the job that it spawned last.
    pub(super) children: HashMap<usize, usize>,
}

impl Deaths {
    pub(super) fn watched_through(&self, id: ConnectionId) -> Option<usize> {
        self.watchers.iter().find_map(|(&process, &watch)| (watch == id).then_some(process))
    }
}

impl Server {
    fn name_of_job(&self, process: usize) -> u64 {
        job_name(&self.name, self.members[process].job, self.members[process].runs)
    }

    /// Makes a connection the watch of a process. It first hears of the failures since its job was made.
    pub(super) fn watch(&mut self, id: ConnectionId, request: &Message) -> Option<()> {
        let process = request.number("process").filter(|_| request.get("secret") == Some(&self.secret))?;
        let job = self.members.get::<usize>(process).filter(|member| member.host == id.0)?.job;
        if !self.deaths.are_tolerated || self.has_ended(process) {
            self.send(id, &reply("skein_watching", false));
            return Some(());
        }
        self.send(id, &reply("skein_watching", true).with("job", self.name_of_job(process)));
        let missed = self.deaths.failures.iter().filter(|(jobs, _)| *jobs > job).map(|(_, end)| end.encode());
        Vec::from_iter(missed).iter().for_each(|notice| self.send(id, notice));
        self.deaths.watchers.insert(process, id);
        self.deaths.parted.remove(&process);
        self.deaths.dead.remove(&process);
        Some(())
    }

    /// `None` if the request makes no sense.
    pub(super) fn handle_fault(
        &mut self,
        id: ConnectionId,
        process: usize,
        request: &Message,
        demands: &mut Vec<Demand>,
    ) -> Option<()> {
        match request.command() {
            "skein_part" => {
                self.deaths.parting.insert(process, id);
                self.release_parting(self.members[process].job);
            }
            "skein_accuse" => {
                let mut ranks = self.jobs.get(job_number(request.number("job")?))?.processes.clone();
                let accused = ranks.nth(request.number("rank")?)?;
                // Two that cannot reach each other may both complain, and one is enough.
                if !self.deaths.condemned.contains(&process) && self.deaths.condemned.insert(accused) {
                    demands.push(Demand::Accusation { accuser: process, accused });
                }
            }
            "skein_has_lost_child" => {
                let has_lost = self.deaths.children.get(&process).is_some_and(|&job| self.jobs[job].has_lost_rank);
                self.send(id, &reply("skein_lost_child", has_lost));
            }
            _ => return None,
        }
        Some(())
    }

    fn release_parting(&mut self, job: usize) {
        let has_gone = |process| self.has_ended(process) || self.deaths.dead.contains(&process);
        let is_there = |process| self.deaths.parting.contains_key(&process) || has_gone(process);
        if self.processes(job).all(is_there) {
            let released = Vec::from_iter(self.deaths.parting.extract_if(self.processes(job), |_, _| true));
            self.deaths.parted.extend(released.iter().map(|(process, _)| process));
            self.send_to_all(released.into_iter().map(|(_, id)| id), &reply("skein_parted", true));
        }
    }

    /// Tells the watchers that a process has ended.
    pub fn announce_end(&mut self, process: usize, is_failure: bool) {
        if !self.deaths.are_tolerated || self.deaths.dead.contains(&process) {
            return;
        }
        let (job, rank) = self.place(process);
        let end = End { job: self.name_of_job(process), rank: rank as u32, is_failure };
        // If a wrapper has ended and left its MPI program running, that ends itself now.
        if let Some((host, connection)) = self.deaths.watchers.remove(&process).filter(|_| is_failure) {
            self.orders.push((host, Order::HangUp { connection }));
        }
        if is_failure {
            self.deaths.failures.push((self.jobs.len(), end));
            self.deaths.condemned.insert(process);
            self.deaths.dead.insert(process);
        }
        let spared = if self.deaths.parted.remove(&process) && !is_failure { self.processes(job) } else { 0..0 };
        let hearers = self.deaths.watchers.range(..spared.start).chain(self.deaths.watchers.range(spared.end..));
        let hearers = Vec::from_iter(hearers.filter(|(hearer, _)| !self.has_ended(**hearer)).map(|(_, id)| *id));
        self.send_to_all(hearers, &end.encode());
        self.deaths.parting.remove(&process);
        self.deaths.children.remove(&process);
        self.release_parting(job);
    }

    /// Whether the others can go on without a process. Those of another launcher would never hear of its death.
    pub fn is_dispensable(&self, process: usize) -> bool {
        let own = self.name_of_job(process);
        self.deaths.are_tolerated
            && self.stage(process) != Stage::Outside
            && self.ties.claimed_by(self.members[process].job, process).all(|other| are_fellows(own, other))
    }

    pub fn has_any_finalised(&self) -> bool {
        self.members.iter().any(|member| member.stage == Stage::Finalised)
    }
}
