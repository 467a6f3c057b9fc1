//! Matching, protocols, requests and waiting: what makes messages move.
//!
//! All hot state is in a [`Lane`], behind a lock that is almost free for a single thread. The user's code never
//! runs inside the lane, and nothing that is dropped there enters it again. The layers above mostly use the functions
//! of this module, each of which enters the lane briefly, or enter it by a [`LaneId`]. They get their turn as [`Task`]s
//! and [`Service`]s.
//!
//! A part uses none of a higher level. The lane and its protocols are one struct, so most share the top.
//!
//! | Level | Part | Job |
//! |---|---|---|
//! | 2 | `lane`, `lanes`, `wait`, `task`, `service` | The state, and the rounds of progress on it |
//! | 2 | `deputy`, `needs` | The progress thread, and summoning those of the ranks that this one waits for |
//! | 2 | `background` | The helper thread, which serves windows while the program computes |
//! | 2 | `request` | Requests and statuses |
//! | 2 | `protocol` | Sending and receiving |
//! | 2 | `deadlock` | Explaining long waits, and finding deadlocks |
//! | 2 | `fault` | Deaths, revocations and agreements |
//! | 1 | `matching` | Which message goes to which receive |

pub mod background;
mod counters;
mod deadlock;
pub mod deputy;
mod fault;
mod lane;
mod lanes;
mod matching;
mod needs;
mod outsiders;
mod protocol;
mod reclaim;
mod request;
mod service;
mod task;
mod wait;

pub use background::{Demand, demand_background};
pub use counters::{Counters, counters};
pub use deadlock::{Offload, note_open_port, note_overlapping_calls};
pub use deputy::leave_running;
pub use fault::revocation::revoke;
pub use fault::{agreement, release_the_dead, setbacks};
pub use lane::{Lane, assign_lane, open, wishes_lanes};
pub use lanes::{LaneId, Lanes, debug_assert_outside, has_several_lanes, is_open};
pub use matching::Pattern;
pub use needs::rely_on;
pub use outsiders::release_outsiders;
pub use protocol::check;
pub use protocol::network::{attach_network, confirm_arrivals, part_network};
pub use protocol::outgoing::{Mode, flush, send, send_and_abandon, send_and_wait, send_for, send_in};
pub use protocol::precedence::{Glimpse, guarded_barrier, note_ended_barriers};
pub use protocol::receive::{
    Probed, glance, glance_and_take, glance_at_rest, probe, receive, receive_and_wait, receive_in, receive_probed,
    receive_probed_at_once, take_probed, take_probed_at_hand,
};
pub use protocol::rendezvous::{close_gpu_mappings, release_freed_gpu_memory};
pub use reclaim::{clear_context, reclaim_contexts};
pub use request::Request;
pub use request::entry::{Extension, Failure, Outcome, Owner, Phase};
pub use request::escort::Escort;
pub use request::status::{Source, Status};
pub use service::Service;
pub use task::{Blockers, ForProgram, Task, TaskState, spawn, spawn_calling, spawn_in};
pub use wait::{Awaited, drain, poll, poll_once, wait_for, wait_out, wake_threads};
