//! Which of several equal network cards a rank should use.

use std::fmt;

use crate::cpus::Cpus;
use crate::machine::{Level, Topology};

/// Where a card is plugged in. It displays as `0000:3b:00.1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct PciAddress {
    pub domain: u16,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl fmt::Display for PciAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Nic {
    pub address: PciAddress,
    /// Those of the object that it hangs from.
    pub cpus: Cpus,
}

/// What spreads the ranks of a host over cards that are equally near.
#[derive(Clone, Copy, Debug)]
pub enum Turn {
    /// The rank's place in [`Topology::turns`].
    Counted(usize),
    /// The others' bindings are not known. This is rank `index` of the host's `ranks`.
    Unknown { index: usize, ranks: usize },
}

impl Topology {
    /// The index of the card for a rank that is bound to `binding`. There must be a card.
    pub fn choose_nic(&self, cards: &[PciAddress], binding: &Cpus, turn: Turn) -> usize {
        let all = Cpus::from_iter(self.cpus());
        let distances = Vec::from_iter(cards.iter().map(|card| self.distance(*card, binding, &all)));
        let least = distances.iter().min();
        let nearest = Vec::from_iter((0..cards.len()).filter(|&card| Some(&distances[card]) == least));
        let turn = match turn {
            Turn::Counted(turn) => turn,
            Turn::Unknown { index, .. } if nearest.len() == cards.len() => index,
            Turn::Unknown { ranks, .. } if ranks * binding.len() <= all.len() => self.place_among_equals(binding, &all),
            // Ranks share bindings, perhaps in turn. Multiples of the golden ratio spread well at any stride.
            Turn::Unknown { index, .. } => ((index * 40503 % 65536) * nearest.len()) >> 16,
        };
        nearest[turn % nearest.len()]
    }

    /// The size of the smallest object that holds both, and then whether they have no CPU in common.
    fn distance(&self, card: PciAddress, binding: &Cpus, all: &Cpus) -> (usize, bool) {
        let near = self.nics.iter().flatten().find(|nic| nic.address == card).map_or(all, |nic| &nic.cpus);
        let both = binding | near;
        let size = |level: Level| {
            let id = self.id(level, &both)?;
            Some(self.threads.iter().filter(|thread| thread[level as usize] == id).count())
        };
        let own = binding.is_subset(near).then_some(near.len());
        (Level::ALL.into_iter().filter_map(size).chain(own).min().unwrap_or(all.len()), binding.is_disjoint(near))
    }

    /// Which share `binding` is, if the machine were divided into shares of as many cores.
    fn place_among_equals(&self, binding: &Cpus, all: &Cpus) -> usize {
        let first = self.objects(Level::Core, all).iter().position(|core| !core.is_disjoint(binding));
        first.map_or(0, |first| first / self.objects(Level::Core, binding).len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic;

    /// 128 cores in 8 NUMA nodes, with a card on each of these objects.
    fn machine(level: Level, objects: [usize; 4]) -> (Topology, Vec<PciAddress>) {
        let mut machine = synthetic("pack:2 numa:4 l3:2 core:8 pu:1");
        let places = machine.objects(level, &machine.cpus().collect());
        let cards = Vec::from_iter((1..=4).map(|bus| PciAddress { domain: 0, bus, device: 0, function: 0 }));
        let nic = |(&address, object): (_, usize)| Nic { address, cpus: places[object].clone() };
        machine.nics = Some(cards.iter().zip(objects).map(nic).collect());
        (machine, cards)
    }

    /// The card of each rank, if turns are counted and if they are not.
    fn choices((machine, cards): &(Topology, Vec<PciAddress>), bindings: &[Cpus]) -> [Vec<usize>; 2] {
        let (turns, ranks) = (machine.turns(bindings), bindings.len());
        let choose = |turn: &dyn Fn(usize) -> Turn| {
            Vec::from_iter((0..ranks).map(|index| machine.choose_nic(cards, &bindings[index], turn(index))))
        };
        [choose(&|index| Turn::Counted(turns[index])), choose(&|index| Turn::Unknown { index, ranks })]
    }

    fn loads(choices: &[usize]) -> [usize; 4] {
        [0, 1, 2, 3].map(|card| choices.iter().filter(|&&choice| choice == card).count())
    }

    #[test]
    fn each_card_gets_a_quarter_of_the_ranks_and_all_on_their_nearest() {
        for (level, objects) in [(Level::Numa, [0, 2, 4, 6]), (Level::Package, [0, 0, 1, 1])] {
            let host = machine(level, objects);
            for ranks in [32, 64, 128] {
                let in_order = host.0.divide(&host.0.cpus().collect(), ranks);
                let by_socket =
                    Vec::from_iter((0..ranks).map(|rank| in_order[rank % 2 * ranks / 2 + rank / 2].clone()));
                for bindings in [in_order, by_socket] {
                    for chosen in choices(&host, &bindings) {
                        assert_eq!(loads(&chosen), [ranks / 4; 4]);
                        for (binding, card) in bindings.iter().zip(chosen) {
                            let numa = binding.first().unwrap() / 16;
                            assert_eq!(card / 2, numa / 4, "it is on the other socket");
                            assert!(level == Level::Package || numa % 2 == 1 || objects[card] == numa);
                        }
                    }
                }
            }
        }
    }

    #[test]
    fn a_wide_rank_takes_the_card_among_its_cpus() {
        let host = machine(Level::Numa, [3, 1, 7, 5]);
        let bindings = host.0.divide(&host.0.cpus().collect(), 4);
        assert_eq!(choices(&host, &bindings), [[1, 0, 3, 2]; 2]);
    }

    #[test]
    fn ranks_that_share_their_cpus_are_spread_too() {
        let host = machine(Level::Numa, [0, 2, 4, 6]);
        let all = Cpus::from_iter(host.0.cpus());
        assert_eq!(choices(&host, &vec![all.clone(); 8]).map(|chosen| loads(&chosen)), [[2; 4]; 2]);
        let sockets = Vec::from_iter(host.0.objects(Level::Package, &all).into_iter().cycle().take(128));
        let [counted, unknown] = choices(&host, &sockets).map(|chosen| loads(&chosen));
        assert_eq!(counted, [32; 4]);
        assert!(unknown.iter().all(|load| load.abs_diff(32) <= 2), "{unknown:?}");
    }
}
