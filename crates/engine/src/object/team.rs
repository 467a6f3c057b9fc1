//! A team: processes that can address each other in a context of their own.
//!
//! It is the part of a communicator that messages need. Windows and files have a team and no communicator.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32};

use super::annex::Annex;
use super::context::{self, Context, Space};
use super::fate::Fate;
use super::group::{Group, Series};
use crate::base::handle::Ref;
use crate::transport::Peer;

/// A group, and the context that each of its members reserved.
#[derive(Clone)]
pub struct Members {
    pub group: Ref<Group>,
    contexts: Series,
    /// See [`Members::choose_lane`].
    chosen_lane: u8,
}

impl Members {
    /// `contexts` holds each member's [`Context::id`], by rank, perhaps with [`Members::WISHES_LANE`].
    pub fn new(group: Ref<Group>, mut contexts: Vec<u32>) -> Self {
        assert_eq!(contexts.len(), group.size());
        Self { group, chosen_lane: Self::choose_lane(&mut contexts), contexts: Series::new(contexts) }
    }

    /// A member adds this to its context's id if it would like the team to have a lane of its own.
    pub const WISHES_LANE: u32 = 1;

    /// Takes the wishes off the ids. If all have one, the first member's slot decides the lane, so teams that are made
    /// one after another get different ones. Otherwise it is zero.
    fn choose_lane(contexts: &mut [u32]) -> u8 {
        let is_wished = contexts.iter().all(|id| id & Self::WISHES_LANE != 0);
        contexts.iter_mut().for_each(|id| *id &= !Self::WISHES_LANE);
        let others = skein_settings::get().transport.lanes - 1;
        contexts.first().filter(|_| is_wished).map_or(0, |&id| 1 + (super::context::slot(id) % others) as u8)
    }

    /// Members that all use one of the fixed contexts.
    pub fn fixed(group: Ref<Group>, context: &Context) -> Self {
        Self { group, contexts: Series::all(context.id()), chosen_lane: 0 }
    }

    /// Members whose contexts are not known yet. Nothing receives what is sent to them before [`Members::settle`].
    pub fn awaited(group: Ref<Group>) -> Self {
        Self { contexts: Series::blank(group.size(), Context::COMMON.id()), group, chosen_lane: 0 }
    }

    /// Gives awaited members, and their clones, their contexts. Returns the lane that those choose.
    pub fn settle(&self, contexts: &mut [u32]) -> u8 {
        let lane = Self::choose_lane(contexts);
        self.contexts.fill(contexts);
        lane
    }

    pub(super) fn is_awaited(&self) -> bool {
        (0..self.group.size()).any(|rank| self.contexts.get(rank) == Context::COMMON.id())
    }

    /// The context that `peer` reserved, if it is a member.
    pub(super) fn context_of(&self, peer: Peer) -> Option<u32> {
        self.group.rank_of(peer).map(|rank| self.contexts.get(rank))
    }
}

/// How to reach one member in one space.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub peer: Peer,
    /// The receiver's context and the space.
    pub context: u32,
    /// The sender's rank.
    pub source: u32,
    /// The number of the team's lane.
    pub lane: u8,
}

impl Route {
    /// A copy made field by field, which lets the original stay in registers.
    #[inline(always)]
    pub fn rebuilt(self) -> Self {
        Self { peer: self.peer, context: self.context, source: self.source, lane: self.lane }
    }
}

pub struct Team {
    rank: usize,
    /// The size of `targets`.
    remote_size: usize,
    /// Whom ranks name: the remote group of an intercommunicator, otherwise the team itself.
    targets: Members,
    context_id: u32,
    /// What [`Space::Collective`] stands for.
    collective_space: Space,
    /// The local side of an intercommunicator. It owns the context.
    local: Option<Arc<Team>>,
    _context: Option<Context>,
    tags: [AtomicU32; 3],
    pub(super) fate: Fate,
    /// The same for all members. Belongs to `progress`.
    lane: AtomicU8,
    /// Belongs to `coll`.
    pub collectives: Annex,
    /// Duplicates that were made ahead. Belongs to `construct`.
    pub spares: Annex,
}

impl Team {
    /// A team of `members`, among which this process is with `context`.
    pub fn new(context: Context, members: Members) -> Arc<Self> {
        let team = Arc::new(Self::within(context, members, Space::Collective));
        context::share(&team, &team.targets, None);
        team
    }

    /// The team of an intercommunicator.
    pub fn inter(context: Context, local: Members, remote: Members) -> Arc<Self> {
        let local = Arc::new(Self::within(context, local, Space::Local));
        let team = Self::build(local.rank, local.context_id, remote, Space::Collective);
        let team = Arc::new(Self { local: Some(local.clone()), ..team });
        context::share(&team, &local.targets, Some(&team.targets));
        team
    }

