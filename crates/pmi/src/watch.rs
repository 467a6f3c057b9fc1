//! A second connection to our launcher, on which it announces the ends of processes. All watchers hear them in the same
//! order.

use std::env;
use std::io::{self, ErrorKind, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use crate::wire::{Framer, Message};
use crate::{ADDRESS_VARIABLE, PROCESS_VARIABLE, SECRET_VARIABLE};

/// The bits of a job's name that all jobs of one launcher share, if that tolerates faults.
const LAUNCHER_BITS: u64 = !(u32::MAX as u64);

/// The bits that tell apart the programs that a script runs in turn.
const RUN_BITS: u32 = 8;

/// The name of a job, which says whose it is.
pub fn job_name(launcher: &str, job: usize, run: usize) -> u64 {
    let number = (job << RUN_BITS | (run % (1 << RUN_BITS))) as u32;
    crate::digest(&[launcher.as_bytes()]) & LAUNCHER_BITS | u64::from(number)
}

/// The `job` that was given to [`job_name`].
pub fn job_number(name: u64) -> usize {
    (name as u32 >> RUN_BITS) as usize
}

/// Whether two jobs have the same launcher.
pub fn are_fellows(name: u64, other: u64) -> bool {
    (name ^ other) & LAUNCHER_BITS == 0
}

/// The end of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    pub job: u64,
    pub rank: u32,
    /// If not, it had finalised.
    pub is_failure: bool,
}

impl End {
    pub fn encode(self) -> Message {
        Message::new("skein_end")
            .with("job", self.job)
            .with("rank", self.rank)
            .with("failed", u8::from(self.is_failure))
    }

    fn decode(message: &Message) -> Option<Self> {
        Some(Self {
            job: message.number("job")?,
            rank: message.number("rank")?,
            is_failure: message.get("failed")? == "1",
        })
    }
}

pub struct Watch {
    socket: UnixStream,
    framer: Framer,
    /// The name of this process's job.
    pub job: u64,
}

impl Watch {
    /// Gives `None` if the launcher would end the job at a death.
    pub fn open() -> io::Result<Option<Self>> {
        let variable = |name| env::var(name).map_err(|_| io::Error::other(format!("{name} has not been passed on")));
        let mut socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(variable(ADDRESS_VARIABLE)?)?)?;
        let request = Message::new("skein_watch").with("process", variable(PROCESS_VARIABLE)?);
        socket.write_all(request.with("secret", variable(SECRET_VARIABLE)?).to_string().as_bytes())?;
        let mut watch = Self { socket, framer: Framer::default(), job: 0 };
        loop {
            if let Some(reply) = watch.receive(None)? {
                return Ok(reply.number("job").map(|job| Self { job, ..watch }));
            }
        }
    }

    /// The next end, unless the time runs out first. It fails once the launcher has hung up.
    pub fn next(&mut self, patience: Option<Duration>) -> io::Result<Option<End>> {
        Ok(self.receive(patience)?.as_ref().and_then(End::decode))
    }

    fn receive(&mut self, patience: Option<Duration>) -> io::Result<Option<Message>> {
        if let Some(message) = self.framer.take() {
            return Ok(Some(message));
        }
        let mut bytes = [0; 4096];
        self.socket.set_read_timeout(patience.map(|patience| patience.max(Duration::from_micros(1))))?;
        match self.socket.read(&mut bytes) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => self.framer.feed(&bytes[..length]),
            Err(why) if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(why) => return Err(why),
        }
        Ok(self.framer.take())
    }
}
