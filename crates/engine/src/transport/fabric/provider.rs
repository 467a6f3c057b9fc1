//! Choosing a provider and an interface among those that libfabric offers.

use std::fmt;
use std::net::IpAddr;

use nix::sys::socket::{SockaddrLike, SockaddrStorage};
use skein_topology::PciAddress;

use super::api::{self, Info};
use super::library::{Library, text};
use super::nic::Nic;
use crate::base::error::Result;
use crate::error;
use crate::runtime::route::ip_of;
use crate::runtime::topology;
use crate::sys::gpu;

/// Fastest first. Those that bypass the kernel are offered only where their hardware is; psm3 also runs without.
const BY_SPEED: [&str; 10] = ["cxi", "efa", "opx", "psm2", "verbs", "tcp", "net", "psm3", "sockets", "udp"];

/// The providers that reach no other host. Asking for `FI_REMOTE_COMM` instead would also hide libfabric 2's tcp, and
/// leave only its slower form under rxm.
const ONE_HOST: [&str; 2] = ["shm", "sm2"];

/// The starts of the names of interfaces that lead only to a host's own containers and virtual machines.
const PRIVATE: [&str; 9] = ["docker", "br-", "virbr", "veth", "cni", "podman", "lxcbr", "lxdbr", "vboxnet"];

/// A way to the other nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    /// As libfabric names it, such as `verbs;ofi_rxm`.
    pub provider: String,
    /// The interface or device.
    pub domain: String,
    pub address: Option<IpAddr>,
    pub nic: Option<Nic>,
}

impl Choice {
    /// The provider without the layers on top of it.
    pub fn core(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }

    fn is_wanted(&self, provider: &str, interface: &str) -> bool {
        let address = self.address.map(|address| address.to_string()).unwrap_or_default();
        let names =
            |wanted: &str, names: [&str; 2]| wanted.is_empty() || names.iter().any(|n| n.eq_ignore_ascii_case(wanted));
        names(provider, [&self.provider, self.core()]) && names(interface, [&self.domain, &address])
    }

    /// The least is the best. `route` is this host's address on the way to the others.
    fn drawbacks(&self, route: Option<IpAddr>) -> impl Ord + use<> {
        let is_on_route = route.is_some() && self.address == route;
        let is_local = match self.address {
            Some(IpAddr::V6(address)) if address.is_unicast_link_local() => true,
            Some(address) if address.is_loopback() => true,
            _ => PRIVATE.iter().any(|start| self.domain.starts_with(start)),
        };
        let speed = BY_SPEED.iter().position(|&name| name == self.core()).unwrap_or(BY_SPEED.len());
        let (is_layered, is_ipv6) = (self.provider != self.core(), self.address.is_some_and(|it| it.is_ipv6()));
        (is_local && !is_on_route, speed, !is_on_route, is_ipv6, is_layered)
    }

    /// # Safety
    /// `info` is an entry of libfabric's list.
    pub unsafe fn of(info: &Info) -> Self {
        // SAFETY: every entry has these parts, and an address in these formats is a `sockaddr` of that length.
        unsafe {
            let address = (api::SOCKADDR..=api::SOCKADDR_IN6)
                .contains(&info.addr_format)
                .then(|| SockaddrStorage::from_raw(info.src_addr, Some(info.src_addrlen as u32)))
                .flatten();
            let (provider, domain) = (text((*info.fabric_attr).prov_name), text((*info.domain_attr).name));
            Self { provider, domain, address: address.and_then(ip_of), nic: Nic::of(info) }
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} on {}", self.provider, self.domain)?;
        self.address.map_or(Ok(()), |address| write!(out, " ({address})"))?;
        self.nic.as_ref().map_or(Ok(()), |nic| write!(out, " at {}", nic.address))
    }
}

/// The best way, and libfabric's description of it, which is never freed.
pub fn choose(library: &Library, route: Option<IpAddr>) -> Result<(Choice, &'static mut Info)> {
    let chosen = choose_at(library, route, None);
    // The sockets provider lists a loopback address only when it is asked for that.
    let is_off_route = !chosen.as_ref().is_ok_and(|(choice, _)| choice.address.is_none() || choice.address == route);
    let on_loopback = route.filter(|route| route.is_loopback() && is_off_route);
    on_loopback.and_then(|source| choose_at(library, route, Some(source)).ok()).map_or(chosen, Ok)
}

