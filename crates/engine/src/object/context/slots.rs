//! Which context ids are in use, and which may be used again.
//!
//! A peer can send to an id for as long as it keeps its side of the team, however long ago this process freed its own.
//! So a slot that has been through all its generations *rests* until each peer that was told one of them has said that
//! it holds none. Peers are asked once many slots wait for them, so memory stays bounded and messages rare.

use std::mem;
use std::sync::{Arc, Weak};

use bytemuck::Zeroable;
use rustc_hash::FxHashSet;

use super::{INDEX_BITS, SPACE_BITS, index};
use crate::base::error::Result;
use crate::error;
use crate::object::team::{Members, Team};
use crate::sys::sparse::Sparse;
use crate::sys::sync::{Mutex, MutexGuard};
use crate::transport::Peer;

/// The first slots are the same in every process, and are never freed.
const FIXED: usize = 3;

/// A peer is asked when so many more slots rest on its account, which is after 8,192 teams with it.
const ASK_AFTER: u32 = 128;

/// A bit for each peer.
#[derive(Default)]
struct Peers(Vec<u64>);

impl Peers {
    fn insert(&mut self, peer: Peer) {
        let word = peer.index() / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (peer.index() % 64);
    }

    fn remove(&mut self, peer: Peer) {
        if let Some(word) = self.0.get_mut(peer.index() / 64) {
            *word &= !(1 << (peer.index() % 64));
        }
    }

    fn contains(&self, peer: Peer) -> bool {
        self.0.get(peer.index() / 64).is_some_and(|word| word >> (peer.index() % 64) & 1 == 1)
    }

    fn iter(&self) -> impl Iterator<Item = Peer> {
        (0..self.0.len() as u32 * 64).map(Peer).filter(|&peer| self.contains(peer))
    }

    fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }
}

/// The local and the remote group of a team.
type Groups = (Members, Option<Members>);

enum Tenancy {
    Vacant,
    /// Its team is being made.
    Reserved,
    Shared(Groups),
    Resting,
}

struct Slot {
    /// That of its tenant, or of its next one.
    id: u32,
    tenancy: Tenancy,
    /// Those who may hold the id of an earlier tenant.
    told: Peers,
    team: Weak<Team>,
}

#[derive(Default, Zeroable)]
struct Account {
    /// The slots that have come to rest for the peer since it was last asked.
    unasked: u32,
    /// There is one question at a time, so that an answer is never about a slot's earlier rest.
    is_asked: bool,
}

pub struct Slots {
    slots: Vec<Slot>,
    fixed_teams: [Weak<Team>; FIXED],
    /// Reused newest first, which soon drops what the last tenant left unmatched.
    free: Vec<usize>,
    resting: Vec<usize>,
    /// The ids of the slots that have come to rest, until their queues are dropped.
    newly_resting: Vec<u32>,
    /// By peer.
    accounts: Sparse<Account>,
}

/// The process's slots. The lane must not be entered while they are locked.
pub fn lock() -> MutexGuard<'static, Slots> {
    static SLOTS: Mutex<Slots> = Mutex::new(Slots::new());
    SLOTS.lock()
}

/// The place of a context among the slots.
fn place(id: u32) -> Option<usize> {
    (index(id) >> SPACE_BITS).checked_sub(FIXED)
}

pub(super) fn is_fixed(id: u32) -> bool {
    place(id).is_none()
}

impl Slot {
    fn groups(&self) -> impl Iterator<Item = &Members> {
        let groups = if let Tenancy::Shared(groups) = &self.tenancy { Some(groups) } else { None };
        groups.into_iter().flat_map(|(local, remote)| [local].into_iter().chain(remote))
    }

    fn is_unsettled(&self) -> bool {
        matches!(self.tenancy, Tenancy::Reserved) || self.groups().any(Members::is_awaited)
    }
}

impl Slots {
    const fn new() -> Self {
        Self {
            slots: Vec::new(),
            fixed_teams: [const { Weak::new() }; FIXED],
            free: Vec::new(),
            resting: Vec::new(),
            newly_resting: Vec::new(),
            accounts: Sparse::EMPTY,
        }
    }

    fn get(&self, id: u32) -> Option<&Slot> {
        self.slots.get(place(id)?).filter(|slot| slot.id == id)
    }

    pub(super) fn is_live(&self, id: u32) -> bool {
        is_fixed(id) || self.get(id).is_some_and(|slot| matches!(slot.tenancy, Tenancy::Reserved | Tenancy::Shared(_)))
    }

    pub(super) fn reserve(&mut self) -> Result<u32> {
        if let Some(place) = self.free.pop() {
            self.slots[place].tenancy = Tenancy::Reserved;
            return Ok(self.slots[place].id);
        }
        let id = ((FIXED + self.slots.len()) as u32) << SPACE_BITS;
        if id >> INDEX_BITS != 0 {
            let count = self.slots.len();
            return Err(error!(NoMem, "{count} communicators, windows and files exist already, which is the limit"));
        }
        self.slots.push(Slot { id, tenancy: Tenancy::Reserved, told: Peers::default(), team: Weak::new() });
        Ok(id)
    }

    pub(super) fn share(&mut self, id: u32, local: Members, remote: Option<Members>) {
        if let Some(place) = place(id) {
            self.slots[place].tenancy = Tenancy::Shared((local, remote));
        }
    }

    pub(super) fn enrol(&mut self, id: u32, team: &Arc<Team>) {
        *place(id)
            .map_or_else(|| &mut self.fixed_teams[index(id) >> SPACE_BITS], |place| &mut self.slots[place].team) =
            Arc::downgrade(team);
    }

