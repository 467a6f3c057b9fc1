//! The name of a port: `skein-port-ID/HOST/TCP-PORT/ADDRESS/...:SECRET`. Shells leave all its characters alone.
//!
//! An address of IPv6 is written as 32 hexadecimal digits, since it would have colons.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv6Addr};

use crate::runtime;

const PREFIX: &str = "skein-port-";

/// With this many of IPv4, a name still fits in the smallest `MPI_MAX_PORT_NAME`, which is 256. One of IPv6 counts twice.
const MOST_ADDRESSES: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PortName {
    pub id: u64,
    /// See [`runtime::host_id`].
    pub host: u64,
    /// Zero if the port is not on the network.
    pub tcp_port: u16,
    pub addresses: Vec<IpAddr>,
    pub secret: u128,
}

fn parse_address(field: &str) -> Option<IpAddr> {
    field.parse().ok().or_else(|| Some(Ipv6Addr::from_bits(u128::from_str_radix(field, 16).ok()?).into()))
}

/// The first of `addresses`, as many as a name holds.
pub fn fitting(addresses: impl IntoIterator<Item = IpAddr>) -> Vec<IpAddr> {
    let mut count = 0;
    let fits = |address: &IpAddr| {
        count += 1 + usize::from(address.is_ipv6());
        count <= MOST_ADDRESSES
    };
    addresses.into_iter().take_while(fits).collect()
}

impl PortName {
    pub fn parse(text: &str) -> Option<Self> {
        let (place, secret) = text.strip_prefix(PREFIX)?.split_once(':')?;
        let mut fields = place.split('/');
        let name = Self {
            id: u64::from_str_radix(fields.next()?, 16).ok()?,
            host: u64::from_str_radix(fields.next()?, 16).ok()?,
            tcp_port: fields.next()?.parse().ok()?,
            addresses: fields.take(MOST_ADDRESSES).map(parse_address).collect::<Option<_>>()?,
            secret: u128::from_str_radix(secret, 16).ok()?,
        };
        // A name that was cut short must not pass.
        name.to_string().eq_ignore_ascii_case(text).then_some(name)
    }

    /// The name of its Unix socket, and what messages call it. It gives nothing away.
    pub fn label(&self) -> String {
        format!("{PREFIX}{:016x}", self.id)
    }

    pub fn is_on_this_host(&self) -> bool {
        self.host == runtime::host_id()
    }
}

impl Display for PortName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{:016x}/{}", self.label(), self.host, self.tcp_port)?;
        self.addresses.iter().try_for_each(|address| match address {
            IpAddr::V4(address) => write!(out, "/{address}"),
            IpAddr::V6(address) => write!(out, "/{:032x}", address.to_bits()),
        })?;
        write!(out, ":{:032x}", self.secret)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn names() -> impl Strategy<Value = PortName> {
        let addresses = prop::collection::vec(any::<IpAddr>(), 0..=MOST_ADDRESSES).prop_map(fitting);
        (any::<(u64, u64, u16, u128)>(), addresses).prop_map(|((id, host, tcp_port, secret), addresses)| PortName {
            id,
            host,
            tcp_port,
            addresses,
            secret,
        })
    }

    #[test]
    fn the_longest_name_fits() {
        for address in [IpAddr::from([255; 4]), Ipv6Addr::LOCALHOST.into()] {
            let addresses = fitting(std::iter::repeat(address));
            assert!(PortName { id: 0, host: 0, tcp_port: u16::MAX, addresses, secret: 0 }.to_string().len() < 256);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1000))]

        #[test]
        fn a_name_survives_its_text_but_not_a_cut(name in names(), cut: prop::sample::Index) {
            let text = name.to_string();
            prop_assert_eq!(PortName::parse(&text[..cut.index(text.len())]), None);
            prop_assert_eq!(PortName::parse(&text), Some(name));
        }

        #[test]
        fn a_changed_name_is_not_taken_for_the_same(name in names(), at: prop::sample::Index, letter: char) {
            let (text, mut changed) = (name.to_string(), name.to_string());
            let at = at.index(text.len());
            changed.replace_range(at..=at, &letter.to_string());
            prop_assert!(changed.eq_ignore_ascii_case(&text) || PortName::parse(&changed) != Some(name));
        }
    }
}
