//! The handles of sessions.

use skein_engine::base::errhandler::ErrhandlerCell;
use skein_engine::object::Session;

use super::handle::{self, Names};
use crate::entry::{Blame, Culprit, Handles};
use crate::flavor::*;

impl Names for MPI_Session {
    type Object = Session;
}

impl Handles for MPI_Session {
    fn errhandler(session: &Session) -> &ErrhandlerCell {
        &session.errhandler
    }
}

impl Blame for MPI_Session {
    fn culprit(self) -> Option<Culprit> {
        handle::find(self).map(Culprit::of::<Self>)
    }
}
