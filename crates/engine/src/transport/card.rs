//! What a process tells others about itself.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::{Pod, Zeroable};
use skein_topology::{Cpus, allowed_cpus};

use super::bundle;
use super::packet::VERSION;
use crate::base::error::{Error, Result};
use crate::error;
use crate::runtime::{self, Job};

/// The key under which each rank shares its card.
const KEY: &str = "address";

/// Whether all ranks have published their cards. Until then there are only those that ranks have posted.
static ARE_PUBLISHED: AtomicBool = AtomicBool::new(false);

/// Whether they can be had in [bundles](bundle) too.
static ARE_BUNDLED: AtomicBool = AtomicBool::new(false);

/// All that it takes to reach a process. It may travel through the launcher, a port or a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Address {
    /// With `rank`, the process's name everywhere: a number that all ranks of a job share.
    pub job: u64,
    /// The rank in `MPI_COMM_WORLD`.
    pub rank: u32,
    pub version: u32,
    /// A hash of what processes must agree on before they run collectives together.
    pub fingerprint: u64,
    /// The random number at the start of the arena.
    pub cookie: u64,
    /// Where the process has the cookie, for trying out CMA.
    pub cookie_address: u64,
    pub pid: i32,
    /// The arena's file descriptor.
    pub descriptor: i32,
    /// A hash of the host's name, its boot id and the pretend node. Processes with the same can share memory.
    pub host: u64,
    /// Empty until the process has opened the network.
    pub network: NetworkName,
}

/// An endpoint's name, as its provider gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct NetworkName {
    pub len: u64,
    pub bytes: [u8; 64],
}

impl Address {
    /// The part of an address that is enough within a node.
    pub const ON_NODE_BYTES: usize = std::mem::offset_of!(Self, network);

    /// Reads an address that came from another process, which may run another build.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let address = bytemuck::try_pod_read_unaligned::<Self>(bytes).ok();
        address.filter(|address| address.version == VERSION).ok_or_else(other_version)
    }
}

/// An address, and where its process runs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Card {
    pub address: Address,
    pub site: Site,
    /// A bit for each CPU that the process may run on, from `first_cpu` for as far as they reach.
    cpu_bits: [u8; 128],
    /// Zero if that serves, so that it need not travel.
    first_cpu: u64,
}

/// What the processes of a host have in common.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    /// See [`runtime::machine_id`].
    pub machine: u64,
    /// Padded with zeros. Linux allows no longer name.
    name: [u8; 64],
}

impl Site {
    pub fn host_name(&self) -> String {
        String::from_utf8_lossy(&self.name).trim_end_matches('\0').into()
    }
}

impl Card {
    /// This process's.
    pub fn new(address: Address) -> Self {
        let mut card = Self { address, ..Self::zeroed() };
        card.site.machine = runtime::machine_id();
        card.site.name.iter_mut().zip(runtime::host_name().bytes()).for_each(|(place, byte)| *place = byte);
        card.set_cpus(&allowed_cpus());
        card
    }

    fn set_cpus(&mut self, cpus: &Cpus) {
        let bits = 8 * self.cpu_bits.len();
        let first = cpus.first().copied().filter(|_| cpus.last() >= Some(&bits)).unwrap_or(0);
        cpus.range(..first + bits).for_each(|cpu| self.cpu_bits[(cpu - first) / 8] |= 1 << ((cpu - first) % 8));
        self.first_cpu = first as u64;
    }

    /// The CPUs that the process may run on, but for those that lie 1,024 or more after its first.
    pub fn cpus(&self) -> impl Iterator<Item = usize> {
        let bits = (0..8 * self.cpu_bits.len()).filter(|bit| self.cpu_bits[bit / 8] >> (bit % 8) & 1 == 1);
        bits.map(|bit| self.first_cpu as usize + bit)
    }

    /// The card without its final zeros.
    pub fn bytes(&self) -> &[u8] {
        let bytes = bytemuck::bytes_of(self);
        &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
    }

    /// Reads a card that came from another process, which may run another build.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut card = Self::zeroed();
        bytemuck::bytes_of_mut(&mut card).get_mut(..bytes.len()).ok_or_else(other_version)?.copy_from_slice(bytes);
        Address::parse(bytemuck::bytes_of(&card.address)).map(|_| card)
    }

    /// Lets the job's ranks fetch this card. All of them call this. Some launchers give all cards in return.
    pub fn publish(&self, job: &Job) -> Result<Vec<Self>> {
        job.publish(KEY, self.bytes())?.iter().map(|bytes| Self::parse(bytes)).collect()
    }

    /// Asks the launcher for a rank's card, which may lack its CPUs, and waits if the rank has yet to start.
    pub fn fetch(job: &Job, rank: usize) -> Result<Self> {
        if ARE_BUNDLED.load(Relaxed) {
            return bundle::fetch(job, rank);
        }
        // Another thread may go through `MPI_Init` meanwhile, in which no rank posts a notice.
        match job.await_notice(rank, || !Self::are_published())? {
            Some(notice) => Self::parse(&notice),
            None => Self::fetch_published(job, rank),
        }
    }

    /// Only after [`Card::publish`], and if that gave no cards.
    pub fn fetch_published(job: &Job, rank: usize) -> Result<Self> {
        Self::parse(&job.fetch(rank, KEY)?)
    }

    /// Follows [`Card::publish`], once the cards that it gave have been recorded.
    pub fn note_published() {
        ARE_PUBLISHED.store(true, Relaxed);
    }

    /// Follows the fence after [`bundle::share`].
    pub fn note_bundled() {
        ARE_BUNDLED.store(true, Relaxed);
    }

    pub fn are_published() -> bool {
        ARE_PUBLISHED.load(Relaxed)
    }
}

pub fn other_version() -> Error {
    error!(Other, "another process runs a different version of Skein MPI")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_holds_cpus_of_any_number() {
        for cpus in [Cpus::new(), [1, 1023].into(), [1000, 1024].into(), [5000, 6023].into()] {
            let mut card = Card::zeroed();
            card.set_cpus(&cpus);
            assert_eq!(Cpus::from_iter(card.cpus()), cpus);
        }
    }
}
