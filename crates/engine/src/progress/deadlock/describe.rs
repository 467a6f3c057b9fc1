//! Puts into words what this process waits for, and what it has been sent instead.

use std::cell::LazyCell;
use std::ffi::{CString, c_char};

use super::super::lane::Lane;
use super::super::lanes::{self, LaneId};
use super::super::matching::Pattern;
use super::super::wait::Awaited;
use crate::base::handle::Ref;
use crate::diagnosis::{Need, Provider, RankState};
use crate::object::{Comm, Space, comm};
use crate::progress::matching::queue::ANY_TAG;
use crate::progress::protocol::incoming::Message;
use crate::progress::request::entry::{Entry, Stage};
use crate::runtime::Job;
use crate::transport::Peer;
use crate::transport::packet::Envelope;

/// How many requests, messages and communicators are looked at, so that a million of them do not delay a healthy job.
const SEARCHED: usize = 10_000;

/// How many of a kind are shown.
const SHOWN: usize = 3;

/// The same for a debugger.
const LISTED: usize = 20;

/// A transfer that has not found its partner.
#[derive(Clone, Copy, PartialEq)]
enum Pending {
    Receive {
        context: u32,
        source: Option<u32>,
        tag: i32,
    },
    /// The envelope has the receiver's context.
    Send {
        peer: Peer,
        envelope: Envelope,
        bytes: usize,
    },
}

struct Arrived {
    envelope: Envelope,
    peer: Peer,
    bytes: usize,
}

type Comms = LazyCell<Vec<Ref<Comm>>>;

fn comms() -> Vec<Ref<Comm>> {
    let builtin = [comm::WORLD.get(), comm::SELF.get()].into_iter().flatten().cloned();
    builtin.chain(Ref::published().into_iter().take(SEARCHED)).collect()
}

/// What all lanes have after `prepare`, and how many messages are unmatched in all.
fn gather(prepare: impl Fn(&mut Lane)) -> (Vec<Pending>, Vec<Arrived>, usize) {
    let (mut pending, mut messages, mut unmatched) = (Vec::new(), Vec::new(), 0);
    for lane in LaneId::all() {
        lane.with(|lane| {
            prepare(lane);
            pending.extend(lane.entries.iter().take(SEARCHED).filter_map(|entry| lane.pending(entry)));
            messages.extend(lane.messages.iter().take(SEARCHED).filter_map(|(_, message)| arrived(message)));
            unmatched += lane.matching.unexpected();
        });
    }
    (pending, messages, unmatched)
}

/// A line for each pending transfer and unmatched message of the program's. `skein debug` has gdb call it, wherever the
/// rank was stopped. The string is never freed.
pub(super) extern "C" fn list_pending() -> *const c_char {
    if !lanes::is_open() || LaneId::all().any(LaneId::is_taken) {
        return c"was stopped in the middle of moving messages; let it go on a little, and ask again\n".as_ptr();
    }
    // What has been sent to a rank that has not looked since is still in its queues.
    let (mut pending, arrived, _) = gather(|lane| _ = (0..SEARCHED).find(|_| !lane.poll()));
    pending.retain(|transfer| transfer.is_users());
    let comms: Comms = LazyCell::new(comms);
    let mut text = String::new();
    text.extend(pending.iter().take(LISTED).map(|it| format!("a request waits {}\n", it.need(&comms).text)));
    text.extend((pending.len() > LISTED).then_some("more requests are pending\n"));
    text.extend(arrived.iter().take(LISTED).map(|it| format!("has not received {}\n", it.describe(&comms))));
    text.extend((arrived.len() > LISTED).then_some("more messages are unmatched\n"));
    CString::new(text).unwrap_or_default().into_raw()
}

