//! Making teams from teams: each member reserves a context, and all learn each other's (MPI 4.1 §7.4.2).
//!
//! Every function here is collective. A member that has no context left still takes part, so that all fail together.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use crate::base::error::{Error, Result};
use crate::base::handle::Ref;
use crate::coll::Purpose;
use crate::coll::plain::{self, Gathering, Maybe, Plain};
use crate::error;
use crate::object::{Context, Group, Members, Team};
use crate::progress;
use crate::runtime::{self, deaths};
use crate::sys::sync::Mutex;

/// How many duplicates are made at a time once a team has been duplicated before. Their ids fit in a small message.
const BATCH: usize = 12;

/// A larger team is duplicated one at a time, since a batch takes memory for each member.
const MOST_RANKS_FOR_BATCH: usize = 4096;

/// One value for each group of a team.
pub(super) struct Sides<T> {
    pub local: T,
    /// Only an intercommunicator has it.
    pub remote: Option<T>,
}

impl<T> Sides<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.local].into_iter().chain(&self.remote)
    }

    pub fn as_ref(&self) -> Sides<&T> {
        Sides { local: &self.local, remote: self.remote.as_ref() }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Sides<U> {
        Sides { local: convert(self.local), remote: self.remote.map(convert) }
    }

    pub fn try_map<U>(self, mut convert: impl FnMut(T) -> Result<U>) -> Result<Sides<U>> {
        Ok(Sides { local: convert(self.local)?, remote: self.remote.map(convert).transpose()? })
    }

    pub fn zip<U>(self, other: Sides<U>) -> Sides<(T, U)> {
        Sides { local: (self.local, other.local), remote: self.remote.zip(other.remote) }
    }
}

impl Sides<Members> {
    pub fn into_team(self, context: Context) -> Arc<Team> {
        match self.remote {
            None => Team::new(context, self.local),
            Some(remote) => Team::inter(context, self.local, remote),
        }
    }
}

/// For each group, the team on which a gather gives that group's values.
fn sides(team: &Arc<Team>) -> Sides<&Arc<Team>> {
    Sides { local: team.local().unwrap_or(team), remote: team.is_inter().then_some(team) }
}

pub(super) fn groups(team: &Arc<Team>) -> Sides<&Ref<Group>> {
    sides(team).map(|side| side.remote_group())
}

/// Every member's value, by group and rank.
pub(super) fn gather<T: Plain>(team: &Arc<Team>, mine: T) -> Result<Sides<Vec<T>>> {
    sides(team).try_map(|side| plain::allgather(side, mine))
}

/// A context in which no message waits, for a team that all members of `parent` are making.
pub(crate) fn reserve(parent: &Team) -> Result<Context> {
    progress::reclaim_contexts(parent);
    Context::reserve().inspect(progress::clear_context)
}

/// Keeps the messages of a founding that a death has cut short from being taken for those of another group's. It is zero
/// where there are no deaths.
pub(super) fn fingerprint(group: &Group) -> u64 {
    if !deaths::are_expected() {
        return 0;
    }
    let names = Vec::from_iter(group.peers().map(|peer| peer.global_name()).flat_map(|(job, rank)| [job, rank.into()]));
    runtime::digest(&[bytemuck::cast_slice(&names)])
}

/// A context's id as it travels, or word that its process could not reserve one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Ticket(pub u32);

impl Ticket {
    /// No id has all its space bits set.
    pub const NONE: Self = Self(u32::MAX);

    pub fn of(context: &Result<Context>) -> Self {
        let wish = if progress::wishes_lanes() { Members::WISHES_LANE } else { 0 };
        context.as_ref().map_or(Self::NONE, |context| Self(context.id() | wish))
    }

    pub fn ids(tickets: impl IntoIterator<Item = Self>) -> Result<Vec<u32>> {
        let ids: Vec<u32> = tickets.into_iter().map(|ticket| ticket.0).collect();
        if ids.contains(&Self::NONE.0) { Err(Self::exhausted()) } else { Ok(ids) }
    }

    pub fn exhausted() -> Error {
        error!(NoMem, "another process has reached the limit on communicators, windows and files")
    }
}

/// Makes `N` teams of the same members with one exchange.
fn duplicates<const N: usize>(team: &Arc<Team>) -> Result<Vec<Arc<Team>>> {
    let contexts: [_; N] = std::array::from_fn(|_| reserve(team));
    let tickets = gather(team, contexts.each_ref().map(Ticket::of))?;
    let make = |(index, context): (usize, Result<Context>)| {
        let context = context?;
        let members = groups(team).zip(tickets.as_ref()).try_map(|(group, tickets)| {
            Ok(Members::new(group.clone(), Ticket::ids(tickets.iter().map(|tickets| tickets[index]))?))
        })?;
        Ok(members.into_team(context))
    };
    contexts.into_iter().enumerate().map(make).collect()
}

/// Duplicates that were made ahead. All members take them in the same calls, so they all run out together.
#[derive(Default)]
struct Spares(Mutex<Vec<Arc<Team>>>);

fn take_spare(team: &Team) -> Option<Arc<Team>> {
    team.spares.get::<Spares>()?.0.lock().pop()
}

