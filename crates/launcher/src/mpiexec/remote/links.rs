//! The links to all agents. A round of the event loop costs by the links that have something to do, not by all.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use nix::poll::{PollFd, PollFlags};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use super::link::Link;
use crate::protocol::Order;

/// How many ready links one round takes. The kernel gives the others first in the next.
const BATCH: usize = 256;

#[derive(Default)]
pub struct Links {
    by_host: BTreeMap<usize, Link>,
    /// Watches them all, from the first on.
    epoll: Option<Epoll>,
    /// The hosts that may have unsent bytes, and whether their sockets are watched for room.
    unsent: BTreeMap<usize, bool>,
    /// For each link, a time that is no later than its deadline.
    due: BTreeSet<(Instant, usize)>,
}

impl Links {
    pub fn insert(&mut self, host: usize, link: Link) -> io::Result<()> {
        let epoll = match &mut self.epoll {
            Some(epoll) => epoll,
            none => none.insert(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?),
        };
        epoll.add(&link.socket, EpollEvent::new(EpollFlags::EPOLLIN, host as u64))?;
        self.due.insert((link.deadline(), host));
        self.by_host.insert(host, link);
        Ok(())
    }

    pub fn remove(&mut self, host: usize) {
        if let (Some(link), Some(epoll)) = (self.by_host.remove(&host), &self.epoll) {
            // Closing would not do it while a child that has yet to exec shares the socket.
            let _ = epoll.delete(&link.socket);
            self.unsent.remove(&host);
            self.due.retain(|(_, other)| *other != host);
        }
    }

    pub fn get(&self, host: usize) -> Option<&Link> {
        self.by_host.get(&host)
    }

    pub fn all(&self) -> impl Iterator<Item = &Link> {
        self.by_host.values()
    }

    pub fn hosts(&self) -> impl Iterator<Item = usize> {
        self.by_host.keys().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.by_host.is_empty()
    }

    /// The order leaves at the next [`Links::flush`]. It is dropped if the host has no link.
    pub fn send(&mut self, host: usize, order: &Order) {
        if let Some(link) = self.by_host.get_mut(&host) {
            link.send(order);
            self.unsent.entry(host).or_default();
        }
    }

    pub fn flush(&mut self) {
        let Some(epoll) = &self.epoll else { return };
        self.unsent.retain(|host, is_watched| {
            let link = self.by_host.get_mut(host).expect("it has a link");
            link.flush();
            let is_stuck = !link.is_all_sent();
            if is_stuck != *is_watched {
                let flags = if is_stuck { EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT } else { EpollFlags::EPOLLIN };
                // After a failure it is tried again in the next round, which a heartbeat brings.
                *is_watched ^= epoll.modify(&link.socket, &mut EpollEvent::new(flags, *host as u64)).is_ok();
            }
            is_stuck || *is_watched
        });
    }

    pub fn watched(&self) -> Option<PollFd<'_>> {
        self.epoll.as_ref().map(|epoll| PollFd::new(epoll.0.as_fd(), PollFlags::POLLIN))
    }

    /// What [`Link::receive`] gives for each link that is ready.
    pub fn receive<M: serde::de::DeserializeOwned>(&mut self) -> Vec<(usize, Result<Vec<M>, String>)> {
        let mut events = [EpollEvent::empty(); BATCH];
        let count = self.epoll.as_ref().and_then(|epoll| epoll.wait(&mut events, EpollTimeout::ZERO).ok());
        let hosts = events[..count.unwrap_or(0)].iter().map(|event| event.data() as usize);
        hosts.filter_map(|host| Some((host, self.by_host.get_mut(&host)?.receive()))).collect()
    }

    /// Sends the heartbeats that are due, and gives the hosts that have been silent for too long.
    pub fn advance(&mut self) -> Vec<(usize, String)> {
        let (later, mut silent) = (self.due.split_off(&(Instant::now(), usize::MAX)), Vec::new());
        for (_, host) in std::mem::replace(&mut self.due, later) {
            let link = self.by_host.get_mut(&host).expect("it has a link");
            silent.extend(link.advance().err().map(|why| (host, why)));
            self.due.insert((link.deadline(), host));
            self.unsent.entry(host).or_default();
        }
        silent
    }

    /// When [`Links::advance`] next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.due.first().map(|(time, _)| *time)
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::time::Duration;

    use super::*;
    use crate::events;

    /// So many links, and the agents' ends of them.
    fn connected(hosts: usize) -> (Links, Vec<Link>) {
        let (listener, mut links) = (TcpListener::bind("127.0.0.1:0").unwrap(), Links::default());
        let link = |socket| Link::new(socket, Duration::from_secs(3600)).unwrap();
        let agents = Vec::from_iter((0..hosts).map(|host| {
            let agent = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            links.insert(host, link(listener.accept().unwrap().0)).unwrap();
            link(agent)
        }));
        (links, agents)
    }

    fn await_links(links: &Links) {
        let deadline = Instant::now() + Duration::from_secs(60);
        assert_eq!(events::wait(links.watched().into_iter().map(|it| ((), it)), Some(deadline)), Ok(vec![()]));
    }

    #[test]
    fn a_round_touches_only_the_links_that_are_ready() {
        for hosts in [16, 32, 64] {
            let (mut links, mut agents) = connected(hosts);
            agents[7].send(&5u8);
            agents[7].flush();
            await_links(&links);
            assert_eq!(links.receive::<u8>(), [(7, Ok(vec![5]))]);
            assert!(links.receive::<u8>().is_empty() && links.advance().is_empty() && links.unsent.is_empty());
        }
    }

    #[test]
    fn a_full_socket_wakes_the_loop_when_it_has_room_and_then_no_more() {
        let (mut links, mut agents) = connected(2);
        while links.unsent.is_empty() {
            links.send(1, &Order::Input(vec![0; 1 << 16]));
            links.flush();
        }
        while !links.unsent.is_empty() {
            while links.receive::<u8>().is_empty() {
                agents[1].receive::<Order>().unwrap();
            }
            links.flush();
        }
        assert!(links.receive::<u8>().is_empty());
    }
}
