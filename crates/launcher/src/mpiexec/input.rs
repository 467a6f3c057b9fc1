//! The standard input of the ranks that read it.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags};

use crate::protocol::Order;

/// How often a launcher in the background looks whether the terminal has become its own.
const RETRY: Duration = Duration::from_millis(200);

/// The most bytes of one read.
const PIECE: usize = 64 << 10;

/// For the only reader, on this host. A file or a pipe is handed over as it is. A terminal is copied, since ranks are not in its
/// foreground group.
pub fn for_reader() -> io::Result<Stdio> {
    Ok(if io::stdin().is_terminal() { copy()?.into() } else { Stdio::inherit() })
}

/// Sends standard input to the nodes of its readers, a piece at a time and as fast as the slowest takes it.
pub struct Relay {
    pipe: PipeReader,
    /// The hosts that have taken the last piece, and those that have yet to.
    ready: BTreeSet<usize>,
    busy: BTreeSet<usize>,
}

impl Relay {
    pub fn new(hosts: BTreeSet<usize>) -> io::Result<Self> {
        Ok(Self { pipe: copy()?, ready: hosts, busy: BTreeSet::new() })
    }

    pub fn watched(&self) -> Option<PollFd<'_>> {
        (self.busy.is_empty() && !self.ready.is_empty()).then(|| PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN))
    }

    /// The next piece, for each host. After the empty one at the end, no node asks for another.
    pub fn read(&mut self) -> Vec<(usize, Order)> {
        let mut bytes = vec![0; PIECE];
        let length = self.pipe.read(&mut bytes).unwrap_or(0);
        self.busy = std::mem::take(&mut self.ready);
        self.busy.iter().map(|host| (*host, Order::Input(bytes[..length].into()))).collect()
    }

    pub fn resume(&mut self, host: usize, wants_more: bool) {
        self.busy.remove(&host);
        self.ready.remove(&host);
        self.ready.extend(wants_more.then_some(host));
    }
}

/// A pipe into which a thread copies standard input. Others may share that, so it cannot be made nonblocking.
fn copy() -> io::Result<PipeReader> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().spawn(move || {
        let mut bytes = [0; PIECE];
        loop {
            match io::stdin().read(&mut bytes) {
                Ok(length) if length > 0 && writer.write_all(&bytes[..length]).is_ok() => {}
                Err(error) if matches!(error.raw_os_error(), Some(libc::EIO | libc::EAGAIN)) => {
                    std::thread::sleep(RETRY)
                }
                _ => break,
            }
        }
    })?;
    Ok(reader)
}