fn choose_at(library: &Library, route: Option<IpAddr>, source: Option<IpAddr>) -> Result<(Choice, &'static mut Info)> {
    let settings = &skein_settings::get().network;
    let list = offers(library, source, false);
    // SAFETY: the entries last until the list is freed, by when the chosen one has been copied.
    unsafe {
        let entries = std::iter::successors(list.as_ref(), |info| info.next.as_ref());
        let entries = Vec::from_iter(entries.filter(|info| !ONE_HOST.contains(&Choice::of(info).core())));
        let choices = Vec::from_iter(entries.iter().map(|info| Choice::of(info)));
        let best = best(&choices, route, &settings.network_provider, &settings.network_interface);
        let is_wanted = |choice: &Choice| choice.is_wanted(&settings.network_provider, &settings.network_interface);
        let best = best.map(|best| nearest(&choices, best, route, is_wanted, topology::choose_nic));
        let chosen = best.map(|index| (choices[index].clone(), &mut *(library.dupinfo)(entries[index])));
        (library.freeinfo)(list);
        chosen.map(|(choice, info)| {
            let for_gpus = same_for_gpus(library, source, info);
            (choice, for_gpus.unwrap_or(info))
        })
    }
}

/// The same way with `FI_HMEM`, if it has that. It can slow host messages, so it is asked for only if the driver has been
/// loaded, which a libfabric that knows CUDA does by itself on a host that has one.
fn same_for_gpus(library: &Library, source: Option<IpAddr>, plain: &Info) -> Option<&'static mut Info> {
    let settings = skein_settings::get();
    if !(settings.gpu.gpu_rdma && settings.network.network_rdma && gpu::has_driver()) {
        return None;
    }
    let list = offers(library, source, true);
    // SAFETY: the entries have all their parts, and last until the list is freed, by when the one has been copied.
    unsafe {
        // Ranks that do without must still understand this one.
        let traits = |info: &Info| {
            (Choice::of(info), info.addr_format, text((*info.fabric_attr).name), (*info.ep_attr).protocol)
        };
        let mut entries = std::iter::successors(list.as_ref(), |info| info.next.as_ref());
        let same = entries.find(|info| info.caps & api::HMEM != 0 && traits(info) == traits(plain));
        let same = same.map(|info| &mut *(library.dupinfo)(info));
        (library.freeinfo)(list);
        same
    }
}

/// Asks for reliable messages and remote access, in any order, and accepts every demand that real fabrics make.
fn offers(library: &Library, source: Option<IpAddr>, for_gpus: bool) -> *mut Info {
    // SAFETY: this gives zeroed hints with all their parts.
    unsafe {
        let hints = &mut *(library.dupinfo)(std::ptr::null());
        hints.caps = api::MSG | api::SEND | api::RECV | api::RMA | api::READ | api::REMOTE_READ;
        hints.caps |= api::WRITE | api::REMOTE_WRITE | if for_gpus { api::HMEM } else { 0 };
        hints.mode = api::CONTEXT | api::CONTEXT2 | api::RX_CQ_DATA;
        (*hints.ep_attr).kind = api::EP_RDM;
        let domain = &mut *hints.domain_attr;
        domain.mr_mode = api::MR_DEMANDS | if for_gpus { api::MR_HMEM } else { 0 };
        (domain.threading, domain.resource_mgmt) = (api::THREAD_DOMAIN, api::RM_ENABLED);
        domain.data_progress = api::PROGRESS_MANUAL;
        let list = library.offers(hints, source);
        (library.freeinfo)(hints);
        list
    }
}

fn best(choices: &[Choice], route: Option<IpAddr>, provider: &str, interface: &str) -> Result<usize> {
    let wanted = (0..choices.len()).filter(|&index| choices[index].is_wanted(provider, interface));
    wanted.min_by_key(|&index| choices[index].drawbacks(route)).ok_or_else(|| {
        if choices.is_empty() {
            let limit = std::env::var("FI_PROVIDER").map(|name| format!(" under FI_PROVIDER={name}"));
            return error!(
                Other,
                "libfabric has no provider that reaches other hosts{}. `fi_info -t FI_EP_RDM` lists what it has; \
                 tcp works on any network",
                limit.unwrap_or_default()
            );
        }
        let offered =
            std::collections::BTreeSet::from_iter(choices.iter().map(|c| format!("{} on {}", c.core(), c.domain)));
        error!(
            Other,
            "libfabric has nothing that fits SKEIN_NETWORK_PROVIDER={provider:?} and \
             SKEIN_NETWORK_INTERFACE={interface:?}. Choose among: {}",
            Vec::from_iter(offered).join(", ")
        )
    })
}

