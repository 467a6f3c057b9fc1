//! The part of a window that exists only if some member's memory is not mapped by all: its messages and their state.

use std::sync::Arc;

use libc::pid_t;

use super::errand::{self, Errands};
use super::exchange::Exchange;
use super::header::Header;
use super::operation::{Operation, Site};
use crate::base::error::Result;
use crate::object::{Space, Team};
use crate::progress::{Lane, Request, Service};
use crate::runtime;
use crate::transport::Neighbor;

/// The tags of a window's service messages.
pub mod tag {
    /// An order that the origin may take back.
    pub const ERRAND: i32 = 0;
    /// The same with the order in the origin's arena.
    pub const PARCEL: i32 = 1;
    /// An order that must be answered.
    pub const ORDER: i32 = 2;
    pub const ANSWER: i32 = 3;
}

pub struct Remote {
    team: Arc<Team>,
    /// By rank.
    links: Box<[Link]>,
}

pub struct Link {
    pub neighbor: &'static Neighbor,
    pub header: Header,
    pub way: Way,
}

/// How this process reaches the private memory of a member.
pub enum Way {
    /// It is this process, or the member has no private memory in the window.
    Unneeded,
    Cma(pid_t, Box<Errands>),
    Messages(Arc<Exchange>),
}

/// Sends service messages to one member.
#[derive(Clone, Copy)]
pub struct Courier<'a> {
    team: &'a Team,
    rank: usize,
}

impl Courier<'_> {
    #[inline]
    pub fn send(self, lane: &mut Lane, tag: i32, data: &[u8]) -> Result {
        lane.send_to_service(self.team.route(Space::Service, self.rank), tag, data)
    }
}

impl Remote {
    pub fn new(team: Arc<Team>, links: Box<[Link]>) -> Self {
        Self { team, links }
    }

    fn courier(&self, rank: usize) -> Courier<'_> {
        Courier { team: &self.team, rank }
    }

    /// Whether operations on `rank` depend on a thread of that rank.
    pub fn needs_help_of(&self, rank: usize) -> bool {
        matches!(self.links[rank].way, Way::Messages(_))
    }

    /// Starts an operation whose target buffer is at its address in `rank`. The given data is free afterwards.
    ///
    /// # Safety
    /// The target buffer lies in the window's memory.
    pub unsafe fn start(&self, rank: usize, operation: &Operation) -> Result {
        let Link { header, ref way, .. } = self.links[rank];
        // SAFETY: the caller's promise.
        unsafe {
            match way {
                Way::Unneeded => operation.perform(Site { header, process: None }),
                Way::Cma(pid, errands) => {
                    errands.start(self.courier(rank), Site { header, process: Some(*pid) }, operation)
                }
                Way::Messages(exchange) => exchange.start(self.courier(rank), operation),
            }
        }
    }

    /// Completes every operation on `rank` that has been started.
    #[inline(never)]
    pub fn flush(&self, rank: usize) -> Result {
        let Link { header, ref way, .. } = self.links[rank];
        match way {
            Way::Unneeded => {}
            Way::Cma(pid, errands) => errands.flush(Site { header, process: Some(*pid) })?,
            Way::Messages(exchange) => exchange.flush(),
        }
        Ok(())
    }

    #[inline(never)]
    pub fn flush_all(&self) -> Result {
        (0..self.links.len()).map(|rank| self.flush(rank)).fold(Ok(()), Result::and)
    }

    /// A request that completes when the last operation on `rank` has fetched its data.
    #[inline(never)]
    pub fn fetching(&self, rank: usize) -> Result<Request> {
        match &self.links[rank].way {
            Way::Messages(exchange) => exchange.request(),
            _ => Ok(Request::COMPLETE),
        }
    }

    /// Waits until no message of this process is on its way. All members must be making progress.
    pub fn drain(&self) {
        for link in &self.links {
            if let Way::Cma(_, errands) = &link.way {
                errands.await_dismissal();
            }
        }
    }
}

impl Service for Remote {
    fn serve(&self, lane: &mut Lane, source: usize, tag: i32, data: &[u8]) {
        let (link, here) = (&self.links[source], Site { header: self.links[self.team.rank()].header, process: None });
        // SAFETY: the sender made the order for this process's part of this window.
        let served = unsafe {
            match (tag, &link.way) {
                (tag::ERRAND | tag::PARCEL, _) => errand::run(link.neighbor, here, tag, data),
                (tag::ORDER, _) => Exchange::answer(lane, self.courier(source), here, data),
                (_, Way::Messages(exchange)) => return exchange.accept(lane, data),
                _ => unreachable!("only an order is answered"),
            }
        };
        served.unwrap_or_else(|error| runtime::fatal(&error));
    }
}
