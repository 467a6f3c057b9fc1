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
use crate::coll::messages::operation::allgather_by_messages;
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
        let leaders = layout.leaders(0);
        let node = leaders.binary_search(&team.rank()).ok();
        let counter = node.and_then(|_| Counter::open().ok());
        let addresses = allgather_by_messages(team, Maybe::new(counter.as_ref().map(Counter::address))).ok()?;
        let addresses: Vec<_> = leaders.iter().map(|&rank| addresses[rank].get()).collect::<Option<_>>()?;
        let leader = counter.zip(node).map(|(counter, node)| Leader::new(counter, node, &addresses)).transpose();
        let are_ready = allgather_by_messages(team, u8::from(leader.is_ok())).ok()?;
        let leader = leader.ok().filter(|_| !are_ready.contains(&0))?;
        Some(Self { entered: AtomicU64::new(0), leader: leader.map(Arc::new), waitlist: Waitlist::default() })
    }

    /// The number of the barrier that this rank is entering.
    pub fn enter(&self) -> u64 {
        self.entered.fetch_add(1, Relaxed) + 1
    }

    /// For a leader whose whole node has entered barrier `number`: a request that completes when all nodes have.
    pub fn meet(&self, number: u64) -> Result<Request> {
        let leader = self.leader.clone().expect("only a leader's schedule has this step");
        leader.arm(number);
        let request = Request::new(Owner::Nobody, None)?;
        let offload = progress::Offload::begin();
        self.waitlist.add(number, request, move |number| {
            let _lasts_as_long_as_the_task = &offload;
            leader.counter.has_passed(number * leader.arrivals())
        });
        Ok(request)
    }
}

impl Leader {
    fn new(counter: Counter, node: usize, addresses: &[CounterAddress]) -> Result<Self> {
        let node = Node::new((node, addresses.len()), 0);
        let reach = |node: usize| counter.reach(&addresses[node]);
        let parent = node.parent.map(reach).transpose()?;
        let children = node.children.iter().rev().map(|child| reach(child.rank)).collect::<Result<_>>()?;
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
