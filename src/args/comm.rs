//! The handles of communicators and groups, and the arguments of their constructors.

use std::ffi::{c_char, c_int};

use skein_engine::base::errhandler::{Errhandler, ErrhandlerCell};
use skein_engine::base::error::{Class, Error, Result};
use skein_engine::base::handle::Ref;
use skein_engine::construct::group::Likeness;
use skein_engine::construct::hardware::SplitType;
use skein_engine::construct::init;
use skein_engine::error;
use skein_engine::object::comm::{SELF, WORLD};
use skein_engine::object::{Comm, Group};

use super::handle::{self, Names};
use super::out::Encode;
use super::out::NoPlace;
use super::{pt2pt, text};
use crate::calls::errors;
use crate::entry::{Blame, Culprit, Handles};
use crate::flavor::*;

impl Names for MPI_Comm {
    type Object = Comm;

    #[inline(always)]
    fn predefined(code: u32) -> Option<&'static Ref<Comm>> {
        match code {
            MPI_COMM_WORLD => WORLD.get(),
            MPI_COMM_SELF => SELF.get(),
            _ => None,
        }
    }

    fn predefined_code(comm: &Ref<Comm>) -> Option<u32> {
        [MPI_COMM_WORLD, MPI_COMM_SELF].into_iter().find(|&code| Self::predefined(code).is_some_and(|it| it.same(comm)))
    }

    fn invalid(name: &str, code: u32) -> Error {
        let when = if init::is_finalized() { "after MPI_Finalize" } else { "before MPI_Init" };
        match code {
            MPI_COMM_WORLD => error!(Other, "{name} is MPI_COMM_WORLD, which does not exist {when}"),
            MPI_COMM_SELF => error!(Other, "{name} is MPI_COMM_SELF, which does not exist {when}"),
            _ if init::is_finalized() && code != MPI_COMM_NULL => {
                error!(Comm, "{name} is {code:#x}, which names no communicator {when}")
            }
            _ => handle::invalid::<Self>(name, code),
        }
    }
}

impl Handles for MPI_Comm {
    fn errhandler(comm: &Comm) -> &ErrhandlerCell {
        &comm.errhandler
    }
}

impl Blame for MPI_Comm {
    fn culprit(self) -> Option<Culprit> {
        handle::find(self).map(Culprit::of::<Self>)
    }

    fn disowns(self, error: &Error) -> bool {
        let has_no_place = error.object::<NoPlace>().is_some_and(|NoPlace(kind)| *kind == Self::KIND);
        has_no_place && handle::find(self).is_some_and(|comm| !comm.is_predefined() && comm.errhandler.is_default())
    }
}

impl Names for MPI_Group {
    type Object = Group;

    fn predefined(code: u32) -> Option<&'static Ref<Group>> {
        (code == MPI_GROUP_EMPTY).then(Group::empty)
    }

    fn predefined_code(group: &Ref<Group>) -> Option<u32> {
        (group.size() == 0).then_some(MPI_GROUP_EMPTY)
    }
}

impl Encode<c_int> for Likeness {
    fn encode(self, _: &str) -> Result<c_int> {
        Ok(match self {
            Self::Identical => MPI_IDENT,
            Self::Congruent => MPI_CONGRUENT,
            Self::Similar => MPI_SIMILAR,
            Self::Unequal => MPI_UNEQUAL,
        })
    }
}

/// `None` is `MPI_UNDEFINED`.
pub fn color(name: &str, color: c_int) -> Result<Option<usize>> {
    match color {
        0.. => Ok(Some(color as usize)),
        MPI_UNDEFINED => Ok(None),
        _ => Err(error!(Arg, "{name} is {color}, but must be MPI_UNDEFINED or not negative")),
    }
}

/// A type of split, and the resource if the type itself names one.
pub type Splitting = (SplitType, Option<&'static str>);

/// `None` is `MPI_UNDEFINED`.
pub fn split_type(name: &str, split_type: c_int) -> Result<Option<Splitting>> {
    let kind = match split_type {
        MPI_COMM_TYPE_SHARED => SplitType::Shared,
        MPI_COMM_TYPE_HW_GUIDED => SplitType::HardwareGuided,
        MPI_COMM_TYPE_HW_UNGUIDED => SplitType::HardwareUnguided,
        MPI_COMM_TYPE_RESOURCE_GUIDED => SplitType::ResourceGuided,
        #[cfg(flavor = "mpich")]
        MPIX_COMM_TYPE_NEIGHBORHOOD => SplitType::Neighborhood,
        #[cfg(flavor = "openmpi")]
        1..MPI_COMM_TYPE_HW_UNGUIDED => {
            return Ok(Some((SplitType::HardwareGuided, Some(SPLIT_RESOURCES[split_type as usize - 1]))));
        }
        MPI_UNDEFINED => return Ok(None),
        _ => return Err(error!(Arg, "{name} is {split_type}, which is none of the MPI_COMM_TYPE constants")),
    };
    Ok(Some((kind, None)))
}

/// A rank that messages on `comm` can address.
pub fn member(name: &str, rank: c_int, comm: &Comm) -> Result<usize> {
    let found = usize::try_from(rank).ok().filter(|&rank| rank < comm.team.remote_size());
    found.ok_or_else(|| pt2pt::no_such_rank(Class::Rank, name, rank, comm))
}

pub unsafe fn string_tag<'call>(name: &str, tag: *const c_char) -> Result<&'call [u8]> {
    // SAFETY: the caller's promise.
    match unsafe { text::bytes(name, tag) }? {
        tag if tag.len() <= MPI_MAX_STRINGTAG_LEN => Ok(tag),
        tag => Err(error!(Arg, "{name} has {} characters, but the limit is {MPI_MAX_STRINGTAG_LEN}", tag.len())),
    }
}

/// The handler of a communicator that has no parent to inherit one from.
pub fn errhandler<'call>(name: &str, handler: MPI_Errhandler) -> Result<&'call Ref<Errhandler>> {
    errors::suitable::<MPI_Comm>(handle::object(name, handler)?)
}
