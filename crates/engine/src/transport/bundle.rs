//! Cards in bulk: those of consecutive ranks as one value of the launcher's store.
//!
//! The first rank of each stretch packs them during `MPI_Init`. Cards differ in little, so each is written as the words
//! in which it differs from the one before. A process keeps the bundles that it fetched last, packed, and records only
//! the cards that it uses. So a sweep over all ranks takes one request for each bundle, and a few distant partners cost
//! no more memory than is kept here.

use std::collections::VecDeque;

use bytemuck::Zeroable;

use super::card::{Card, Site, other_version};
use crate::base::error::Result;
use crate::runtime::Job;
use crate::sys::sync::Mutex;

const KEY: &str = "cards";

/// The ranks in a bundle, where the launcher takes a value of any length.
const MANY: usize = 128;

/// The same where it takes about 500 bytes.
const FEW: usize = 8;

/// The most bytes of bundles that are kept.
const KEPT_BYTES: usize = 128 << 10;

const WORD: usize = 4;

/// The bytes of a card for which one byte says which words follow.
const GROUP: usize = 8 * WORD;

/// The CPUs are of use only in `MPI_Init`.
const PACKED_BYTES: usize = std::mem::offset_of!(Card, site) + size_of::<Site>();

static KEPT: Mutex<Kept> = Mutex::new(Kept { bundles: VecDeque::new(), bytes: 0 });

struct Kept {
    /// With their first ranks, oldest first.
    bundles: VecDeque<(usize, Vec<u8>)>,
    bytes: usize,
}

fn ranks_in_bundle(job: &Job) -> usize {
    if job.client().is_some_and(|client| client.takes_long_values()) { MANY } else { FEW }
}

/// Shares a bundle, if this is the first rank of one. All ranks call this, and a fence must follow.
pub fn share(job: &Job, card: impl FnMut(usize) -> Result<Card>) -> Result {
    let ranks = ranks_in_bundle(job);
    if !job.rank.is_multiple_of(ranks) {
        return Ok(());
    }
    let cards: Vec<Card> = (job.rank..job.size.min(job.rank + ranks)).map(card).collect::<Result<_>>()?;
    job.share(KEY, &pack(&cards))
}

/// A rank's card but for its CPUs, after that fence.
pub fn fetch(job: &Job, rank: usize) -> Result<Card> {
    let index = rank % ranks_in_bundle(job);
    let first = rank - index;
    if let Some((_, bundle)) = KEPT.lock().bundles.iter().rfind(|(kept, _)| *kept == first) {
        return unpack(bundle, index).ok_or_else(other_version);
    }
    let bundle = job.fetch(first, KEY)?;
    let card = unpack(&bundle, index).ok_or_else(other_version);
    KEPT.lock().add(first, bundle);
    card
}

impl Kept {
    fn add(&mut self, first: usize, bundle: Vec<u8>) {
        self.bytes += bundle.capacity();
        while let Some((_, oldest)) = self.bundles.pop_front_if(|_| self.bytes > KEPT_BYTES) {
            self.bytes -= oldest.capacity();
        }
        self.bundles.push_back((first, bundle));
    }
}

fn pack(cards: &[Card]) -> Vec<u8> {
    let (mut bundle, blank) = (Vec::new(), Card::zeroed());
    for (card, previous) in cards.iter().zip([&blank].into_iter().chain(cards)) {
        let [new, old] = [card, previous].map(|card| bytemuck::bytes_of(card)[..PACKED_BYTES].chunks(GROUP));
        for (new, old) in new.zip(old) {
            let mask = bundle.len();
            bundle.push(0);
            for (bit, (new, _)) in
                new.chunks(WORD).zip(old.chunks(WORD)).enumerate().filter(|(_, (new, old))| new != old)
            {
                bundle[mask] |= 1 << bit;
                bundle.extend(new);
            }
        }
    }
    bundle
}

fn unpack(mut bundle: &[u8], index: usize) -> Option<Card> {
    let mut card = Card::zeroed();
    for _ in 0..=index {
        for group in bytemuck::bytes_of_mut(&mut card)[..PACKED_BYTES].chunks_mut(GROUP) {
            let mask = *bundle.split_off_first()?;
            for (_, word) in group.chunks_mut(WORD).enumerate().filter(|(bit, _)| mask >> bit & 1 == 1) {
                word.copy_from_slice(bundle.split_off(..word.len())?);
            }
        }
    }
    Card::parse(bytemuck::bytes_of(&card)).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::transport::packet::VERSION;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn every_card_survives_and_a_cut_bundle_gives_no_last_one(
            changes in prop::collection::vec(prop::collection::vec((0..PACKED_BYTES, any::<u8>()), 0..40), 1..20),
        ) {
            let mut card = Card::zeroed();
            let cards = Vec::from_iter(changes.into_iter().map(|changes| {
                changes.into_iter().for_each(|(place, byte)| bytemuck::bytes_of_mut(&mut card)[place] = byte);
                card.address.version = VERSION;
                card
            }));
            let bundle = pack(&cards);
            for (index, card) in cards.iter().enumerate() {
                let found = unpack(&bundle, index).unwrap();
                prop_assert_eq!(found.bytes(), card.bytes());
            }
            prop_assert!(unpack(&bundle[..bundle.len() - 1], cards.len() - 1).is_none());
        }
    }

    #[test]
    fn only_the_latest_bundles_are_kept() {
        let mut kept = Kept { bundles: VecDeque::new(), bytes: 0 };
        (0..100).for_each(|first| kept.add(first, vec![0; KEPT_BYTES / 4]));
        assert!(kept.bundles.iter().map(|(first, _)| *first).eq(96..100));
    }
}
