//! The part of a window that exists only if some member's memory is not mapped by all: its messages and their state.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Zeroable, pod_read_unaligned};
use libc::pid_t;

use super::channel::Depth;
use super::origin::Origin;
use super::server::Server;
use crate::base::error::{Error, Result};
use crate::error;
use crate::progress::{Lane, Owner, Service};
use crate::rma::access::Pending;
use crate::rma::cma::{self, Errands};
use crate::rma::header::Header;
use crate::rma::operation::{Operation, Site};
use crate::rma::wire::courier::{Courier, tag};
use crate::runtime;
use crate::sys::sparse::Sparse;
use crate::transport::Neighbor;

pub struct Remote {
    pub origin: Arc<Origin>,
    pub server: Arc<Server>,
    /// By rank.
    ways: Sparse<Way>,
    /// The ranks that are reached by CMA.
    by_cma: Box<[usize]>,
    /// Whether one of those has been sent messages too, for guarded memory that it has attached.
    mixes_ways: AtomicBool,
}

/// How this process reaches the memory of a member, where that is not mapped here.
#[derive(Zeroable)]
#[repr(u8)]
pub enum Way {
    #[expect(dead_code, reason = "it is what a table begins with")]
    OffNode,
    /// It is this process, or the member has no private memory in the window.
    Unneeded(Header),
    Cma(Header, pid_t, Box<Errands>),
    /// By messages within the node.
    OnNode(&'static Neighbor),
}

impl Remote {
    pub fn new(server: Server, ways: Sparse<Way>) -> Self {
        let by_cma = (0..ways.len()).filter(|&rank| matches!(ways[rank], Way::Cma(..))).collect();
        let origin = Arc::new(Origin::new(server.team.clone(), server.entrance.is_some()));
        Self { origin, server: Arc::new(server), ways, by_cma, mixes_ways: false.into() }
    }

    fn courier(&self, rank: usize) -> Courier<'_> {
        Courier { team: &self.server.team, rank }
    }

    /// Whether operations on `rank` depend on a thread of that rank.
    pub fn needs_help_of(&self, rank: usize) -> bool {
        matches!(self.ways[rank], Way::OnNode(_) | Way::OffNode)
    }

    /// Starts an operation whose target buffer is at its address in `rank`. With an `owner` a request is wanted.
    ///
    /// # Safety
    /// The target buffer lies in the window's memory, unless an off-node rank is to check that.
    pub unsafe fn start(
        &self,
        rank: usize,
        operation: &Operation,
        is_guarded: bool,
        owner: Option<Owner>,
    ) -> Result<Pending> {
        let by_messages = |target: &'static Neighbor| {
            self.origin.start_on_node(
                rank,
                &target.control().signals.helper_doorbell,
                operation,
                is_guarded,
                owner.clone(),
            )
        };
        // SAFETY: the caller's promise.
        let done = unsafe {
            match self.ways[rank] {
                Way::Unneeded(header) => operation.perform(Site { header, process: None }),
                Way::Cma(..) if is_guarded => {
                    self.mixes_ways.store(true, Relaxed);
                    return by_messages(self.server.neighbor(rank));
                }
                Way::Cma(header, pid, ref errands) => {
                    errands.start(self.courier(rank), Site { header, process: Some(pid) }, operation)
                }
                Way::OnNode(neighbor) => return by_messages(neighbor),
                Way::OffNode => return self.origin.start_off_node(rank, operation, owner),
            }
        };
        done.and(Ok(Pending::None))
    }

    /// Completes every operation on `rank` that has been started. Within the node that is always at the target.
    #[inline(never)]
    pub fn complete(&self, rank: usize, depth: Depth) -> Result {
        match self.ways[rank] {
            Way::Unneeded(_) => Ok(()),
            Way::Cma(header, pid, ref errands) => {
                let flushed = errands.flush(Site { header, process: Some(pid) });
                if self.mixes_ways.load(Relaxed) { flushed.and(self.origin.complete(rank, depth)) } else { flushed }
            }
            Way::OnNode(_) | Way::OffNode => self.origin.complete(rank, depth),
        }
    }

    #[inline(never)]
    pub fn complete_all(&self, depth: Depth) -> Result {
        let by_messages = self.origin.complete_all(depth);
        self.by_cma.iter().map(|&rank| self.complete(rank, depth)).fold(by_messages, Result::and)
    }

    /// How far an origin completes its operations when the target waits for them by itself. It still has to hear of
    /// the mistakes that only the target can find.
    pub fn active_depth(&self) -> Depth {
        if self.server.checks_ranges { Depth::Target } else { Depth::Origin }
    }

    /// Tells an off-node origin that this process has posted.
    pub fn post(&self, origin: usize) {
        self.server.team.lane().with(|lane| self.courier(origin).dispatch(lane, tag::POST, &[]));
    }

    /// Waits until no message of this process is on its way. All members must be making progress.
    pub fn drain(&self) -> Result {
        for &rank in &self.by_cma {
            if let Way::Cma(.., errands) = &self.ways[rank] {
                errands.await_dismissal(self.courier(rank))?;
            }
        }
        self.origin.drain();
        Ok(())
    }

    /// Ends all that is under way with a fault, after which nothing uses the program's buffers.
    pub fn give_up(&self, fault: &Error) {
        self.server.team.lane().with(|lane| self.server.give_up(lane, fault));
        self.origin.give_up_and_wait(fault);
    }

    fn run_errand(&self, origin: usize, tag: i32, message: &[u8]) -> Result {
        let here = Site { header: self.server.header, process: None };
        let origin = self.server.neighbor(origin);
        // SAFETY: the origin made the errand for this process's part of this window.
        unsafe { cma::run(origin, here, tag, message) }
    }
}

impl Service for Remote {
    fn heed_faults(&self, lane: &mut Lane) {
        if let Err(fault) = self.server.team.check_ongoing() {
            self.origin.give_up(lane, &fault);
            self.server.give_up(lane, &fault);
        }
    }

    fn serve(&self, lane: &mut Lane, source: usize, tag: i32, data: &[u8]) {
        match tag {
            tag::ERRAND | tag::PARCEL => {
                self.run_errand(source, tag, data).unwrap_or_else(|error| runtime::fatal(&error));
            }
            // SAFETY: the sender made the batch for this process's part of this window.
            tag::BATCH | tag::QUESTION => unsafe { self.server.serve(lane, source, tag, data) },
            tag::ANSWER => self.origin.accept(lane, source, data),
            tag::FAULT => {
                let gap: usize = pod_read_unaligned(data);
                let error = error!(
                    RmaRange,
                    "an earlier operation would have accessed {gap:#x}, which rank {source} has not attached to the window"
                );
                self.origin.fail(source, error);
            }
            tag::KEY => self.origin.learn_key(source, pod_read_unaligned(data)),
            tag::POST => self.server.header.post(source),
            _ => unreachable!("a window has no other messages"),
        }
    }
}
