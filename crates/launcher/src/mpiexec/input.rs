//! The standard input of the one rank that reads it.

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

/// For a rank on this host. A file or a pipe is handed over as it is. A terminal is copied, since ranks are not in its
/// foreground group.
pub fn for_reader() -> io::Result<Stdio> {
    Ok(if io::stdin().is_terminal() { copy()?.into() } else { Stdio::inherit() })
}

/// Sends standard input to another host, a piece at a time.
pub struct Relay {
    host: usize,
    pipe: PipeReader,
    /// Whether the last piece has yet to be taken.
    is_waiting: bool,
}

impl Relay {
    pub fn new(host: usize) -> io::Result<Self> {
        Ok(Self { host, pipe: copy()?, is_waiting: false })
    }

    pub fn watched(&self) -> Option<PollFd<'_>> {
        (!self.is_waiting).then(|| PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN))
    }

    /// The next piece, with its host. After the empty one at the end, the node never asks for another.
    pub fn read(&mut self) -> (usize, Order) {
        let mut bytes = vec![0; PIECE];
        let length = self.pipe.read(&mut bytes).unwrap_or(0);
        bytes.truncate(length);
        self.is_waiting = true;
        (self.host, Order::Input(bytes))
    }

    pub fn resume(&mut self) {
        self.is_waiting = false;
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
