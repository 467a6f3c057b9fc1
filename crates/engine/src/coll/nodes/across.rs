//! What a team that spans nodes keeps: its layout, and the provider's counters.

use std::sync::{Arc, OnceLock};

use super::triggered::Triggered;
use crate::coll::State;
use crate::coll::algorithm::layout::Layout;
use crate::coll::messages::execution::Form;
use crate::coll::select::{self, Algorithm, Collective};
use crate::object::Team;
use crate::transport::{Peer, peer};

pub struct Across {
    pub layout: Arc<Layout>,
    leaders_alone: OnceLock<Arc<Layout>>,
    triggered: OnceLock<Option<Triggers>>,
}

/// Each form has counters of its own, so that a barrier of one cannot release those who wait in the other.
struct Triggers {
    blocking: Triggered,
    nonblocking: Triggered,
    /// The number of the first nonblocking barrier that uses them.
    first: u64,
}

impl Triggers {
    fn new(team: &Arc<Team>, layout: &Layout) -> Option<Self> {
        let (blocking, nonblocking) = (Triggered::new(team, layout)?, Triggered::new(team, layout)?);
        Some(Self { blocking, nonblocking, first: State::of(team).ibarriers.agree_on_first(team, true)? })
    }
}

impl Across {
    /// `None` if the team is on one node.
    pub fn of(team: &Team) -> Option<Box<Self>> {
        let peers = team.group().peers();
        if peers.clone().all(Peer::is_on_node) {
            return None;
        }
        let layout = Arc::new(Layout::new(&peer::nodes(peers)));
        Some(Box::new(Self { layout, leaders_alone: OnceLock::new(), triggered: OnceLock::new() }))
    }

    /// Hands the barrier to the provider, the first time and if that can be done. All members call it at the same
    /// points.
    pub fn prepare(&self, team: &Arc<Team>) {
        if self.triggered.get().is_none() {
            let is_wanted = skein_settings::get().coll.coll_triggers
                && !crate::runtime::deaths::are_expected()
                && self.layout.choose(select::current(), Collective::Barrier, 0) == Algorithm::Triggered;
            _ = self.triggered.set(is_wanted.then(|| Triggers::new(team, &self.layout)).flatten());
        }
    }

    /// What the team's latest barrier of this form can use. The provider counts barriers in order, so it cannot have
    /// persistent ones, which ranks may start in any.
    pub fn triggered(&self, team: &Team, form: Form) -> Option<&Triggered> {
        let triggers = self.triggered.get()?.as_ref()?;
        match form {
            Form::Blocking => Some(&triggers.blocking),
            Form::Nonblocking => {
                (State::of(team).ibarriers.latest() >= triggers.first).then_some(&triggers.nonblocking)
            }
            Form::Persistent => None,
        }
    }

    /// What is left for messages to do in a barrier whose other ranks meet on a board.
    pub fn leaders_alone(&self) -> Arc<Layout> {
        self.leaders_alone.get_or_init(|| Arc::new(self.layout.of_leaders())).clone()
    }

    /// Whether the rules leave a call of `bytes` to one leader of each node. The forms with counts
    /// go by the rules of those without, and all that combine by the allreduce's.
    pub fn is_for_leaders(&self, collective: Collective, bytes: usize) -> bool {
        use Collective::*;
        let collective = match collective {
            Gatherv => Gather,
            Scatterv => Scatter,
            Allgatherv => Allgather,
            ReduceScatter | Scan | Exscan => Allreduce,
            other => other,
        };
        self.layout.choose(select::current(), collective, bytes) == Algorithm::TwoLevel
    }
}
