//! Which of this host's IP addresses other hosts can reach. Hosts often have some that lead nowhere, as `docker0`'s.
//!
//! All ranks of a job must take the same version of IP, so IPv6 is only for hosts whose IPv4 leads nowhere.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket};

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

use super::host::host_name;
use super::job::Job;
use crate::base::error::Result;

/// These are reserved for documentation, so no site has a route of its own to them.
const ANYWHERE: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1)), IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1))];

/// An address of this host, with its network's mask.
#[derive(Clone, Copy)]
struct Interface {
    address: IpAddr,
    mask: IpAddr,
    is_usable: bool,
}

impl Interface {
    fn is_on_link(&self, other: IpAddr) -> bool {
        match (self.address, self.mask, other) {
            (IpAddr::V4(own), IpAddr::V4(mask), IpAddr::V4(other)) => own & mask == other & mask,
            (IpAddr::V6(own), IpAddr::V6(mask), IpAddr::V6(other)) => own & mask == other & mask,
            _ => false,
        }
    }
}

/// The IP address in a socket's.
pub fn ip_of(any: SockaddrStorage) -> Option<IpAddr> {
    any.as_sockaddr_in().map(|v4| v4.ip().into()).or(any.as_sockaddr_in6().map(|v6| v6.ip().into()))
}

fn interfaces() -> Vec<Interface> {
    let read = |entry: nix::ifaddrs::InterfaceAddress| {
        let (address, mask) = (ip_of(entry.address?)?, ip_of(entry.netmask?)?);
        // Such an address means nothing without the caller's own name for the link.
        let is_link_local = matches!(address, IpAddr::V6(address) if address.is_unicast_link_local());
        let is_usable = entry.flags.contains(InterfaceFlags::IFF_RUNNING) && !address.is_loopback() && !is_link_local;
        Some(Interface { address, mask, is_usable })
    };
    getifaddrs().into_iter().flatten().filter_map(read).collect()
}

/// The addresses at which another host might reach this one, those of IPv4 first.
pub fn own_addresses() -> Vec<IpAddr> {
    let usable = interfaces().into_iter().filter(|interface| interface.is_usable);
    let mut addresses = Vec::from_iter(usable.map(|interface| interface.address));
    addresses.sort_by_key(IpAddr::is_ipv6);
    addresses
}

/// Those of another host's `addresses` that may lead there, the likeliest first.
pub fn promising(addresses: &[IpAddr]) -> Vec<IpAddr> {
    ranked(addresses, &interfaces())
}

fn ranked(addresses: &[IpAddr], own: &[Interface]) -> Vec<IpAddr> {
    let is_foreign = |&address: &IpAddr| own.iter().all(|interface| interface.address != address);
    let is_on_link = |address| own.iter().any(|ours| ours.is_usable && ours.is_on_link(address));
    let mut addresses: Vec<_> = addresses.iter().copied().filter(is_foreign).collect();
    addresses.sort_by_key(|&address| (address.is_ipv6(), !is_on_link(address)));
    addresses
}

/// This host's address on the route to `target`. Connecting a UDP socket sends nothing.
pub fn towards(target: IpAddr) -> Option<IpAddr> {
    let any = if target.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((target, 9)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

pub fn has_ipv4_gateway() -> bool {
    towards(ANYWHERE[0]).is_some()
}

/// An address of either version as it travels. [`from_octets`] reads that.
pub fn to_octets(address: IpAddr) -> [u8; 16] {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
        IpAddr::V6(address) => address.octets(),
    }
}

pub fn from_octets(octets: [u8; 16]) -> IpAddr {
    Ipv6Addr::from(octets).to_canonical()
}

/// This host's address on the route to rank 0's host, or from there to the host of `second`. All ranks call this.
pub(super) fn agree(job: &Job, mates: &[usize], second: usize) -> Result<Option<IpAddr>> {
    if job.rank == 0 || job.rank == second {
        job.share("route", &Vec::from_iter(advertised().into_iter().flat_map(to_octets)))?;
    }
    job.fence()?;
    let theirs = job.fetch(if mates[0] == 0 { second } else { 0 }, "route")?;
    let theirs = Vec::from_iter(theirs.as_chunks().0.iter().copied().map(from_octets));
    // The launcher may know this host by two names. Then none is promising, and it need not be on any network.
    let loopback = theirs.is_empty().then_some(Ipv4Addr::LOCALHOST.into());
    Ok(promising(&theirs).into_iter().chain(theirs).chain(loopback).find_map(towards))
}

/// The address for a rank that cannot ask the others: that of this host's name, or else the one on the default route.
pub(super) fn guess() -> Option<IpAddr> {
    let named = named();
    let of_version = |anywhere: IpAddr| {
        named.iter().copied().find(|address| address.is_ipv4() == anywhere.is_ipv4()).or_else(|| towards(anywhere))
    };
    ANYWHERE.into_iter().find_map(of_version).or_else(|| own_addresses().first().copied())
}

/// The addresses of this host's name, which is how the site means it to be reached.
fn named() -> Vec<IpAddr> {
    let named = Vec::from_iter((host_name(), 0).to_socket_addrs().into_iter().flatten().map(|named| named.ip()));
    own_addresses().into_iter().filter(|own| named.contains(own)).collect()
}

/// For each version of IP, the addresses of this host's name, or all if it has none.
fn advertised() -> Vec<IpAddr> {
    let named = named();
    let is_wanted = |own: &IpAddr| named.contains(own) || named.iter().all(|named| named.is_ipv4() != own.is_ipv4());
    own_addresses().into_iter().filter(is_wanted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn an_address_that_both_hosts_have_is_dropped_and_a_shared_network_comes_first_within_its_version() {
        let own = [("172.17.0.1", "255.255.0.0"), ("10.1.0.5", "255.255.0.0"), ("fd01::5", "ffff::")]
            .map(|(address, mask)| Interface { address: ip(address), mask: ip(mask), is_usable: true });
        let theirs = ["fd02::6", "fd01::6", "172.17.0.1", "192.168.0.2", "10.1.0.6"].map(ip);
        assert_eq!(ranked(&theirs, &own), [4, 3, 1, 0].map(|index| theirs[index]));
        assert_eq!(theirs.map(to_octets).map(from_octets), theirs);
    }
}
