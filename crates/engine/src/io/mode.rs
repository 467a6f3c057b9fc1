//! How a file is opened (MPI 4.1 §14.2.1), and which accesses that allows.

use crate::base::error::Result;
use crate::error;

/// The way that data moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// The flags of `amode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
    pub unique_open: bool,
    pub sequential: bool,
    pub append: bool,
}

impl Mode {
    pub(super) fn check(self) -> Result<Self> {
        if !self.write && (self.create || self.exclusive) {
            return Err(error!(Amode, "amode has MPI_MODE_RDONLY together with MPI_MODE_CREATE or MPI_MODE_EXCL"));
        }
        if self.read && self.write && self.sequential {
            return Err(error!(Amode, "amode has MPI_MODE_RDWR together with MPI_MODE_SEQUENTIAL"));
        }
        Ok(self)
    }

    /// A number that is equal only for equal modes.
    pub(super) fn fingerprint(self) -> u64 {
        let Self { read, write, create, exclusive, delete_on_close, unique_open, sequential, append } = self;
        u64::from_le_bytes(
            [read, write, create, exclusive, delete_on_close, unique_open, sequential, append].map(u8::from),
        )
    }
}
