//! The collectives that a file's ranks run among themselves.
//!
//! They are `async` so that one text of an algorithm serves both forms of a call. With blocking collectives nothing is
//! ever pending, and [`now`] gives the result. Otherwise the file's queue polls the future, and no waker is used.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use crate::base::error::{Class, Error, Result};
use crate::coll::plain::Plain;
use crate::coll::{self, Blocks, Call, Collective, Form, Operation, Post, Root};
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::error;
use crate::object::Team;
use crate::op::{Builtin, Op};
use crate::progress;

/// How much of one rank's error message the others get.
const MESSAGE: usize = 400;

#[derive(Clone, Copy)]
pub(super) struct Collectives<'a> {
    pub team: &'a Arc<Team>,
    pub blocking: bool,
}

/// The result of a future that uses only blocking collectives.
pub(super) fn now<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => unreachable!("blocking collectives are never pending"),
    }
}

/// # Safety
/// The buffer must not outlive `count` values at `start`.
pub(super) unsafe fn values<T: Plain>(start: *const T, count: usize) -> Buffer<'static> {
    // SAFETY: the caller's promise.
    unsafe { Buffer::bytes_at(start.cast_mut().cast(), count * size_of::<T>()) }
}

impl Collectives<'_> {
    /// The future must be polled to its end, since the call's buffers are in use until then.
    async fn run(self, call: Call<'_>) -> Result {
        if self.blocking {
            return coll::plain::run(self.team, call);
        }
        let mut operation = Operation::new(self.team, call, Form::Nonblocking)?;
        let advance = |_: &mut Context| match operation.advance() {
            Some(outcome) => Poll::Ready(outcome),
            None => {
                progress::rely_on(operation.blockers());
                Poll::Pending
            }
        };
        poll_fn(advance).await
    }

    /// Runs an allgather or alltoall of one value per rank.
    async fn collect<T: Plain>(self, collective: Collective, outgoing: &[T]) -> Result<Vec<T>> {
        let mut incoming = vec![outgoing[0]; self.team.size()];
        // SAFETY: both outlive the call.
        let (send, receive) = unsafe { (values(outgoing.as_ptr(), 1), values(incoming.as_mut_ptr(), 1)) };
        self.run(Call::new(collective, Blocks::Even(send), Blocks::Even(receive))).await.and(Ok(incoming))
    }

    pub async fn allgather<T: Plain>(self, mine: T) -> Result<Vec<T>> {
        self.collect(Collective::Allgather, &[mine]).await
    }

    /// `outgoing` has a value for each rank.
    pub async fn alltoall<T: Plain>(self, outgoing: &[T]) -> Result<Vec<T>> {
        self.collect(Collective::Alltoall, outgoing).await
    }

    /// Sends each value to the rank before it, and gives those for the caller behind their senders.
    pub async fn deliver<T: Plain>(self, letters: Vec<(usize, T)>) -> Result<impl Iterator<Item = (usize, T)>> {
        let mut post = Post::new((self.team.rank(), self.team.size()), letters);
        // SAFETY: the post is part of the future, which is pinned, and each call is over before the next.
        while let Some(call) = unsafe { post.next_call() } {
            self.run(call).await?;
        }
        Ok(post.delivered())
    }

    /// The receivers have their counts from the senders.
    pub async fn alltoallv(self, send: Vec<Buffer<'_>>, receive: Vec<Buffer<'_>>) -> Result {
        let call = Call::new(Collective::Alltoallv, Blocks::Uneven(send), Blocks::Uneven(receive));
        self.run(call.with_agreed_counts()).await
    }

    /// The least of all ranks' values, at each index.
    pub async fn least<const N: usize>(self, mut values: [u64; N]) -> Result<[u64; N]> {
        // SAFETY: the array outlives the call.
        let buffer = unsafe { Buffer::new(values.as_mut_ptr().cast(), N, Datatype::predefined(Predefined::Uint64)) };
        self.run(Call::reduction(Collective::Allreduce, None, Some(buffer), Op::predefined(Builtin::Min))).await?;
        Ok(values)
    }

    pub async fn broadcast<T: Plain>(self, mut value: T, root: usize) -> Result<T> {
        // SAFETY: the value outlives the call.
        let buffer = Blocks::Even(unsafe { values(&raw mut value, 1) });
        self.run(Call::new(Collective::Bcast, Blocks::Absent, buffer).with_root(Root::Rank(root))).await?;
        Ok(value)
    }

    /// Fails on every rank if it has failed on any. No rank returns before all have called it.
    pub async fn agree<T>(self, outcome: Result<T>) -> Result<T> {
        self.agree_on("", outcome, |_| 0).await
    }

    /// The same, and it also fails if `key` differs between the ranks. `what` names the arguments that it stands for.
    pub async fn agree_on<T>(self, what: &str, outcome: Result<T>, key: impl FnOnce(&T) -> u64) -> Result<T> {
        let key = outcome.as_ref().map_or(0, key);
        match self.least([if outcome.is_err() { self.team.rank() as u64 } else { u64::MAX }, key, !key]).await? {
            [u64::MAX, lowest, highest] if lowest == !highest => outcome,
            [u64::MAX, ..] => Err(error!(NotSame, "{what} must be the same on all ranks, but is not")),
            [culprit, ..] => {
                let Failure { class, text, len } =
                    self.broadcast(Failure::of(outcome.as_ref().err()), culprit as usize).await?;
                let (class, text) = (Class::from_byte(class), String::from_utf8_lossy(&text[..MESSAGE.min(len)]));
                outcome.and(Err(Error::new(class, format_args!("on rank {culprit}: {text}"))))
            }
        }
    }
}

/// An error as it travels.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, packed)]
struct Failure {
    class: u8,
    text: [u8; MESSAGE],
    len: usize,
}

impl Failure {
    fn of(error: Option<&Error>) -> Self {
        let (mut text, message) = ([0; MESSAGE], error.map_or("", Error::message));
        let len = message.floor_char_boundary(MESSAGE);
        text[..len].copy_from_slice(&message.as_bytes()[..len]);
        Self { class: error.map_or(Class::Other, Error::class) as u8, text, len }
    }
}
