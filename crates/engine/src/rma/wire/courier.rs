//! The kinds of message that a window sends, and sending them to one member.

use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::object::{Space, Team};
use crate::progress::{Lane, Pattern, Request, background};
use crate::runtime;

/// The tags of a window's service messages.
pub mod tag {
    /// An order that the origin may take back.
    pub const ERRAND: i32 = 0;
    /// The same with the order in the origin's arena.
    pub const PARCEL: i32 = 1;
    pub const BATCH: i32 = 2;
    /// A batch that must be answered.
    pub const QUESTION: i32 = 3;
    pub const ANSWER: i32 = 4;
    /// An address that an operation would have accessed, and that is not attached.
    pub const FAULT: i32 = 5;
    /// `MPI_Win_post`
    pub const POST: i32 = 6;
    /// The key with which the NIC reaches the window.
    pub const KEY: i32 = 7;
}

/// The tags of the ordinary messages that carry long puts and gets.
pub enum Flow {
    Put,
    Get,
}

/// Sends to one member.
#[derive(Clone, Copy)]
pub struct Courier<'a> {
    pub team: &'a Team,
    pub rank: usize,
}

impl Courier<'_> {
    #[inline]
    pub fn send(self, lane: &mut Lane, tag: i32, data: &[u8]) -> Result {
        lane.send_to_service(self.team.route(Space::Service, self.rank), tag, data)
    }

    /// Sends a message that the member would wait for for ever, and sees that it leaves while the program computes.
    pub fn dispatch(self, lane: &mut Lane, tag: i32, data: &[u8]) {
        self.send(lane, tag, data).unwrap_or_else(|error| runtime::fatal(&error));
        if lane.has_chores() {
            background::wake_for_network();
        }
    }

    pub fn send_data(self, lane: &mut Lane, flow: Flow, buffer: Buffer) -> Request {
        let route = self.team.route(Space::Internal, self.rank);
        lane.start_send(route, flow as i32, buffer).unwrap_or_else(|error| runtime::fatal(&error))
    }

    pub fn receive_data(self, lane: &mut Lane, flow: Flow, buffer: Buffer) -> Request {
        let pattern = Pattern::new(self.team, Space::Internal, Some(self.rank), Some(flow as i32));
        lane.start_receive(pattern, buffer).unwrap_or_else(|error| runtime::fatal(&error))
    }
}