    /// A team on which `group` can run blocking collectives while it makes a real one. It borrows the context of
    /// `parent`, which contains the group, or else the common one. `tag` tells concurrent foundings apart.
    pub fn founding(parent: Option<&Team>, group: Ref<Group>, tag: i32) -> Arc<Self> {
        let rank = group.rank().expect("a founder is a member");
        let (context_id, members) = match parent {
            None => (Context::COMMON.id(), Members::fixed(group, &Context::COMMON)),
            Some(Team { targets, context_id, .. }) => {
                let context = |peer| targets.context_of(peer).expect("the parent has all");
                (*context_id, Members::new(group.clone(), group.peers().map(context).collect()))
            }
        };
        let tags = [tag as u32; 3].map(AtomicU32::new);
        Arc::new(Self { tags, ..Self::build(rank, context_id, members, Space::Founding) })
    }

    fn within(context: Context, members: Members, collective_space: Space) -> Self {
        let rank = members.group.rank().expect("a process is a member of its teams");
        let team = Self::build(rank, context.id(), members, collective_space);
        Self { _context: Some(context), ..team }
    }

    fn build(rank: usize, context_id: u32, targets: Members, collective_space: Space) -> Self {
        Self {
            rank,
            remote_size: targets.group.size(),
            fate: Fate::new(targets.group.size()),
            targets,
            context_id,
            collective_space,
            local: None,
            _context: None,
            tags: Default::default(),
            lane: AtomicU8::new(0),
            collectives: Annex::default(),
            spares: Annex::default(),
        }
    }

    /// This process's rank in the local group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The size of the local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.local.as_deref().unwrap_or(self).remote_size
    }

    /// How many ranks a message can be sent to: the size of [`Team::remote_group`].
    #[inline]
    pub fn remote_size(&self) -> usize {
        self.remote_size
    }

    /// The local group.
    pub fn group(&self) -> &Ref<Group> {
        self.local.as_deref().unwrap_or(self).remote_group()
    }

    /// The group whose ranks messages name. Unless this is an intercommunicator's team, it is the local one.
    #[inline]
    pub fn remote_group(&self) -> &Ref<Group> {
        &self.targets.group
    }

    #[inline]
    pub fn is_inter(&self) -> bool {
        self.local.is_some()
    }

    /// For an intercommunicator, a team of the local group alone. It is good for collectives only.
    #[inline]
    pub fn local(&self) -> Option<&Arc<Team>> {
        self.local.as_ref()
    }

    /// Whether it is the [`Team::local`] of another.
    pub(super) fn is_local_side(&self) -> bool {
        self.collective_space == Space::Local
    }

    /// Whether the team came from [`Team::founding`].
    #[inline]
    pub fn is_founding(&self) -> bool {
        self.collective_space == Space::Founding
    }

    /// The lane that the members would take for a communicator.
    pub fn chosen_lane(&self) -> u8 {
        self.targets.chosen_lane
    }

    #[inline(always)]
    pub fn lane_number(&self) -> u8 {
        self.lane.load(Relaxed)
    }

    pub fn set_lane_number(&self, lane: u8) {
        self.lane.store(lane, Relaxed);
    }

    /// The tag for the next collective. Members start collectives in the same order, so they draw the same tags.
    /// Blocking, nonblocking and persistent ones each have a `series` of their own.
    #[inline]
    pub fn next_tag(&self, series: usize) -> i32 {
        // Calls on one team must not be concurrent, so this needs no locked instruction.
        let tags = &self.tags[series];
        let tag = tags.load(Relaxed);
        tags.store(tag.wrapping_add(u32::from(!self.is_founding())), Relaxed);
        tag as i32 & i32::MAX
    }

    #[inline(always)]
    fn resolve(&self, space: Space) -> u32 {
        (if space == Space::Collective { self.collective_space } else { space }) as u32
    }

    /// The way to `rank`, which is below [`Team::remote_size`].
    #[inline(always)]
    pub fn route(&self, space: Space, rank: usize) -> Route {
        let context = self.targets.contexts.get(rank) | self.resolve(space);
        Route { peer: self.targets.group.peer(rank), context, source: self.rank as u32, lane: self.lane_number() }
    }

    /// The context that messages to this process carry in `space`.
    #[inline(always)]
    pub fn context(&self, space: Space) -> u32 {
        self.context_id | self.resolve(space)
    }

    /// The source under which messages from `rank` are matched in `space`.
    #[inline(always)]
    pub fn source(&self, space: Space, rank: usize) -> u32 {
        if space == Space::Collective && self.is_founding() { self.targets.group.peer(rank).0 } else { rank as u32 }
    }
}