/// What `choose` takes among the cards that are as good as that of `best`. It is not asked unless there are several.
fn nearest(
    choices: &[Choice],
    best: usize,
    route: Option<IpAddr>,
    is_wanted: impl Fn(&Choice) -> bool,
    choose: impl FnOnce(&[PciAddress]) -> usize,
) -> usize {
    let model = &choices[best];
    let card = |(index, choice): (usize, &Choice)| {
        let nic = choice.nic.as_ref().filter(|nic| model.nic.as_ref().is_some_and(|it| it.kind == nic.kind))?;
        let is_equal = choice.provider == model.provider
            && choice.address.is_some() == model.address.is_some()
            && choice.drawbacks(route) == model.drawbacks(route);
        (is_equal && is_wanted(choice)).then(|| (nic.address, choice.domain.clone(), index))
    };
    let mut cards = Vec::from_iter(choices.iter().enumerate().filter_map(card));
    // A port may be offered in several forms, of which the first is the provider's best.
    cards.sort();
    cards.dedup_by(|later, first| (later.0, &later.1) == (first.0, &first.1));
    if cards.len() < 2 { best } else { cards[choose(&Vec::from_iter(cards.iter().map(|card| card.0)))].2 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pick(offers: &[(&str, &str, &str)], route: &str, provider: &str, interface: &str) -> Option<usize> {
        let choice = |&(provider, domain, address): &(&str, &str, &str)| Choice {
            provider: provider.into(),
            domain: domain.into(),
            address: address.parse().ok(),
            nic: None,
        };
        best(&Vec::from_iter(offers.iter().map(choice)), route.parse().ok(), provider, interface).ok()
    }

    const ETHERNET: [(&str, &str, &str); 7] = [
        ("sockets", "eth1", "10.1.0.1"),
        ("tcp;ofi_rxm", "lo", "127.0.0.1"),
        ("tcp;ofi_rxm", "docker0", "172.17.0.1"),
        ("tcp;ofi_rxm", "eth0", "fe80::1"),
        ("tcp;ofi_rxm", "eth0", "fd00::1"),
        ("tcp;ofi_rxm", "eth0", "10.0.0.1"),
        ("tcp;ofi_rxm", "eth1", "10.1.0.1"),
    ];

    #[test]
    fn the_interface_is_on_the_route_or_else_one_that_leaves_the_host() {
        assert_eq!(pick(&ETHERNET, "10.1.0.1", "", ""), Some(6));
        assert_eq!(pick(&ETHERNET, "127.0.0.1", "", ""), Some(1));
        assert_eq!(pick(&ETHERNET, "", "", ""), Some(5));
    }

    #[test]
    fn a_fast_fabric_wins_even_off_the_route() {
        let offers = [("tcp", "eth0", "10.0.0.1"), ("verbs;ofi_rxm", "mlx5_0", "10.9.0.1"), ("cxi", "cxi0", "")];
        assert_eq!(pick(&offers[..2], "10.0.0.1", "", ""), Some(1));
        assert_eq!(pick(&offers, "10.0.0.1", "", ""), Some(2));
    }

    #[test]
    fn a_provider_is_used_without_a_layer_where_it_can_be() {
        assert_eq!(pick(&[("tcp;ofi_rxm", "eth0", "10.0.0.1"), ("tcp", "eth0", "10.0.0.1")], "", "", ""), Some(1));
    }

    #[test]
    fn only_cards_that_are_as_good_as_the_best_are_alternatives() {
        let choice = |(domain, address, bus, kind): (&str, &str, u8, &str)| Choice {
            provider: "verbs;ofi_rxm".into(),
            domain: domain.into(),
            address: address.parse().ok(),
            nic: Some(Nic { address: PciAddress { domain: 0, bus, device: 0, function: 0 }, kind: kind.into() }),
        };
        let offers = [
            ("mlx5_0", "10.9.0.1", 7, "InfiniBand"),
            ("mlx5_0", "10.9.0.1", 7, "InfiniBand"),
            ("mlx5_1", "10.8.0.1", 5, "Ethernet"),
            ("mlx5_2", "fd00::1", 3, "InfiniBand"),
            ("mlx5_2", "10.9.0.2", 3, "InfiniBand"),
        ];
        let choices = offers.map(choice);
        let among_two = |pick| {
            nearest(
                &choices,
                0,
                None,
                |_| true,
                |cards| {
                    assert_eq!(Vec::from_iter(cards.iter().map(|card| card.bus)), [3, 7]);
                    pick
                },
            )
        };
        assert_eq!([0, 1].map(among_two), [4, 0]);
        assert_eq!(nearest(&choices, 0, choices[0].address, |_| true, |_| unreachable!()), 0);
        assert_eq!(nearest(&choices, 0, None, |it| it.is_wanted("", "mlx5_0"), |_| unreachable!()), 0);
    }

    #[test]
    fn settings_overrule_the_choice() {
        assert_eq!(pick(&ETHERNET, "10.0.0.1", "Sockets", ""), Some(0));
        assert_eq!(pick(&ETHERNET, "10.0.0.1", "tcp", "docker0"), Some(2));
        assert_eq!(pick(&ETHERNET, "10.0.0.1", "tcp;ofi_rxm", "fd00::1"), Some(4));
        assert_eq!(pick(&ETHERNET, "10.0.0.1", "verbs", ""), None);
    }
}