/// Fills in a rank state whose waits are for `awaited`, in order.
pub(super) fn describe(rank_state: &mut RankState, awaited: &[Awaited]) {
    let (pending, arrived, all_arrived) = gather(|_| ());
    let wanted = Vec::from_iter(awaited.iter().map(|&awaited| wanted(awaited)));
    let comms: Comms = LazyCell::new(comms);
    let mut named = Vec::new();
    for ((wait, awaited), wanted) in rank_state.waits.iter_mut().zip(awaited).zip(wanted) {
        if wait.call == "MPI_Finalize" {
            wait.needs = vec![Need { text: "for the whole job to call it".into(), from: Provider::Latecomers }];
            named.extend(pending.iter().filter(|transfer| !transfer.is_users()));
        } else if let Awaited::Collective { context, member } = *awaited {
            wait.needs = vec![in_collective(find(&comms, context), member)];
        } else {
            let transfers = wanted.map_or_else(|| pending.iter().copied().take(SHOWN).collect(), |one| vec![one]);
            wait.needs = transfers.iter().map(|transfer| transfer.need(&comms)).collect();
            named.extend(transfers);
        }
    }

    let others = Vec::from_iter(pending.iter().filter(|transfer| transfer.is_users() && !named.contains(transfer)));
    let remarks = &mut rank_state.remarks;
    remarks.extend(others.iter().take(SHOWN).map(|it| format!("a request waits {}", it.need(&comms).text)));
    remarks.extend((others.len() > SHOWN).then(|| "more requests are pending".into()));
    let mut shown = 0;
    let mut strays = Vec::new();
    for message in &arrived {
        match named.iter().find_map(|transfer| transfer.differs_from(message, &comms)) {
            Some(part) if shown < SHOWN => {
                rank_state.near_misses.push(format!("{} differs only in its {part}", message.describe(&comms)));
                shown += 1;
            }
            _ => strays.push(message),
        }
    }
    remarks.extend(strays.iter().take(SHOWN).map(|it| format!("has not received {}", it.describe(&comms))));
    let all_arrived = if all_arrived > SEARCHED { all_arrived } else { arrived.len() };
    remarks.extend((strays.len() > SHOWN).then(|| format!("{all_arrived} messages are unmatched in all")));
}

impl Lane {
    fn pending(&self, entry: &Entry) -> Option<Pending> {
        let send = |peer, envelope| Some(Pending::Send { peer, envelope, bytes: entry.buffer().bytes() });
        match entry.stage {
            Stage::Posted(posting) => {
                let (context, source, tag) = self.matching.sought_by(posting);
                Some(Pending::Receive { context, source, tag })
            }
            Stage::Offered(offered) => send(offered.peer, offered.envelope),
            Stage::Kept(message) => send(Peer::me(), self.messages.get(message as usize)?.envelope),
            _ => None,
        }
    }
}

/// The one transfer that a thread waits for, if it is known.
fn wanted(awaited: Awaited) -> Option<Pending> {
    match awaited {
        Awaited::Request(request) => {
            request.lane().with(|lane| lane.pending(lane.entries.iter().nth(request.index() as usize)?))
        }
        Awaited::Message(Pattern { context, source, tag, .. }) => {
            Some(Pending::Receive { context, source: source.map(|(source, _)| source), tag })
        }
        _ => None,
    }
}

fn arrived(message: &Message) -> Option<Arrived> {
    let is_unmatched = message.filing.is_some() && Space::User.contains(message.envelope.context);
    is_unmatched.then_some(Arrived { envelope: message.envelope, peer: message.peer, bytes: message.len })
}

impl Pending {
    fn context(self) -> u32 {
        match self {
            Self::Receive { context, .. } | Self::Send { envelope: Envelope { context, .. }, .. } => context,
        }
    }

    fn is_users(self) -> bool {
        Space::User.contains(self.context())
    }

    fn need(self, comms: &Comms) -> Need {
        let (comm, rank, peer) = match self {
            Self::Receive { context, source, .. } if Space::Founding.contains(context) => {
                (None, None, source.map(Peer))
            }
            Self::Receive { context, source, .. } => {
                let (comm, rank) = (find(comms, context), source.map(|source| source as usize));
                (comm, rank, comm.zip(rank).map(|(comm, rank)| member(comm, context, rank)))
            }
            Self::Send { peer, envelope, .. } => {
                let found = comms.iter().find_map(|comm| {
                    let rank = comm.team.remote_group().rank_of(peer)?;
                    let route = comm.team.route(Space::User, rank);
                    (route.context == Space::User.of(envelope.context)).then_some((comm, rank))
                });
                (found.map(|(comm, _)| comm), found.map(|(_, rank)| rank), Some(peer))
            }
        };
        let (whom, name) = (rank_name(rank, peer), comm_name(comm));
        let text = match self {
            _ if !self.is_users() && Space::Partitioned.contains(self.context()) => {
                format!("for {whom} in a partitioned transfer on {name}")
            }
            _ if !self.is_users() => format!("for {whom} in a collective on {name}"),
            Self::Receive { tag: ANY_TAG, .. } => format!("for a message from {whom} with any tag on {name}"),
            Self::Receive { tag, .. } => format!("for a message from {whom} with tag {tag} on {name}"),
            Self::Send { envelope: Envelope { tag, .. }, bytes, .. } => {
                format!("for {whom} to receive {bytes} bytes with tag {tag} on {name}")
            }
        };
        Need { text, from: provider(peer) }
    }

