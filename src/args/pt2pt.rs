//! Envelopes and matched messages.

use std::ffi::c_int;

use skein_engine::base::error::{Class, Error, Result};
use skein_engine::error;
use skein_engine::object::Comm;
use skein_engine::progress::Source;
use skein_engine::pt2pt::Message;

use super::handle::{self, Names};
use crate::entry::{Blame, Culprit};
use crate::flavor::*;

/// `None` is `MPI_PROC_NULL`. So is any rank of a revoked communicator, here and in [`source`].
#[inline(always)]
pub fn dest(name: &str, dest: c_int, comm: &Comm) -> Result<Option<usize>> {
    match dest {
        _ if (dest as usize) < comm.team.reach() => Ok(Some(dest as usize)),
        MPI_PROC_NULL => Ok(None),
        _ => out_of_reach(name, dest, comm).and(Ok(None)),
    }
}

#[inline(always)]
pub fn source(name: &str, source: c_int, comm: &Comm) -> Result<Source> {
    match source {
        _ if (source as usize) < comm.team.reach() => Ok(Source::Rank(source as usize)),
        MPI_ANY_SOURCE if !comm.team.is_revoked() => Ok(Source::Any),
        MPI_PROC_NULL | MPI_ANY_SOURCE => Ok(Source::Null),
        _ => out_of_reach(name, source, comm).and(Ok(Source::Null)),
    }
}

/// Fails unless the rank exists.
#[cold]
#[inline(never)]
fn out_of_reach(name: &str, rank: c_int, comm: &Comm) -> Result {
    if (rank as usize) < comm.team.remote_size() { Ok(()) } else { Err(no_such_rank(Class::Rank, name, rank, comm)) }
}

/// The error for a rank that messages on `comm` cannot address.
#[cold]
#[inline(never)]
pub fn no_such_rank(class: Class, name: &str, rank: c_int, comm: &Comm) -> Error {
    let (side, last) = (if comm.team.is_inter() { "remote " } else { "" }, comm.team.remote_size() - 1);
    Error::new(class, format_args!("{name} is {rank}, but {comm} has {side}ranks 0 to {last}"))
}

#[inline(always)]
pub fn tag(name: &str, tag: c_int) -> Result<i32> {
    if tag < 0 { Err(negative_tag(name, tag)) } else { Ok(tag) }
}

/// `None` is `MPI_ANY_TAG`.
#[inline(always)]
pub fn recv_tag(name: &str, wanted: c_int) -> Result<Option<i32>> {
    if wanted == MPI_ANY_TAG { Ok(None) } else { tag(name, wanted).map(Some) }
}

#[cold]
#[inline(never)]
fn negative_tag(name: &str, tag: c_int) -> Error {
    match tag {
        MPI_ANY_TAG => error!(Tag, "{name} is MPI_ANY_TAG, which only receives and probes take"),
        _ => error!(Tag, "{name} is {tag}, but tags run from 0 to {}", c_int::MAX),
    }
}

impl Names for MPI_Message {
    type Object = Message;
}

impl Blame for MPI_Message {
    fn culprit(self) -> Option<Culprit> {
        handle::find(self).map(|message| Culprit::of::<MPI_Comm>(&message.comm))
    }
}
