//! A topology as a line of text, short enough for a variable.
//!
//! Its words are `real` or `pretend`, a list of each thread's id for each level, and, if cards were looked for, `nics`
//! and then `ADDRESS@CPUS` for each. In a list, `4-6*2` stands for 4, 4, 5, 5, 6, 6.

use std::fmt;

use crate::cpus::{Cpus, MOST_CPUS};
use crate::machine::{Level, Topology};
use crate::nic::{Nic, PciAddress};

fn show_list(numbers: &[u32]) -> String {
    let runs = Vec::from_iter(numbers.chunk_by(u32::eq).map(|run| (run[0], run.len())));
    let ranges = runs.chunk_by(|one, next| one.0.checked_add(1) == Some(next.0) && one.1 == next.1);
    let show = |range: &[(u32, usize)]| {
        let ((first, times), (last, _)) = (range[0], range[range.len() - 1]);
        let range = if first == last { first.to_string() } else { format!("{first}-{last}") };
        if times == 1 { range } else { format!("{range}*{times}") }
    };
    Vec::from_iter(ranges.map(show)).join(",")
}

fn parse_list(text: &str) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    for item in text.split_terminator(',') {
        let (range, times) = item.split_once('*').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last, times) = (first.parse::<u32>().ok()?, last.parse::<u32>().ok()?, times.parse().ok()?);
        let count = (last.checked_sub(first)? as usize + 1).checked_mul(times)?;
        if count == 0 || count > MOST_CPUS - numbers.len() {
            return None;
        }
        numbers.extend((first..=last).flat_map(|number| std::iter::repeat_n(number, times)));
    }
    Some(numbers)
}

/// Such as `0-3,8`.
pub fn show_cpus(cpus: &Cpus) -> String {
    show_list(&Vec::from_iter(cpus.iter().map(|&cpu| cpu as u32)))
}

pub fn parse_cpus(text: &str) -> Option<Cpus> {
    Some(parse_list(text)?.into_iter().map(|cpu| cpu as usize).collect())
}

fn parse_nic(text: &str) -> Option<Nic> {
    let (address, cpus) = text.split_once('@')?;
    let [domain, bus, device, function] = Vec::from_iter(address.split([':', '.']))[..] else { return None };
    let [bus, device, function] = [bus, device, function].map(|part| u8::from_str_radix(part, 16).ok());
    let domain = u16::from_str_radix(domain, 16).ok()?;
    Some(Nic {
        address: PciAddress { domain, bus: bus?, device: device?, function: function? },
        cpus: parse_cpus(cpus)?,
    })
}

impl fmt::Display for Topology {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", if self.is_pretend { "pretend" } else { "real" })?;
        for level in Level::ALL {
            write!(out, " {}", show_list(&Vec::from_iter(self.threads.iter().map(|thread| thread[level as usize]))))?;
        }
        let Some(nics) = &self.nics else { return Ok(()) };
        write!(out, " nics")?;
        nics.iter().try_for_each(|nic| write!(out, " {}@{}", nic.address, show_cpus(&nic.cpus)))
    }
}

impl Topology {
    /// Reads what a topology displays as.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let is_pretend = words.next().filter(|word| ["real", "pretend"].contains(word))? == "pretend";
        let lists = Level::ALL.iter().map(|_| parse_list(words.next()?)).collect::<Option<Vec<_>>>()?;
        let count = Some(lists[0].len()).filter(|&count| lists.iter().all(|list| list.len() == count))?;
        let threads = (0..count).map(|index| Level::ALL.map(|level| lists[level as usize][index])).collect();
        let nics = match words.next() {
            Some("nics") => Some(words.map(parse_nic).collect::<Option<_>>()?),
            Some(_) => return None,
            None => None,
        };
        Some(Self { threads, nics, is_pretend })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::synthetic;

    #[test]
    fn a_regular_machine_of_any_size_takes_a_line() {
        let mut machine = synthetic("pack:8 numa:4 l3:4 l2:8 l1:1 core:1 pu:2");
        let text = "pretend 0*2048 0-7*256 0-31*64 0-127*16 0-1023*2 0-1023*2 0-1023*2 0-2047";
        assert_eq!((&*machine.to_string(), Topology::parse(text).as_ref()), (text, Some(&machine)));
        let address = PciAddress { domain: 1, bus: 0xc1, device: 0x1f, function: 7 };
        for nics in [vec![], vec![Nic { address, cpus: [1, 2, 1500].into() }]] {
            machine.nics = Some(nics);
            assert_eq!(Topology::parse(&machine.to_string()).as_ref(), Some(&machine));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0x5e1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn lists_come_back(numbers in vec(prop_oneof![0..4u32, u32::MAX - 1..], 0..20)) {
            prop_assert_eq!(parse_list(&show_list(&numbers)), Some(numbers));
        }

        #[test]
        fn damaged_text_is_refused_or_read(tail in vec(prop::sample::select(&b"0123456789-*, @:."[..]), 0..40)) {
            let text = format!("real 0 0 0 0 0 0 0 {}", String::from_utf8(tail).unwrap());
            prop_assert!(Topology::parse(&text).is_none_or(|topology| topology.threads.len() == 1));
        }
    }
}
