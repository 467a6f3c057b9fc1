//! What libfabric says of the network card behind an offer. See fi_nic(3).

use std::ffi::{c_char, c_int};

use skein_topology::PciAddress;

use super::api::Info;
use super::library::text;

const BUS_PCI: c_int = 1;

/// `struct fid_nic`
#[repr(C)]
struct Attributes {
    _fid_to_device: [usize; 4],
    bus: *const Bus,
    link: *const Link,
}

#[repr(C)]
struct Bus {
    kind: c_int,
    address: PciAddress,
}

#[repr(C)]
struct Link {
    _address_to_mtu: [usize; 2],
    speed: usize,
    state: c_int,
    network_type: *const c_char,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Nic {
    pub address: PciAddress,
    /// Equal for cards that can stand in for each other: the fabric's name, and the link's type, speed and state.
    pub kind: String,
}

impl Nic {
    /// `None` where the provider names no PCI device, as tcp does not.
    ///
    /// # Safety
    /// `info` is an entry of libfabric's list.
    pub unsafe fn of(info: &Info) -> Option<Self> {
        // SAFETY: each of these parts is null or has that type.
        unsafe {
            let attributes = info.nic.cast::<Attributes>().as_ref()?;
            let address = attributes.bus.as_ref().filter(|bus| bus.kind == BUS_PCI)?.address;
            let link = attributes.link.as_ref().map(|link| (text(link.network_type), link.speed, link.state));
            Some(Self { address, kind: format!("{} {link:?}", text((*info.fabric_attr).name)) })
        }
    }
}
