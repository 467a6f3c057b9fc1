//! Asks peers which of this process's old context ids they have let go of, so that those can be used again.
//!
//! An answer travels behind all that its sender has sent before. So once it is here, no stray message is on its way.
//! With several lanes, the sender waits until the others have no backlog for the asker, and that one reads them first.

use super::lane::{self, Lane};
use super::lanes::{self, LaneId};
use super::task::TaskState;
use crate::object::context::{self, slots};
use crate::object::{Context, Route, Space, Team};
use crate::transport::Peer;
use crate::transport::hold::Hold;

const QUESTION: i32 = 0;
const ANSWER: i32 = 1;

/// Where questions and answers go. It is the same in every process, and no window or file has it.
pub(super) fn context() -> u32 {
    Space::Service.of(Context::SELF.id())
}

/// Asks those members of `team` for whom many ids are waiting, and waits for no answer. All members must be in one
/// collective call, which shows that they are still there.
pub fn reclaim_contexts(team: &Team) {
    let local = team.local().into_iter().flat_map(|local| local.group().peers());
    let questions = slots::lock().questions(team.remote_group().peers().chain(local));
    for (peer, ids) in questions {
        lane::with(|lane| lane.send_ids(peer, QUESTION, &ids));
    }
}

impl Lane {
    fn send_ids(&mut self, peer: Peer, tag: i32, ids: &[u32]) {
        // If the peer is out of reach, the ids only stay out of use.
        _ = self.send_to_service(
            Route { peer, context: context(), source: 0, lane: 0 },
            tag,
            bytemuck::cast_slice(ids),
        );
    }

    pub(super) fn on_reclaim(&mut self, peer: Peer, tag: i32, data: &[u8]) {
        let ids: Vec<u32> = bytemuck::pod_collect_to_vec(data);
        if tag == ANSWER && !lanes::has_several_lanes() {
            return slots::lock().release(peer, &ids);
        } else if tag == ANSWER {
            let (mut unread, _answerer) = (Vec::from_iter(other_lanes()), Hold::new([peer]));
            return self.spawn(move || {
                let _lasts_as_long_as_the_task = &_answerer;
                unread.retain(|lane| lane.with(|lane| lane.poll() && !lane.endpoint.is_idle()));
                if !unread.is_empty() {
                    return TaskState::Progressed;
                }
                slots::lock().release(peer, &ids);
                TaskState::Vanished
            });
        }
        // The peer may have made and freed a team that this process is still making.
        let mut unsettled = slots::lock().unsettled();
        let mut asker = Some(Hold::new([peer]));
        self.spawn(move || {
            unsettled.retain(|&id| slots::lock().is_unsettled(id));
            if !unsettled.is_empty() {
                return TaskState::Idle;
            }
            let released = slots::lock().answer(peer, &ids);
            if other_lanes().any(|lane| lane.with(|lane| lane.backlogged.contains(&peer))) {
                return TaskState::Idle;
            }
            lane::with(|lane| lane.send_ids(peer, ANSWER, &released));
            asker.take();
            TaskState::Vanished
        });
    }
}

/// Drops what earlier tenants left unmatched in the slot of a context that has just been reserved, and the queues of the
/// slots that now rest.
pub fn clear_context(context: &Context) {
    let resting = slots::lock().take_newly_resting();
    for lane in LaneId::all() {
        lane.with(|lane| {
            lane.forget_agreements(context.id());
            if lane.matching.unexpected() > 0 {
                context::spaces(context.id()).for_each(|space| lane.drop_leftovers(space));
            }
            // A slot that has stopped resting meanwhile is cleared by its next tenant.
            for &id in resting.iter().filter(|&&id| slots::lock().is_resting(id)) {
                for space in context::spaces(id) {
                    lane.drop_leftovers(space);
                    lane.matching.forget(space);
                }
            }
        });
    }
}

fn other_lanes() -> impl Iterator<Item = LaneId> {
    LaneId::all().skip(1)
}
