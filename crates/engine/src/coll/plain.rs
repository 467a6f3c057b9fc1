//! Collectives on plain Rust data, for the library's own use.
//!
//! On an intercommunicator's team, gathers and exchanges give the other group's data. For a subgroup, use a
//! [founding](Team::founding) team.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::algorithm::Root;
use super::call::{Blocks, Call};
use super::messages::execution::Form;
use super::messages::operation::Operation;
use super::post::Post;
use super::purpose::Purpose;
use super::select::Collective;
use crate::base::error::Result;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::object::Team;
use crate::op::{Builtin, Op};
use crate::progress::Request;

/// Data that can travel: it has no padding, and whatever bytes a peer sends make a valid value.
pub trait Plain: Pod + Send {}

impl<T: Pod + Send> Plain for T {}

/// An `Option` that can travel.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Maybe<T> {
    value: T,
    is_some: u8,
}

impl<T: Plain> Maybe<T> {
    pub fn new(value: Option<T>) -> Self {
        value.map_or(Self::zeroed(), |value| Self { value, is_some: 1 })
    }

    pub fn get(self) -> Option<T> {
        (self.is_some != 0).then_some(self.value)
    }
}

/// An integer that can be reduced.
pub trait Number: Plain {
    const TYPE: Predefined;
}

macro_rules! numbers {
    ($($number:ty => $type:ident,)*) => {$(
        impl Number for $number {
            const TYPE: Predefined = Predefined::$type;
        }
    )*};
}

numbers! { u8 => Uint8, i32 => Int32, u32 => Uint32, i64 => Int64, u64 => Uint64, usize => Uint64, }

/// # Safety
/// The buffer must not outlive `len` values at `start`.
unsafe fn bytes_of<T>(start: *const T, len: usize) -> Buffer<'static> {
    // SAFETY: the caller's promise.
    unsafe { Buffer::bytes_at(start.cast_mut().cast(), len * size_of::<T>()) }
}

/// # Safety
/// The buffers must not outlive the values at `start`, which are as many as `counts` sum to.
unsafe fn blocks_of<T>(start: *const T, counts: &[usize]) -> Blocks<'static> {
    let mut next = start;
    let mut block = |&count: &usize| {
        // SAFETY: the caller's promise.
        let buffer = unsafe { bytes_of(next, count) };
        next = next.wrapping_add(count);
        buffer
    };
    Blocks::Uneven(counts.iter().map(&mut block).collect())
}

/// The `len` values that a blocking collective, given where they go, receives.
fn received<T: Plain>(len: usize, collective: impl FnOnce(*mut T) -> Result) -> Result<Vec<T>> {
    let mut values = bytemuck::zeroed_vec(len);
    collective(values.as_mut_ptr()).and(Ok(values))
}

/// Runs a blocking collective, as part of the thread's [`Purpose`] if it has one.
#[inline(always)]
pub fn run(team: &Arc<Team>, call: Call) -> Result {
    match Purpose::current() {
        None => super::run(team, call),
        Some(purpose) => run_for(purpose, team, call),
    }
}

#[inline(never)]
fn run_for(purpose: Purpose, team: &Arc<Team>, call: Call) -> Result {
    let call = call.with_purpose(purpose);
    if purpose.may_share() { super::run(team, call) } else { super::messages::operation::run(team, call) }
}

#[inline]
pub fn barrier(team: &Arc<Team>) -> Result {
    run(team, Call::barrier())
}

/// Gives every rank the root's `data`, which has the same length on all. The team is not an intercommunicator's.
pub fn broadcast<T: Plain>(team: &Arc<Team>, data: &mut [T], root: usize) -> Result {
    // SAFETY: the call blocks.
    let buffer = unsafe { bytes_of(data.as_mut_ptr(), data.len()) };
    run(team, Call::new(Collective::Bcast, Blocks::Absent, Blocks::Even(buffer)).with_root(Root::Rank(root)))
}

/// Like [`broadcast`], where only the root knows the length.
pub fn broadcast_vec<T: Plain>(team: &Arc<Team>, data: &[T], root: usize) -> Result<Vec<T>> {
    let mut len = [data.len()];
    broadcast(team, &mut len, root)?;
    let mut values = if team.rank() == root { data.to_vec() } else { bytemuck::zeroed_vec(len[0]) };
    broadcast(team, &mut values, root).and(Ok(values))
}

/// Every rank's value, by rank.
pub fn allgather<T: Plain>(team: &Arc<Team>, mine: T) -> Result<Vec<T>> {
    // SAFETY: the call blocks.
    received(team.remote_size(), |all| run(team, unsafe { Call::allgather_of(&mine, all) }))
}

