//! The barrier between nodes, handed to a provider that has triggered operations.
//!
//! Each leader has one counter of arrivals, which only grows. On entering a barrier it arms a signal to its parent for
//! when all children have arrived, and one to each child for when the parent has answered. A child cannot arrive at the
//! next barrier before that answer, so the counts of two barriers never mix, however many are under way.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::error::Result;
use crate::coll::algorithm::layout::Layout;
use crate::coll::algorithm::tree::Node;
use crate::coll::messages::operation::{allgather_by_messages, swap_by_messages};
use crate::coll::plain::Maybe;
use crate::coll::waitlist::Waitlist;
use crate::object::Team;
use crate::progress::{self, Owner, Request};
use crate::sys::sync::Mutex;
use crate::transport::fabric::trigger::{self, Counter, CounterAddress, RemoteCounter};

pub struct Triggered {
    /// How many barriers this rank has entered.
    entered: AtomicU64,
    leader: Option<Arc<Leader>>,
    waitlist: Waitlist,
}

struct Leader {
    counter: Counter,
    parent: Option<RemoteCounter>,
    children: Vec<RemoteCounter>,
    /// How many barriers have their signals with the provider.
    armed: Mutex<u64>,
}

impl Triggered {
    /// Collective over `team`. It gives `None` on all members if one leader cannot have a counter.
    pub fn new(team: &Arc<Team>, layout: &Layout) -> Option<Self> {
        if !trigger::is_offered() {
            return None;
        }
        let (has_parent, partners) = partners(layout, team.rank());
        let counter = (!partners.is_empty()).then(|| Counter::open().ok()).flatten();
        let addresses = swap_by_messages(team, Maybe::new(counter.as_ref().map(Counter::address)), &partners).ok()?;
        let addresses: Option<Vec<_>> = addresses.into_iter().map(Maybe::get).collect();
        let leader = counter.zip(addresses).and_then(|(counter, all)| Leader::new(counter, has_parent, &all).ok());
        let are_ready = allgather_by_messages(team, u8::from(partners.is_empty() || leader.is_some())).ok()?;
        let leader = leader.map(Arc::new);
        (!are_ready.contains(&0)).then(|| Self { entered: AtomicU64::new(0), leader, waitlist: Waitlist::default() })
    }

    /// The number of the barrier that this rank is entering.
    pub fn enter(&self) -> u64 {
        self.entered.fetch_add(1, Relaxed) + 1
    }

    /// For a leader whose whole node has entered barrier `number`: a request that completes when all nodes have.
    pub fn meet(&self, team: &Arc<Team>, number: u64) -> Result<Request> {
        let leader = self.leader.clone().expect("only a leader's schedule has this step");
        leader.arm(number);
        let request = Request::new(Owner::Nobody, None)?;
        let (offload, team) = (progress::Offload::begin(), team.clone());
        self.waitlist.add(number, request, move |number| {
            let _lasts_as_long_as_the_task = &offload;
            Ok(leader.counter.has_passed(number * leader.arrivals())? || team.check_ongoing().map(|()| false)?)
        });
        Ok(request)
    }
}

/// Whether `rank` has a parent among the leaders, and the ranks of its children, the furthest first, and then of that.
/// Only a leader has any.
fn partners(layout: &Layout, rank: usize) -> (bool, Vec<usize>) {
    let (node, leader) = (layout.node_of(rank), |node| layout.member(node, 0));
    if rank != leader(node) {
        return (false, Vec::new());
    }
    let Node { parent, children, .. } = Node::new((node, layout.nodes()), 0);
    (parent.is_some(), children.iter().rev().map(|child| child.rank).chain(parent).map(leader).collect())
}

impl Leader {
    /// `addresses` are those of the [`partners`].
    fn new(counter: Counter, has_parent: bool, addresses: &[CounterAddress]) -> Result<Self> {
        let mut children = addresses.iter().map(|address| counter.reach(address)).collect::<Result<Vec<_>>>()?;
        let parent = children.pop_if(|_| has_parent);
        Ok(Self { counter, parent, children, armed: Mutex::new(0) })
    }

    /// What one barrier adds to the counter.
    fn arrivals(&self) -> u64 {
        (self.children.len() + usize::from(self.parent.is_some())) as u64
    }

    /// Arms the barriers up to `number`. A node that has entered that one has entered those before it, although their
    /// schedules may not have come so far yet.
    fn arm(&self, number: u64) {
        let mut armed = self.armed.lock();
        while *armed < number {
            *armed += 1;
            let all_arrived = *armed * self.arrivals();
            if let Some(parent) = self.parent {
                self.counter.signal_at(all_arrived - 1, parent);
            }
            self.children.iter().for_each(|&child| self.counter.signal_at(all_arrived, child));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::memory::{SIZES, heap_cost};

    #[test]
    fn a_leader_learns_the_addresses_of_a_logarithm_of_the_nodes() {
        for size in SIZES {
            let layout = Layout::new(&Vec::from_iter((0..size as u32).map(|rank| rank / 128)));
            assert_eq!(partners(&layout, 129), (false, Vec::new()));
            for rank in (0..size).step_by(128) {
                let ((has_parent, ours), cost) = heap_cost(|| partners(&layout, rank));
                assert!(has_parent == (rank > 0) && cost.peak < 2048, "{cost:?}");
                assert!((1..=layout.nodes().ilog2() as usize).contains(&ours.len()));
                assert!(ours.iter().all(|&partner| partners(&layout, partner).1.contains(&rank)));
            }
        }
    }
}