    pub(super) fn team(&self, id: u32) -> Option<Arc<Team>> {
        self.get(id).map(|slot| &slot.team).or(self.fixed_teams.get(index(id) >> SPACE_BITS))?.upgrade()
    }

    /// Ends a tenancy, and gives back its groups.
    pub(super) fn vacate(&mut self, id: u32, me: Peer) -> Option<Groups> {
        let place = place(id)?;
        let slot = &mut self.slots[place];
        let mut told = mem::take(&mut slot.told);
        slot.groups().flat_map(|it| it.group.peers()).filter(|&peer| peer != me).for_each(|peer| told.insert(peer));
        let (next, has_wrapped) = id.overflowing_add(1 << INDEX_BITS);
        let must_rest = has_wrapped && !told.is_empty();
        if must_rest {
            told.iter().for_each(|peer| peer.entry(&mut self.accounts).unasked += 1);
            self.resting.push(place);
            self.newly_resting.push(next);
        } else {
            self.free.push(place);
        }
        (slot.id, slot.told, slot.team) = (next, told, Weak::new());
        let ended = mem::replace(&mut slot.tenancy, if must_rest { Tenancy::Resting } else { Tenancy::Vacant });
        if let Tenancy::Shared(groups) = ended { Some(groups) } else { None }
    }

    /// An id of each slot that has come to rest since the last call, and still rests.
    pub fn take_newly_resting(&mut self) -> Vec<u32> {
        let mut ids = mem::take(&mut self.newly_resting);
        ids.retain(|&id| self.is_resting(id));
        ids
    }

    pub fn is_resting(&self, id: u32) -> bool {
        self.get(id).is_some_and(|slot| matches!(slot.tenancy, Tenancy::Resting))
    }

    /// Those of `peers` whom it is time to ask, each with an id of every slot that rests on its account.
    pub fn questions(&mut self, peers: impl Iterator<Item = Peer>) -> Vec<(Peer, Vec<u32>)> {
        if self.resting.len() < ASK_AFTER as usize {
            return Vec::new();
        }
        let question = |peer: Peer| {
            let account = self.accounts.get_mut(peer.index()).filter(|it| it.unasked >= ASK_AFTER && !it.is_asked)?;
            *account = Account { unasked: 0, is_asked: true };
            let resting = self.resting.iter().map(|&place| &self.slots[place]);
            Some((peer, resting.filter(|slot| slot.told.contains(peer)).map(|slot| slot.id).collect()))
        };
        peers.filter_map(question).collect()
    }

    /// The contexts of the teams that are being made, whose members' ids cannot be looked up yet.
    pub fn unsettled(&self) -> Vec<u32> {
        self.slots.iter().filter(|slot| slot.is_unsettled()).map(|slot| slot.id).collect()
    }

    pub fn is_unsettled(&self, id: u32) -> bool {
        self.get(id).is_some_and(Slot::is_unsettled)
    }

    /// Those `ids` of `peer` to whose slots no team of this process can send.
    pub fn answer(&self, peer: Peer, ids: &[u32]) -> Vec<u32> {
        let held = self.slots.iter().flat_map(Slot::groups).filter_map(|members| members.context_of(peer));
        let held: FxHashSet<usize> = held.map(index).collect();
        ids.iter().copied().filter(|&id| !held.contains(&index(id))).collect()
    }

    /// Takes in the answer of `peer`.
    pub fn release(&mut self, peer: Peer, ids: &[u32]) {
        peer.entry(&mut self.accounts).is_asked = false;
        ids.iter().filter_map(|&id| place(id)).for_each(|place| self.slots[place].told.remove(peer));
        self.wake_resting();
    }

    /// Strikes out a peer that has ended, and whose last packet has been taken in.
    pub fn forget(&mut self, peer: Peer) {
        *peer.entry(&mut self.accounts) = Account::default();
        self.slots.iter_mut().for_each(|slot| slot.told.remove(peer));
        self.wake_resting();
    }

    fn wake_resting(&mut self) {
        for place in self.resting.extract_if(.., |place| self.slots[*place].told.is_empty()).collect::<Vec<_>>() {
            self.slots[place].tenancy = Tenancy::Vacant;
            self.free.push(place);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::Group;

    /// Two processes, and the ids that each has for the teams between them.
    #[test]
    fn no_id_returns_while_the_peer_holds_it_and_the_slots_stay_few() {
        let (peers, mut sides) = ([Peer(0), Peer(1)], [Slots::new(), Slots::new()]);
        let group = Group::new(peers);
        let mut kept: Vec<[u32; 2]> = Vec::new();
        for round in 0..100_000u32 {
            for (me, other) in [(0, 1), (1, 0)] {
                for (_, ids) in sides[me].questions(peers.into_iter()) {
                    let released = sides[other].answer(peers[me], &ids);
                    sides[me].release(peers[other], &released);
                }
            }
            let ids = sides.each_mut().map(|side| side.reserve().unwrap());
            assert!(kept.iter().all(|kept| kept[0] != ids[0]), "round {round}");
            for (side, id) in sides.iter_mut().zip(ids) {
                side.share(id, Members::new(group.clone(), ids.into()), None);
            }
            sides[0].vacate(ids[0], peers[0]);
            assert!(!sides[0].is_live(ids[0]));
            // The second process keeps one team in 997, each for a long time.
            let freed = if round % 997 == 0 {
                kept.push(ids);
                (kept.len() > 20).then(|| kept.remove(0))
            } else {
                Some(ids)
            };
            freed.inspect(|ids| _ = sides[1].vacate(ids[1], peers[1]));
        }
        assert!(sides.iter().all(|side| side.slots.len() < 2 * ASK_AFTER as usize));
    }
}
