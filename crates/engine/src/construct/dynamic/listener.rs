//! The sockets of a port: an abstract Unix socket for callers on this host, and a TCP socket for those on others.
//!
//! Anybody can find them, so a caller proves with the secret that it was given the port's name. Until it has, it gets no
//! answer, costs no memory and holds nobody up.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::PollFlags;
use nix::sys::socket::{self as inet, MsgFlags, recv};
use skein_settings::Ports;

use super::link::Line;
use super::port_name::{self, PortName};
use super::wire::{framed, receive_message, retry, send_message};
use crate::base::error::Class;
use crate::runtime::{self, Job, route};
use crate::sys::socket;
use crate::sys::sync::Mutex;

/// How many callers may be silent at a time. A real one speaks at once, so the oldest makes room.
const MOST_SILENT: usize = 64;

/// How long one of a port's addresses may take to answer, before the next is tried.
const DIALLING: Duration = Duration::from_secs(5);

pub struct Listener {
    pub name: PortName,
    local: UnixListener,
    network: Option<TcpListener>,
    /// The callers that have not said the secret yet, the oldest first.
    silent: Mutex<VecDeque<OwnedFd>>,
}

impl Listener {
    pub fn new(reach: Ports) -> io::Result<Self> {
        let random = || getrandom::u64().map_err(|why| io::Error::other(why.to_string()));
        let secret = u128::from(random()?) << 64 | u128::from(random()?);
        let mut name = PortName { id: random()?, host: runtime::host_id(), tcp_port: 0, addresses: Vec::new(), secret };
        if reach == Ports::Network {
            let (mut own, route) = (route::own_addresses(), Job::get().and_then(Job::route));
            if !route.is_some_and(|route| route.is_ipv6()) && route::has_ipv4_gateway() {
                own.retain(IpAddr::is_ipv4);
            }
            own.sort_by_key(|&address| route != Some(address));
            name.addresses = port_name::fitting(own);
        }
        let network = match reach {
            Ports::Loopback => Some(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?),
            _ if name.addresses.is_empty() => None,
            _ if name.addresses.iter().any(IpAddr::is_ipv6) => Some(listen_on_both_versions()?),
            _ => Some(TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))?),
        };
        if let Some(network) = &network {
            network.set_nonblocking(true)?;
            name.tcp_port = network.local_addr()?.port();
        }
        let local = socket::listen(&name.label())?;
        local.set_nonblocking(true)?;
        Ok(Self { name, local, network, silent: Mutex::default() })
    }

    /// Meets the next caller that knows the secret and has not given up.
    pub fn accept(&self, deadline: Option<Instant>) -> io::Result<Line> {
        loop {
            let socket = retry(self.local.as_fd(), PollFlags::POLLIN, deadline, || self.next_proven())?;
            if send_message(socket.as_fd(), &[]).and_then(|()| receive_message(socket.as_fd(), None)).is_ok() {
                return Ok(Line { socket, speaks_first: true, class: Class::Port });
            }
        }
    }

    /// Takes in at most one new caller from each socket, so that a flood of them cannot outlast a deadline.
    fn next_proven(&self) -> io::Result<OwnedFd> {
        let mut silent = self.silent.lock();
        let over_tcp = self.network.as_ref().map(|network| {
            let (caller, _) = network.accept()?;
            caller.set_nodelay(true).map(|()| caller.into())
        });
        for caller in over_tcp.into_iter().chain([socket::accept(&self.local).map(OwnedFd::from)]) {
            match caller {
                Ok(caller) => silent.push_back(caller),
                Err(why) if matches!(why.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) && silent.is_empty() => {
                    return Err(why);
                }
                // Nobody has called, or the caller's connection has failed.
                Err(_) => {}
            }
        }
        let (proof, mut index) = (framed(&self.name.secret.to_le_bytes()), 0);
        while let Some(caller) = silent.get(index) {
            let mut said = vec![0; proof.len()];
            let mut hear = |flags| recv(caller.as_raw_fd(), &mut said, flags | MsgFlags::MSG_DONTWAIT);
            match hear(MsgFlags::MSG_PEEK) {
                Ok(length) if length == proof.len() => {
                    let is_proven = hear(MsgFlags::empty()).is_ok() && said == proof;
                    if let Some(caller) = silent.remove(index).filter(|_| is_proven) {
                        return Ok(caller);
                    }
                }
                Ok(1..) | Err(Errno::EAGAIN | Errno::EINTR) if silent.len() <= MOST_SILENT => index += 1,
                _ => drop(silent.remove(index)),
            }
        }
        Err(ErrorKind::WouldBlock.into())
    }

    /// The caller's side of [`Listener::accept`].
    pub fn call(port: &PortName, deadline: Option<Instant>) -> io::Result<Line> {
        let wants_tcp = skein_settings::get().dynamic.ports == Ports::Loopback && port.tcp_port != 0;
        let socket = match port.is_on_this_host() {
            true if wants_tcp => dial(Ipv4Addr::LOCALHOST.into(), port.tcp_port)?,
            true => socket::connect(&port.label())?.into(),
            // A container may have its own host name and still share our sockets.
            false => socket::connect(&port.label()).map(OwnedFd::from).or_else(|_| dial_any(port))?,
        };
        send_message(socket.as_fd(), &port.secret.to_le_bytes())?;
        receive_message(socket.as_fd(), deadline)?;
        send_message(socket.as_fd(), &[])?;
        Ok(Line { socket, speaks_first: false, class: Class::Port })
    }
}

/// Whether a plain socket of IPv6 also hears IPv4 is the host's choice.
fn listen_on_both_versions() -> io::Result<TcpListener> {
    let socket = inet::socket(inet::AddressFamily::Inet6, inet::SockType::Stream, inet::SockFlag::SOCK_CLOEXEC, None)?;
    inet::setsockopt(&socket, inet::sockopt::Ipv6V6Only, &false)?;
    inet::bind(socket.as_raw_fd(), &inet::SockaddrIn6::from(SocketAddrV6::new(Ipv6Addr::UNSPECIFIED, 0, 0, 0)))?;
    inet::listen(&socket, inet::Backlog::MAXCONN)?;
    Ok(socket.into())
}

fn dial(address: IpAddr, port: u16) -> io::Result<OwnedFd> {
    let stream = TcpStream::connect_timeout(&(address, port).into(), DIALLING)?;
    stream.set_nodelay(true).map(|()| stream.into())
}

fn dial_any(port: &PortName) -> io::Result<OwnedFd> {
    let mut failures = Vec::new();
    for address in route::promising(&port.addresses) {
        match dial(address, port.tcp_port) {
            Ok(socket) => return Ok(socket),
            Err(why) => failures.push(format!("{}: {why}", SocketAddr::new(address, port.tcp_port))),
        }
    }
    Err(io::Error::other(match failures.is_empty() {
        true => "it is on another host, and not on a network (see SKEIN_PORTS)".into(),
        false => format!("it is on another host, and closed or behind a firewall ({})", failures.join("; ")),
    }))
}
