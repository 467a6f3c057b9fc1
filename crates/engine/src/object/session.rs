//! Sessions (MPI 4.1 §11.3), as data. Groups keep theirs, so the object may outlive `MPI_Session_finalize`.

use super::annex::Annex;
use crate::base::errhandler::ErrhandlerCell;
use crate::base::handle::{Kind, Object, Table};
use crate::base::info::Info;

pub struct Session {
    pub errhandler: ErrhandlerCell,
    /// The hints that are in use.
    pub info: Info,
    /// The buffer for buffered sends. Belongs to `pt2pt`.
    pub buffer: Annex,
    /// What keeps the runtime going. Belongs to `construct`.
    pub client: Annex,
}

impl Object for Session {
    const KIND: Kind = Kind::Session;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Session> = Table::new();
        &TABLE
    }
}
