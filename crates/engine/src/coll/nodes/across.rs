//! What a team that spans nodes keeps: its layout, a board for each node, and the provider's counters.

use std::sync::{Arc, OnceLock};

use super::triggered::Triggered;
use crate::coll::State;
use crate::coll::algorithm::layout::Layout;
use crate::coll::messages::execution::Form;
use crate::coll::select::{self, Algorithm, Collective};
use crate::coll::shm::{Board, Lazy};
use crate::object::Team;
use crate::transport::{Peer, peer};

pub struct Across {
    pub layout: Arc<Layout>,
    /// For the ranks of this node, and with it what is left for messages to do.
    board: Lazy<(Board, Arc<Layout>)>,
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
        Some(Box::new(Self { layout, board: Lazy::default(), triggered: OnceLock::new() }))
    }

    /// Hands the barrier to the provider, the first time and if that can be done. All members call it at the same
    /// points.
    pub fn prepare(&self, team: &Arc<Team>) {
        if self.triggered.get().is_none() {
            let is_wanted = skein_settings::get().coll.coll_triggers
                && select::current().across_nodes(Collective::Barrier, team.size(), (0, 0)) == Algorithm::Triggered;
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

    pub fn board(&self, team: &Arc<Team>) -> Option<&(Board, Arc<Layout>)> {
        let make = |pages| (Board::new(team, pages), Arc::new(self.layout.of_leaders()));
        self.board.get().or_else(|| self.board.want(team, Board::bytes(team), make))
    }
}
