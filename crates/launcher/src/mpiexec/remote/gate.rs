//! How an agent finds the launcher, and how each proves to the other that it belongs to the job.
//!
//! The agent reads an [`Invitation`] on standard input, so its secret is on no command line. Nor does that cross the
//! network, since an address of the launcher's may lead to somebody else from where the agent is:
//!
//! 1. The agent sends [`GREETING`] and a nonce.
//! 2. The launcher sends a nonce, and its signature of both.
//! 3. The agent sends its own signature, and the number of its host.
//!
//! The port is open only while agents are awaited. Any other caller is dropped.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::mpsc;
use std::time::Duration;

use hmac_sha256::HMAC;
use nix::poll::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};
use skein_settings::Launcher;

use crate::hosts;

/// Starts an invitation and a call. Both ends must be of one version.
const GREETING: &[u8] = concat!("Skein MPI ", env!("CARGO_PKG_VERSION"), "\n").as_bytes();

/// A secret, a nonce or a signature.
pub type Token = [u8; TOKEN];
const TOKEN: usize = 32;

const FIRST_BYTES: usize = GREETING.len() + TOKEN;
const ALL_BYTES: usize = FIRST_BYTES + TOKEN + size_of::<u32>();

/// How many ports are tried, from `SKEIN_LAUNCHER_PORT` on, unless the user has given the last.
const PORTS: usize = 100;

/// How many callers may be unproven, beyond one for each awaited agent, before the oldest is dropped.
const SPARE_CALLERS: usize = 64;

/// The lead that an address of the launcher has over the next.
const HEAD_START: Duration = Duration::from_millis(500);

pub fn random_token() -> io::Result<Token> {
    let mut token = [0; TOKEN];
    getrandom::fill(&mut token).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(token)
}

/// The text that `signer` signs.
fn challenge(signer: &str, agents: &[u8], launchers: &[u8]) -> Vec<u8> {
    [signer.as_bytes(), agents, launchers].concat()
}

/// All that an agent needs to join.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    secret: Token,
    addresses: Vec<SocketAddr>,
    /// The name and number of each host that gets this invitation.
    pub hosts: Vec<(String, usize)>,
    start_timeout: Duration,
    pub host_timeout: Duration,
}

/// The launcher's port.
pub struct Gate {
    listener: TcpListener,
    invitation: Invitation,
    callers: BTreeMap<usize, Caller>,
    calls: usize,
}

struct Caller {
    socket: TcpStream,
    bytes: Vec<u8>,
    nonce: Token,
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Listener,
    Caller(usize),
}

impl Gate {
    pub fn open(settings: &Launcher, ports: Option<usize>) -> Result<Self, String> {
        let (bound, addresses) = match &settings.launcher_address {
            Some(text) => {
                let address =
                    text.parse().map_err(|_| format!("SKEIN_LAUNCHER_ADDRESS is {text:?}, not an IP address"))?;
                (address, vec![address])
            }
            None => offered_addresses(),
        };
        let ports = (settings.launcher_port as u16..=u16::MAX).take(if settings.launcher_port == 0 {
            1
        } else {
            ports.unwrap_or(PORTS)
        });
        let places = Vec::from_iter(ports.map(|port| SocketAddr::new(bound, port)));
        let open = || -> io::Result<Self> {
            let listener = TcpListener::bind(&places[..])?;
            listener.set_nonblocking(true)?;
            let port = listener.local_addr()?.port();
            let invitation = Invitation {
                secret: random_token()?,
                addresses: addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect(),
                hosts: Vec::new(),
                start_timeout: super::limit(settings.start_timeout),
                host_timeout: super::limit(settings.host_timeout),
            };
            Ok(Self { listener, invitation, callers: BTreeMap::new(), calls: 0 })
        };
        open().map_err(|error| {
            format!("cannot open a port on {bound}: {error}; check SKEIN_LAUNCHER_ADDRESS and SKEIN_LAUNCHER_PORT")
        })
    }

