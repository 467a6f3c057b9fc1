//! The handles of communicators and groups.

use skein_engine::base::errhandler::ErrhandlerCell;
use skein_engine::base::error::Error;
use skein_engine::base::handle::Ref;
use skein_engine::construct::init;
use skein_engine::error;
use skein_engine::object::comm::{SELF, WORLD};
use skein_engine::object::{Comm, Group};

use super::handle::{self, Names};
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
