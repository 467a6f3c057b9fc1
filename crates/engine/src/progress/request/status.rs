//! What a completed operation tells about itself (MPI 4.1 §3.2.5).

use crate::transport::packet::Envelope;

/// Where a message comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Rank(usize),
    /// `MPI_ANY_SOURCE`
    Any,
    /// `MPI_PROC_NULL`
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: Source,
    /// `None` is `MPI_ANY_TAG`.
    pub tag: Option<i32>,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    /// The standard's empty status.
    pub const EMPTY: Self = Self { source: Source::Any, tag: None, bytes: 0, cancelled: false };

    /// That of a receive from `MPI_PROC_NULL`.
    pub const FROM_NULL: Self = Self { source: Source::Null, ..Self::EMPTY };

    pub const CANCELLED: Self = Self { cancelled: true, ..Self::EMPTY };

    /// A copy made field by field, which lets one from another branch stay in registers.
    #[inline(always)]
    pub(in crate::progress) fn rebuilt(self) -> Self {
        #[expect(clippy::needless_match, reason = "a plain copy goes through memory")]
        let source = match self.source {
            Source::Rank(rank) => Source::Rank(rank),
            Source::Any => Source::Any,
            Source::Null => Source::Null,
        };
        Self { source, tag: self.tag, bytes: self.bytes, cancelled: self.cancelled }
    }

    /// That of a file access.
    pub fn of_bytes(bytes: usize) -> Self {
        Self { bytes, ..Self::EMPTY }
    }

    #[inline]
    pub(in crate::progress) fn of(envelope: Envelope, bytes: usize) -> Self {
        Self { source: Source::Rank(envelope.source as usize), tag: Some(envelope.tag), bytes, cancelled: false }
    }
}
