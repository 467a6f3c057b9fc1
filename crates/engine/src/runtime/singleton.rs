//! The launcher of a program that was started without one, and wants to spawn or to publish a name.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use skein_pmi::Client;

/// Starts `mpiexec`, which treats this process as a job of one rank and stays until it and all that it spawned end.
pub(super) fn start_launcher() -> io::Result<Client> {
    let program = skein_settings::get().dynamic.mpiexec.clone().or_else(|| installed("mpiexec"));
    let program = program.unwrap_or("mpiexec".into());
    let start = || {
        let (ours, theirs) = UnixStream::pair()?;
        let mut child =
            Command::new(&program).arg("--singleton").stdin(OwnedFd::from(theirs)).process_group(0).spawn()?;
        // It forks and leaves at once. The wait fails, harmlessly, if the program ignores SIGCHLD.
        let _ = child.wait();
        Client::as_singleton(ours.into())
    };
    start().map_err(|why| {
        io::Error::other(format!("cannot start {} (SKEIN_MPIEXEC names another): {why}", program.display()))
    })
}

/// A command of the installation that this library is part of.
pub fn installed(command: &str) -> Option<PathBuf> {
    let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `found` is filled in, and the name that it points to lasts as long as the library.
    let library = unsafe {
        let is_found = libc::dladdr(installed as *const _, found.as_mut_ptr()) != 0;
        CStr::from_ptr(is_found.then(|| found.assume_init().dli_fname)?)
    };
    let library = Path::new(OsStr::from_bytes(library.to_bytes())).canonicalize().ok()?;
    Some(library.parent()?.parent()?.join("bin").join(command))
}