/// Cuts `values` into one list for each count.
fn split<T: Plain>(values: Vec<T>, counts: &[usize]) -> Vec<Vec<T>> {
    let mut rest = &values[..];
    counts.iter().map(|&count| rest.split_off(..count).expect("the counts sum to the length").to_vec()).collect()
}

/// Every rank's list, by rank. The lists may differ in length.
pub fn allgatherv<T: Plain>(team: &Arc<Team>, mine: &[T]) -> Result<Vec<Vec<T>>> {
    let counts = allgather(team, mine.len())?;
    let values = received(counts.iter().sum(), |all| {
        // SAFETY: the call blocks.
        let (send, receive) = unsafe { (bytes_of(mine.as_ptr(), mine.len()), blocks_of(all, &counts)) };
        run(team, Call::new(Collective::Allgatherv, Blocks::Even(send), receive))
    })?;
    Ok(split(values, &counts))
}

/// Combines all ranks' `values`, element by element, in place. The team is not an intercommunicator's.
pub fn allreduce<T: Number>(team: &Arc<Team>, values: &mut [T], op: Builtin) -> Result {
    // SAFETY: the call blocks.
    let buffer = unsafe { Buffer::new(values.as_mut_ptr().cast(), values.len(), Datatype::predefined(T::TYPE)) };
    run(team, Call::reduction(Collective::Allreduce, None, Some(buffer), Op::predefined(op)))
}

/// Sends `outgoing[rank]` to each rank, and gives what each sent.
fn alltoall<T: Plain>(team: &Arc<Team>, outgoing: &[T]) -> Result<Vec<T>> {
    assert_eq!(outgoing.len(), team.remote_size());
    received(outgoing.len(), |incoming: *mut T| {
        // SAFETY: the call blocks.
        let (send, receive) = unsafe { (bytes_of(outgoing.as_ptr(), 1), bytes_of(incoming, 1)) };
        run(team, Call::new(Collective::Alltoall, Blocks::Even(send), Blocks::Even(receive)))
    })
}

/// Sends each value to the rank before it, and gives those for the caller: by sender, and then in that one's order. The
/// team is not an intercommunicator's.
pub fn deliver<T: Plain>(team: &Arc<Team>, letters: impl IntoIterator<Item = (usize, T)>) -> Result<Vec<T>> {
    if super::prefers_sparse(team) {
        let mut post = Post::new((team.rank(), team.size()), letters);
        // SAFETY: each call blocks.
        while let Some(call) = unsafe { post.next_call() } {
            run(team, call)?;
        }
        return Ok(post.delivered().map(|(_, value)| value).collect());
    }
    let mut outgoing = vec![Vec::new(); team.size()];
    letters.into_iter().for_each(|(to, value)| outgoing[to].push(value));
    let counts = alltoall(team, &outgoing.iter().map(Vec::len).collect::<Vec<_>>())?;
    received(counts.iter().sum(), |incoming| {
        // SAFETY: the call blocks.
        let (send, receive) = unsafe {
            (outgoing.iter().map(|list| bytes_of(list.as_ptr(), list.len())).collect(), blocks_of(incoming, &counts))
        };
        run(team, Call::new(Collective::Alltoallv, Blocks::Uneven(send), receive).with_agreed_counts())
    })
}

/// A nonblocking [`allgather`], for a task to poll. It must be polled until it has finished.
pub struct Gathering<T> {
    operation: Operation,
    /// The caller's value, and behind it the room for everybody's.
    values: Vec<T>,
}

impl<T: Plain> Gathering<T> {
    /// Takes its place in the order of the team's collectives now. Its first messages leave at the first poll.
    pub fn start(team: &Arc<Team>, mine: T, purpose: Purpose) -> Result<Self> {
        let mut values = vec![mine; 1 + team.remote_size()];
        let start = values.as_mut_ptr();
        // SAFETY: the values stay where they are until the operation has finished.
        let call = unsafe { Call::allgather_of(start, start.add(1)) }.with_purpose(purpose);
        let operation = Operation::new(team, call, Form::Nonblocking)?;
        Ok(Self { operation, values })
    }

    /// Every rank's value, once they are all here.
    pub fn poll(&mut self) -> Option<Result<Vec<T>>> {
        Some(self.operation.advance()?.map(|()| self.values.split_off(1)))
    }

    /// What a poll that gave nothing waits for.
    pub fn blockers(&self) -> impl Iterator<Item = Request> {
        self.operation.blockers()
    }
}