    /// What the agents of these hosts get on standard input.
    pub fn invite(&self, hosts: Vec<(String, usize)>) -> Vec<u8> {
        let invitation = Invitation { hosts, ..self.invitation.clone() };
        postcard::to_extend(&invitation, GREETING.to_vec()).expect("an invitation has an encoding")
    }

    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let callers = self.callers.iter().map(|(number, caller)| (Source::Caller(*number), caller.socket.as_fd()));
        let all = callers.chain([(Source::Listener, self.listener.as_fd())]);
        all.map(|(source, descriptor)| (source, PollFd::new(descriptor, PollFlags::POLLIN)))
    }

    /// Gives an agent that has proved itself, with the number of its host. `awaited` counts those that have not.
    pub fn on_ready(&mut self, source: Source, awaited: usize) -> io::Result<Option<(usize, TcpStream)>> {
        match source {
            Source::Listener => self.accept(awaited).map(|()| None),
            Source::Caller(number) => Ok(self.callers.remove(&number).and_then(|mut caller| {
                match caller.advance(&self.invitation.secret) {
                    Ok(Some(host)) => return Some((host, caller.socket)),
                    Ok(None) => drop(self.callers.insert(number, caller)),
                    Err(_) => {}
                }
                None
            })),
        }
    }

    fn accept(&mut self, awaited: usize) -> io::Result<()> {
        match self.listener.accept() {
            Ok((socket, _)) => {
                socket.set_nonblocking(true)?;
                self.callers.insert(self.calls, Caller { socket, bytes: Vec::new(), nonce: random_token()? });
                self.calls += 1;
                if self.callers.len() > awaited + SPARE_CALLERS {
                    self.callers.pop_first();
                }
                Ok(())
            }
            Err(error) if error.raw_os_error() == Some(libc::EMFILE) => self.callers.pop_first().map(drop).ok_or(error),
            // The caller has gone already.
            Err(_) => Ok(()),
        }
    }
}

impl Caller {
    /// Gives the host once the proof is complete, and fails for a stranger.
    fn advance(&mut self, secret: &Token) -> io::Result<Option<usize>> {
        let mut bytes = [0; ALL_BYTES];
        let wanted = if self.bytes.len() < FIRST_BYTES { FIRST_BYTES } else { ALL_BYTES } - self.bytes.len();
        match self.socket.read(&mut bytes[..wanted]) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            outcome => self.bytes.extend(&bytes[..outcome?]),
        }
        if !self.bytes.starts_with(GREETING) && !GREETING.starts_with(&self.bytes) {
            return Err(ErrorKind::InvalidData.into());
        }
        let Some((first, rest)) = self.bytes.split_at_checked(FIRST_BYTES) else { return Ok(None) };
        let challenge = |signer| challenge(signer, &first[GREETING.len()..], &self.nonce);
        if rest.is_empty() {
            self.socket.write_all(&[self.nonce, HMAC::mac(challenge("launcher"), secret)].concat())?;
        }
        match rest.split_first_chunk().and_then(|(signature, host)| Some((signature, host.try_into().ok()?))) {
            None => Ok(None),
            Some((signature, host)) if HMAC::verify(challenge("agent"), secret, signature) => {
                Ok(Some(u32::from_le_bytes(host) as usize))
            }
            Some(_) => Err(ErrorKind::PermissionDenied.into()),
        }
    }
}

/// The address to listen at, and those of this machine to offer. IPv6 is for machines that have nothing else.
fn offered_addresses() -> (IpAddr, Vec<IpAddr>) {
    let outward = hosts::own_addresses().into_iter().filter(|address| !address.is_loopback());
    match outward.partition::<Vec<_>, _>(IpAddr::is_ipv4) {
        (old, _) if !old.is_empty() => (Ipv4Addr::UNSPECIFIED.into(), old),
        (_, new) if !new.is_empty() => (Ipv6Addr::UNSPECIFIED.into(), new),
        _ => (Ipv4Addr::LOCALHOST.into(), vec![Ipv4Addr::LOCALHOST.into()]),
    }
}

