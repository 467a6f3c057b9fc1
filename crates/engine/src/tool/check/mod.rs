//! Finding the program's mistakes, for `SKEIN_CHECK`. `docs/troubleshooting/checking.md` lists them.
//!
//! Messages are checked where they are matched, in [`crate::progress::check`].

pub(super) mod collective;
pub(super) mod leaks;
pub(super) mod overlap;
pub(super) mod seal;