    /// The one part of its envelope that keeps a message from matching this receive.
    fn differs_from(self, message: &Arrived, comms: &Comms) -> Option<&'static str> {
        let Self::Receive { context, source, tag } = self.is_users().then_some(self)? else { return None };
        let is_from = |rank| find(comms, context).is_some_and(|it| member(it, context, rank as usize) == message.peer);
        let same_tag = [message.envelope.tag, ANY_TAG].contains(&tag);
        match (message.envelope.context == context, source.is_none_or(is_from), same_tag) {
            (false, true, true) => Some("communicator"),
            (true, false, true) => Some("source"),
            (true, true, false) => Some("tag"),
            _ => None,
        }
    }
}

impl Arrived {
    fn describe(&self, comms: &Comms) -> String {
        let Envelope { context, source, tag } = self.envelope;
        let (whom, name) = (rank_name(Some(source as usize), Some(self.peer)), comm_name(find(comms, context)));
        format!("a message of {} bytes from {whom} with tag {tag} on {name}", self.bytes)
    }
}

fn in_collective(comm: Option<&Ref<Comm>>, member: Option<usize>) -> Need {
    let on_node =
        |comm: &Ref<Comm>| comm.team.group().peers().enumerate().filter(|(_, peer)| peer.is_on_node()).nth(member?);
    let (rank, peer) = comm.and_then(on_node).unzip();
    let is_whole_job = comm.is_some_and(|comm| Job::get().is_some_and(|job| comm.team.size() == job.size));
    let whom = if rank.is_some() { rank_name(rank, peer) } else { "the other ranks".into() };
    let from = if rank.is_none() && is_whole_job { Provider::Latecomers } else { provider(peer) };
    Need { text: format!("for {whom} in a collective on {}", comm_name(comm)), from }
}

/// The communicator that receives in `context`.
fn find(comms: &Comms, context: u32) -> Option<&Ref<Comm>> {
    comms.iter().find(|comm| comm.team.context(Space::User) == Space::User.of(context))
}

fn member(comm: &Comm, context: u32, rank: usize) -> Peer {
    (if Space::Local.contains(context) { comm.team.group() } else { comm.team.remote_group() }).peer(rank)
}

fn provider(peer: Option<Peer>) -> Provider {
    let in_job = peer.filter(|peer| Job::get().is_some_and(|job| peer.index() < job.size));
    in_job.map_or(Provider::Unknown, |peer| Provider::Rank(peer.0))
}

/// Names a process by its rank in a communicator, and in the job if that differs.
fn rank_name(rank: Option<usize>, peer: Option<Peer>) -> String {
    match (rank, provider(peer)) {
        (Some(rank), Provider::Rank(in_job)) if rank != in_job as usize => format!("rank {rank} (world rank {in_job})"),
        (Some(rank), Provider::Unknown) if peer.is_some() => format!("rank {rank} (of another job)"),
        (Some(rank), _) => format!("rank {rank}"),
        (None, Provider::Rank(in_job)) => format!("world rank {in_job}"),
        (None, _) if peer.is_some() => "a process of another job".into(),
        (None, _) => "any rank".into(),
    }
}

fn comm_name(comm: Option<&Ref<Comm>>) -> String {
    let Some(comm) = comm else { return "a window, a file or a communicator that has no handle".into() };
    if comm.name.lock().is_empty() {
        format!("an unnamed communicator of size {}", comm.team.size())
    } else {
        comm.to_string()
    }
}
