//! The digest by which an exchange keeps to its real partners.

use super::machine::Random;
use crate::coll::algorithm::{self, Shape, Sizes};
use crate::coll::schedule::Place;
use crate::coll::select::Collective::Alltoallv;

/// `sent` and `received` have a row for each sender.
fn digests_cancel(sent: &[Vec<usize>], received: &[Vec<usize>]) -> bool {
    let digest = |rank: usize| {
        let incoming = Sizes::Uneven(received.iter().map(|row| row[rank]).collect());
        let shape = Shape::new(Alltoallv, Sizes::Uneven(sent[rank].clone()), incoming);
        algorithm::digest(Place { rank, size: sent.len(), remote_size: None }, &shape)
    };
    (0..sent.len()).map(digest).fold(0, |all, one| all ^ one) == 0
}

#[test]
fn digests_cancel_only_if_each_block_is_empty_at_both_ends_or_at_neither() {
    let mut random = Random(1);
    for size in 2..=17 {
        let sent: Vec<Vec<_>> = (0..size).map(|_| (0..size).map(|_| random.below(3)).collect()).collect();
        let generous: Vec<Vec<_>> = sent.iter().map(|row| row.iter().map(|len| 2 * len).collect()).collect();
        assert!(digests_cancel(&sent, &generous));
        for (from, to) in (0..size).flat_map(|from| (0..from).map(move |to| (from, to))) {
            let mut wrong = generous.clone();
            for (from, to) in [(from, to), (to, from)] {
                wrong[from][to] = usize::from(wrong[from][to] == 0);
                assert!(!digests_cancel(&sent, &wrong), "from {from} to {to} of {size}");
            }
        }
    }
}
