//! The connection between the launcher and an agent: framed messages, and a heartbeat by which each end knows that the
//! other is alive. It never blocks.

use std::io::{self, ErrorKind, Read};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::poll::PollFd;
use nix::sys::socket::{setsockopt, sockopt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::events;

/// How many heartbeats fit into the time limit.
pub const BEATS: u32 = 6;

/// Why a link fails if the other end has certainly let go of it.
pub const CLOSED: &str = "it has closed the connection";

/// A frame is its length and then that many bytes. An empty one is a heartbeat.
const HEADER: usize = size_of::<u32>();

pub struct Link {
    pub socket: TcpStream,
    unsent: Vec<u8>,
    unread: Vec<u8>,
    /// How long the other end may be silent.
    limit: Duration,
    /// When it was last heard, or `None` if it has said that it will be silent.
    heard: Option<Instant>,
    last_beat: Instant,
}

impl Link {
    pub fn new(socket: TcpStream, limit: Duration) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        // While the launcher is stopped, only the kernel can notice that its host has gone.
        setsockopt(&socket, sockopt::KeepAlive, &true)?;
        let now = Instant::now();
        Ok(Self { socket, unsent: Vec::new(), unread: Vec::new(), limit, heard: Some(now), last_beat: now })
    }

    /// The message leaves at the next [`Link::flush`].
    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_stdvec(message).expect("every message has an encoding");
        self.unsent.extend((bytes.len() as u32).to_le_bytes());
        self.unsent.extend(bytes);
    }

    pub fn flush(&mut self) {
        // If the connection is broken, the next read will tell.
        let _ = events::flush(&self.socket, &mut self.unsent);
    }

    pub fn is_all_sent(&self) -> bool {
        self.unsent.is_empty()
    }

    pub fn watched(&self) -> PollFd<'_> {
        PollFd::new(self.socket.as_fd(), events::duplex(self.is_all_sent()))
    }

    /// The messages that have arrived, or why none ever will.
    pub fn receive<M: DeserializeOwned>(&mut self) -> Result<Vec<M>, String> {
        let mut bytes = [0; 64 << 10];
        match self.socket.read(&mut bytes) {
            Ok(0) => return Err(CLOSED.into()),
            Ok(length) => self.unread.extend(&bytes[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Vec::new()),
            Err(error) => return Err(format!("the connection has failed: {error}")),
        }
        self.heard = Some(Instant::now());
        let (mut messages, mut rest) = (Vec::new(), &self.unread[..]);
        while let Some((length, body)) = rest.split_first_chunk::<HEADER>()
            && let Some((frame, next)) = body.split_at_checked(u32::from_le_bytes(*length) as usize)
        {
            if !frame.is_empty() {
                messages.push(postcard::from_bytes(frame).map_err(|_| "it runs another build of Skein MPI")?);
            }
            rest = next;
        }
        self.unread.drain(..self.unread.len() - rest.len());
        Ok(messages)
    }

    /// Lets the other end be silent until it is next heard.
    pub fn excuse(&mut self) {
        self.heard = None;
    }

    /// Sends what is due. Fails if the other end has been silent for too long.
    pub fn advance(&mut self) -> Result<(), String> {
        let now = Instant::now();
        if now > self.last_beat + self.limit / 2 {
            // We were stopped ourselves, as when a scheduler suspends a job, and so the other end probably was.
            self.heard = self.heard.map(|_| now);
        }
        if now >= self.last_beat + self.limit / BEATS {
            self.last_beat = now;
            if self.unsent.is_empty() && self.heard.is_some() {
                self.unsent.extend([0; HEADER]);
            }
        }
        self.flush();
        match self.heard {
            Some(heard) if now >= heard + self.limit => {
                Err(format!("it has not answered for {:?} (SKEIN_HOST_TIMEOUT)", self.limit))
            }
            _ => Ok(()),
        }
    }

    /// When [`Link::advance`] next has something to do.
    pub fn deadline(&self) -> Instant {
        let beat = self.last_beat + self.limit / BEATS;
        self.heard.map_or(beat, |heard| beat.min(heard + self.limit))
    }
}
