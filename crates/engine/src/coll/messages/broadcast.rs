//! A broadcast by messages, which carries the root's length.
//!
//! A header of fixed size goes down the tree first, with the length and any short data. All ranks then pick the
//! algorithm for the body from that length. So a rank with a wrong count still passes on all of the data, gets an error
//! itself, and holds up nobody.

use std::sync::Arc;

use super::execution::{Channel, Execution, Form, Operands};
use super::operation::Operation;
use crate::base::error::Result;
use crate::coll::algorithm::{self, Root, Shape, Sizes};
use crate::coll::call::{Blocks, size_mismatch};
use crate::coll::purpose::Purpose;
use crate::coll::select::{Algorithm, Collective};
use crate::datatype::{Buffer, HeldBuffer};
use crate::error;
use crate::object::Team;
use crate::sys::heap;

/// With the length, this fills the part of a message that shares a cache line with its envelope.
const SHORT: usize = 40;

#[repr(C)]
struct Header {
    length: usize,
    data: [u8; SHORT],
}

enum Stage {
    Idle,
    Header(Execution),
    Body(Execution),
}

pub struct Broadcast {
    pub channel: Channel,
    buffer: HeldBuffer,
    root: Root,
    /// On the heap, so that it stays put while it is being sent or received.
    header: Box<Header>,
    /// Its capacity stands in for a buffer that has the wrong length, or that is scattered and has to be cut.
    staging: Option<Vec<u8>>,
    stage: Stage,
}

/// The error, if any, of a rank that has `buffer` when the root has `length` bytes.
#[inline]
pub fn check_length(length: usize, buffer: Buffer) -> Result {
    if length == buffer.bytes() { Ok(()) } else { Err(size_mismatch(format_args!("the root"), length, buffer.bytes())) }
}

/// A blocking broadcast whose ranks know the root's `length` already.
#[inline(never)]
pub fn run_body(team: &Arc<Team>, buffer: Buffer, root: usize, length: usize, purpose: Option<Purpose>) -> Result {
    let mut broadcast = Broadcast::new(Channel::new(team, Form::Blocking, purpose), buffer, Root::Rank(root));
    broadcast.header.length = length;
    broadcast.stage = Stage::Body(broadcast.body(broadcast.channel.choose(Collective::Bcast, length))?);
    Operation::Broadcast(broadcast).finish()
}

impl Broadcast {
    pub fn new(channel: Channel, buffer: Buffer, root: Root) -> Self {
        let header = Box::new(Header { length: 0, data: [0; SHORT] });
        Self { channel, buffer: buffer.hold(), root, header, staging: None, stage: Stage::Idle }
    }

    /// The schedule that is under way.
    pub fn execution(&self) -> Option<&Execution> {
        match &self.stage {
            Stage::Idle => None,
            Stage::Header(execution) | Stage::Body(execution) => Some(execution),
        }
    }

    fn is_root(&self) -> bool {
        let team = &self.channel.team;
        self.root == if team.is_inter() { Root::Caller } else { Root::Rank(team.rank()) }
    }

    fn spread(&self, data: Buffer, algorithm: Algorithm) -> Result<Execution> {
        let shape =
            Shape { root: self.root, ..Shape::new(Collective::Bcast, Sizes::Even(0), Sizes::Even(data.bytes())) };
        Execution::new(
            self.channel.clone(),
            shape,
            algorithm,
            Operands::new(&Blocks::Absent, &Blocks::Even(data), None),
        )
    }

    fn header(&mut self) -> Result<Execution> {
        let buffer = self.buffer.get();
        self.header.length = buffer.bytes();
        if self.is_root() && buffer.bytes() <= SHORT {
            // SAFETY: the header has room.
            unsafe { buffer.try_pack(0, self.header.data.as_mut_ptr(), buffer.bytes()) }?;
        }
        // SAFETY: the header lives as long as the execution.
        let header = unsafe { Buffer::bytes_at((&raw mut *self.header).cast(), size_of::<Header>()) };
        let has_levels = self.channel.prefer(Collective::Bcast, 0).has_levels();
        self.spread(header, if has_levels { Algorithm::TwoLevel } else { Algorithm::Tree })
    }

    fn body(&mut self, algorithm: Algorithm) -> Result<Execution> {
        let (buffer, length) = (self.buffer.get(), self.header.length);
        // SAFETY: it is the whole of the buffer.
        let start = match unsafe { buffer.byte_range(0..buffer.bytes()) } {
            Some(bytes) if length == buffer.bytes() => return self.spread(bytes, algorithm),
            None if length == buffer.bytes() && !algorithm::cuts_broadcast(algorithm, length) => {
                return self.spread(buffer, algorithm);
            }
            _ => {
                let mut staging = Vec::new();
                heap::fallibly(|| staging.try_reserve_exact(length))
                    .map_err(|_| error!(NoMem, "cannot get {length} bytes to broadcast through"))?;
                if self.is_root() {
                    // SAFETY: the root's buffer has `length` bytes, and there is room for them.
                    unsafe { buffer.try_pack(0, staging.as_mut_ptr(), length) }?;
                }
                self.staging.insert(staging).as_mut_ptr()
            }
        };
        // SAFETY: `length` bytes are there, and live as long as the execution.
        self.spread(unsafe { Buffer::bytes_at(start, length) }, algorithm)
    }

    /// Ends the call. `data` is where the root's bytes are, unless that is the user's buffer.
    fn deliver(&self, data: Option<*const u8>) -> Result {
        let (buffer, length) = (self.buffer.get(), self.header.length);
        if let Some(data) = data.filter(|_| !self.is_root()) {
            // SAFETY: `length` bytes have arrived there, and no more is written than the buffer holds.
            unsafe { buffer.try_unpack(0, data, length.min(buffer.bytes())) }?;
        }
        check_length(length, buffer)
    }

    /// As [`Execution::advance`].
    pub fn advance(&mut self) -> Option<Result> {
        let outcome = self.advance_stages().transpose()?;
        (self.stage, self.staging) = (Stage::Idle, None);
        Some(outcome)
    }

    fn advance_stages(&mut self) -> Result<Option<()>> {
        loop {
            match &mut self.stage {
                Stage::Idle => self.stage = Stage::Header(self.header()?),
                Stage::Header(execution) => {
                    let Some(()) = execution.advance().transpose()? else { return Ok(None) };
                    let algorithm = self.channel.choose(Collective::Bcast, self.header.length);
                    if self.header.length <= SHORT {
                        return self.deliver(Some(self.header.data.as_ptr())).map(Some);
                    }
                    self.stage = Stage::Body(self.body(algorithm)?);
                }
                Stage::Body(execution) => {
                    let Some(()) = execution.advance().transpose()? else { return Ok(None) };
                    return self.deliver(self.staging.as_ref().map(Vec::as_ptr)).map(Some);
                }
            }
        }
    }
}
