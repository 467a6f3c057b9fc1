//! What collectives keep for a team, from its first one on.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::nodes::across::Across;
use super::select::{self, Collective};
use super::{ibarrier, shm};
use crate::object::Team;
use crate::runtime;

/// How many calls in a row may end without the other ranks, before one waits for its receivers.
const MOST_CALLS_AHEAD: u32 = 256;

/// What collectives keep for a team.
pub struct State {
    /// By collective: whether it uses the flat board at any size.
    pub shares: [bool; Collective::COUNT],
    pub board: shm::Lazy<shm::Board>,
    /// Present if the team has too many ranks for the flat board, or spans nodes of which one has several.
    pub wide: Option<Box<shm::Wide>>,
    pub ibarriers: ibarrier::Series,
    /// Present if the team spans nodes. Founding teams and intercommunicators go without.
    pub across: Option<Box<Across>>,
    /// It has many ranks of one job, all on one node whose CPUs they share. The members agree on this.
    pub is_crowd: bool,
    /// The calls by messages since the last that had to wait for other ranks.
    calls_ahead: AtomicU32,
}

/// Whether the team's members on this node share their CPUs, as far as they are sure to agree on it.
pub fn is_crowded(team: &Team) -> bool {
    skein_settings::get().coll.coll_crowded.unwrap_or_else(|| runtime::is_agreed_crowded() && team.group().is_of_world)
}

impl State {
    #[inline]
    pub fn of(team: &Team) -> &Self {
        team.collectives.get().unwrap_or_else(|| Self::make(team))
    }

    #[cold]
    fn make(team: &Team) -> &Self {
        let is_ordinary = team.size() > 1 && !team.is_inter() && !team.is_founding();
        let across = is_ordinary.then(|| Across::of(team)).flatten();
        let may_share = is_ordinary && across.is_none();
        let is_wide = match &across {
            Some(across) => across.layout.has_company(),
            None => may_share && team.size() > skein_settings::get().coll.coll_flat_ranks,
        };
        let is_flat = |collective| may_share && !(is_wide && shm::Wide::takes(collective));
        let shares = Collective::ALL.map(|it| is_flat(it) && select::current().ever_shares(it, team.size()));
        let is_crowd = may_share && team.size() > select::FLAT_RANKS && is_crowded(team);
        team.collectives.get_or_init(|| Self {
            shares,
            board: shm::Lazy::default(),
            wide: is_wide.then(|| shm::Wide::new(team.size(), across.as_deref())),
            ibarriers: ibarrier::Series::default(),
            across,
            is_crowd,
            calls_ahead: AtomicU32::new(0),
        })
    }

    /// Counts a call by messages, and says whether it is time for one that waits for its receivers.
    pub fn is_far_ahead(&self, collective: Collective) -> bool {
        let calls = if collective.lets_ranks_run_ahead() { self.calls_ahead.load(Relaxed) + 1 } else { 0 };
        self.calls_ahead.store(calls % MOST_CALLS_AHEAD, Relaxed);
        calls == MOST_CALLS_AHEAD
    }
}
