//! Jobs whose ranks are this program again.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::{env, io};

/// `mpiexec FLAGS skein`, to which the caller adds the subcommand.
pub fn command(flags: impl IntoIterator<Item = impl AsRef<OsStr>>) -> io::Result<Command> {
    let skein = env::current_exe()?;
    let mut command = Command::new(skein.with_file_name("mpiexec"));
    command.args(flags).arg(skein).stdin(Stdio::null());
    Ok(command)
}

/// The error for a [`command`] that did not start.
pub fn unstarted(cause: io::Error) -> io::Error {
    let skein = env::current_exe().unwrap_or_default();
    io::Error::other(format!("cannot start the mpiexec beside {}: {cause}", skein.display()))
}