/// A team of the same members with a context of its own. It need not wait for the others.
pub fn duplicate(team: &Arc<Team>) -> Result<Arc<Team>> {
    team.check()?;
    if let Some(spare) = take_spare(team) {
        return Ok(spare);
    }
    // With spares, a member could take one and die before a slower one has begun, whose call would then fail.
    let is_single = deaths::are_expected()
        || team.spares.get::<Spares>().is_none()
        || team.size().max(team.remote_size()) > MOST_RANKS_FOR_BATCH;
    let made = if is_single { duplicates::<1>(team) } else { duplicates::<BATCH>(team) }?;
    *team.spares.get_or_init(Spares::default).0.lock() = made;
    Ok(take_spare(team).expect("some were just made"))
}

/// What is left of a nonblocking duplication.
pub(super) struct Duplication(Vec<(Members, Gathering<Ticket>)>, Option<Arc<Team>>);

impl Duplication {
    /// The new team, which must not carry messages until the rest has finished.
    /// The rest must be run even if there is no team, so that the other members hear of the failure.
    pub fn start(team: &Arc<Team>) -> Result<(Result<Arc<Team>>, Self)> {
        // It takes no spare, since members may start it on different sides of a blocking duplication.
        let context = reserve(team);
        let members = groups(team).map(|group| Members::awaited(group.clone()));
        let ticket = Ticket::of(&context);
        let begin = |(members, side): (&Members, &&Arc<Team>)| {
            Ok((members.clone(), Gathering::start(side, ticket, Purpose::Dup)?))
        };
        let rest = members.iter().zip(sides(team).iter()).map(begin).collect::<Result<_>>()?;
        let team = context.map(|context| members.into_team(context));
        Ok((team.clone(), Self(rest, team.ok())))
    }

    pub fn poll(&mut self) -> Option<Result> {
        let mut outcome = Ok(());
        self.0.retain_mut(|(members, gathering)| {
            let Some(tickets) = gathering.poll() else { return true };
            let lane = tickets.and_then(Ticket::ids).map(|mut ids| members.settle(&mut ids));
            if let (Ok(lane), Some(team)) = (&lane, &self.1) {
                progress::assign_lane(team, *lane);
            }
            outcome = outcome.clone().and(lane.map(drop));
            false
        });
        self.0.is_empty().then_some(outcome)
    }

    /// What a poll that gave nothing waits for.
    pub fn blockers(&self) -> progress::Blockers {
        self.0.iter().flat_map(|(_, gathering)| gathering.blockers()).collect()
    }
}

/// What a member brings to a split.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Wish<C> {
    key: i32,
    ticket: Ticket,
    color: Maybe<C>,
}

/// The team of the members that gave this process's color, ordered by key and then by rank. There is none for a
/// process without a color, or if no member of the remote group has it.
pub fn split<C: Plain + Eq>(team: &Arc<Team>, color: Option<C>, key: i32) -> Result<Option<Arc<Team>>> {
    let context = color.map(|_| reserve(team));
    let wishes = gather(
        team,
        Wish { color: Maybe::new(color), key, ticket: context.as_ref().map_or(Ticket::NONE, Ticket::of) },
    )?;
    let Some(context) = context.transpose()? else { return Ok(None) };
    let members = groups(team).zip(wishes).try_map(|(group, wishes)| of_color(group, wishes, color))?;
    let is_whole = members.iter().all(|members| members.group.size() > 0);
    Ok(is_whole.then(|| members.into_team(context)))
}

/// Those members of `group` whose `wishes` have this color, in their new order.
fn of_color<C: Plain + Eq>(group: &Group, wishes: Vec<Wish<C>>, color: Option<C>) -> Result<Members> {
    let mut ranks = Vec::from_iter((0..wishes.len() as u32).filter(|&rank| wishes[rank as usize].color.get() == color));
    ranks.sort_unstable_by_key(|&rank| (wishes[rank as usize].key, rank));
    let ids = Ticket::ids(ranks.iter().map(|&rank| wishes[rank as usize].ticket))?;
    drop(wishes);
    Ok(Members::new(group.derive(ranks.into_iter().map(|rank| group.peer(rank as usize))), ids))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::memory::{SIZES, Step, heap_cost};
    use crate::transport::Peer;

    #[test]
    fn a_split_keeps_nothing_for_evenly_spaced_members_and_little_for_others() {
        for size in SIZES {
            let world = Group::job(size);
            let wrap = |(color, key, id): (u32, u32, u32)| Wish {
                color: Maybe::new(Some(color)),
                key: key as i32,
                ticket: Ticket(id),
            };
            let split = |wish: fn(u32) -> (u32, u32, u32)| {
                let (members, cost) = heap_cost(|| {
                    let members = of_color(&world, (0..size as u32).map(wish).map(wrap).collect(), Some(0)).unwrap();
                    assert_eq!(members.group.rank_of(Peer(0)), Some(0));
                    members
                });
                (members.group.size(), cost)
            };
            let (members, halves) = split(|rank| (rank % 2, 0, 24));
            assert!(members == size / 2 && halves.kept < 1024 && halves.peak <= 17 * size, "{halves:?}");
            let (members, shuffled) = split(|rank| (0, rank * 7919 % 65521, rank % 3 * 8));
            assert_eq!(members, size);
            assert!(shuffled.kept < Step::Split.budget(size) && shuffled.peak <= 21 * size, "{shuffled:?}");
        }
    }
}
