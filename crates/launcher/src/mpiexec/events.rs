//! The sleep of an event loop.

use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Sleeps until a descriptor is ready or the deadline comes, and gives the sources of the ready ones in their order.
pub fn wait<'a, S>(watched: impl Iterator<Item = (S, PollFd<'a>)>, deadline: Option<Instant>) -> nix::Result<Vec<S>> {
    let (sources, mut descriptors): (Vec<_>, Vec<_>) = watched.unzip();
    let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
        let milliseconds = deadline.saturating_duration_since(Instant::now()).as_nanos().div_ceil(1_000_000);
        PollTimeout::try_from(milliseconds).unwrap_or(PollTimeout::MAX)
    });
    match poll(&mut descriptors, timeout) {
        Ok(_) | Err(nix::Error::EINTR) => {}
        Err(errno) => return Err(errno),
    }
    let ready = sources.into_iter().zip(&descriptors).filter(|(_, descriptor)| descriptor.any() != Some(false));
    Ok(ready.map(|(source, _)| source).collect())
}

/// What to watch a socket for: always reading, and writing while something is unsent.
pub fn duplex(is_all_sent: bool) -> PollFlags {
    if is_all_sent { PollFlags::POLLIN } else { PollFlags::POLLIN | PollFlags::POLLOUT }
}

/// Writes as much of `unsent` as a nonblocking descriptor takes. On an error the rest is dropped.
pub fn flush(mut target: impl std::io::Write, unsent: &mut Vec<u8>) -> std::io::Result<()> {
    if unsent.is_empty() {
        return Ok(());
    }
    match target.write(unsent) {
        Ok(sent) => *unsent = unsent.split_off(sent),
        Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
        Err(error) => {
            unsent.clear();
            return Err(error);
        }
    }
    Ok(())
}
