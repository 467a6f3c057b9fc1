//! Matching, protocols, requests and waiting: what makes messages move.
//!
//! All hot state is in the [`Lane`], behind a lock that is almost free for a single thread. The user's code never
//! runs inside the lane, and nothing that is dropped there enters it again. The layers above mostly use the functions
//! of this module, each of which enters the lane briefly, and they get their turn as [`Task`]s and [`Service`]s.

mod backlog;
pub mod check;
mod claim;
mod counters;
mod deadlock;
mod entry;
mod escort;
mod incoming;
mod lane;
mod matching;
mod network;
mod outgoing;
mod outsiders;
mod precedence;
mod queue;
mod receive;
mod reclaim;
mod rendezvous;
mod request;
mod service;
mod status;
mod task;
mod wait;

pub use counters::{Counters, counters};
pub use deadlock::{Offload, note_open_port, note_overlapping_calls};
pub use entry::{Extension, Failure, Outcome, Owner, Phase};
pub use escort::Escort;
pub use lane::{Lane, debug_assert_outside, is_open, open, with};
pub use matching::Pattern;
pub use network::{attach_network, confirm_arrivals, part_network};
pub use outgoing::{Mode, flush, send, send_and_abandon, send_and_wait, send_in};
pub use outsiders::release_outsiders;
pub use precedence::{Glimpse, guarded_barrier};
pub use receive::{
    Probed, glance, glance_and_take, probe, receive, receive_and_wait, receive_in, receive_probed,
    receive_probed_at_once, take_probed,
};
pub use reclaim::reclaim_contexts;
pub use request::Request;
pub use service::Service;
pub use status::{Source, Status};
pub use task::{Blockers, Task, TaskState, spawn};
pub use wait::{Awaited, poll, poll_once, wait_for, wait_until, wake_threads};