impl Invitation {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(GREETING)?).ok()
    }

    /// Joins as `host` through the first of the launcher's addresses that proves itself. No thread outlives a success
    /// for long.
    pub fn join(&self, host: usize) -> Result<TcpStream, String> {
        let (sender, outcomes) = mpsc::channel();
        let mut addresses = self.likeliest_first().into_iter();
        let mut failures = Vec::new();
        while failures.len() < self.addresses.len() {
            if let Some(address) = addresses.next() {
                let (sender, secret, limit) = (sender.clone(), self.secret, self.start_timeout / 2);
                std::thread::spawn(move || sender.send((address, call(address, &secret, limit))));
            }
            match outcomes.recv_timeout(HEAD_START) {
                Ok((_, Ok((mut socket, signature)))) => {
                    let proof = [&signature[..], &(host as u32).to_le_bytes()].concat();
                    return socket.write_all(&proof).map(|()| socket).map_err(|error| error.to_string());
                }
                Ok((address, Err(error))) => failures.push(format!("{address}: {error}")),
                Err(_) => {}
            }
        }
        Err(failures.join("; "))
    }

    /// The address from which ssh came is first. One that this host has too, as that of `docker0`, is last.
    fn likeliest_first(&self) -> Vec<SocketAddr> {
        let ssh = std::env::var("SSH_CONNECTION").unwrap_or_default();
        let caller: Option<IpAddr> = ssh.split(' ').next().and_then(|text| text.parse().ok());
        let own = hosts::own_addresses();
        let mut addresses = self.addresses.clone();
        addresses.sort_by_key(|address| (Some(address.ip()) != caller, own.contains(&address.ip())));
        addresses
    }
}

/// Gives the connection and our signature, if the launcher is at the other end.
fn call(address: SocketAddr, secret: &Token, limit: Duration) -> io::Result<(TcpStream, Token)> {
    let mut socket = TcpStream::connect_timeout(&address, limit)?;
    socket.set_read_timeout(Some(limit))?;
    let (ours, mut answer) = (random_token()?, [[0; TOKEN]; 2]);
    socket.write_all(&[GREETING, &ours].concat())?;
    socket.read_exact(answer.as_flattened_mut())?;
    let [theirs, signature] = answer;
    if !HMAC::verify(challenge("launcher", &ours, &theirs), secret, &signature) {
        return Err(io::Error::other("another program answers there"));
    }
    Ok((socket, HMAC::mac(challenge("agent", &ours, &theirs), secret)))
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    fn gate() -> Gate {
        Gate::open(&skein_settings::Reading::of([("SKEIN_LAUNCHER_ADDRESS", "127.0.0.1")]).settings.launcher, None)
            .unwrap()
    }

    /// The hosts that the gates admit while `visitor` runs.
    fn admitted(gates: &mut [Gate], visitor: impl FnOnce() + Send) -> Vec<usize> {
        let mut hosts = Vec::new();
        std::thread::scope(|scope| {
            let visitor = scope.spawn(visitor);
            loop {
                let is_last = visitor.is_finished();
                for gate in &mut *gates {
                    let deadline = Instant::now() + Duration::from_millis(20);
                    for source in crate::events::wait(gate.watched(), Some(deadline)).unwrap() {
                        hosts.extend(gate.on_ready(source, 1).unwrap().map(|(host, _)| host));
                    }
                }
                if is_last {
                    break;
                }
            }
        });
        hosts
    }

    #[test]
    fn an_agent_passes_over_another_jobs_launcher() {
        let mut gates = [gate(), gate()];
        let mut invitation = Invitation::read(&gates[1].invite(Vec::new())).unwrap();
        invitation.addresses.insert(0, gates[0].invitation.addresses[0]);
        assert_eq!(admitted(&mut gates, || drop(invitation.join(7).unwrap())), [7]);
        invitation.addresses.pop();
        assert!(
            admitted(&mut gates, || assert!(invitation.join(7).unwrap_err().contains("another program"))).is_empty()
        );
    }

    #[test]
    fn the_launchers_own_signature_does_not_admit_a_caller() {
        let mut gates = [gate()];
        let address = gates[0].invitation.addresses[0];
        let echo = || {
            let (mut socket, mut answer) = (TcpStream::connect(address).unwrap(), [0; 2 * TOKEN]);
            socket.write_all(&[GREETING, &[0; TOKEN]].concat()).unwrap();
            socket.read_exact(&mut answer).unwrap();
            socket.write_all(&[&answer[TOKEN..], &[1, 0, 0, 0]].concat()).unwrap();
            assert_eq!(socket.read(&mut answer).unwrap(), 0);
        };
        assert!(admitted(&mut gates, echo).is_empty());
    }
}
