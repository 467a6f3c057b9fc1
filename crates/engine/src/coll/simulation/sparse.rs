//! The two ways in which an exchange keeps to its real partners: the digest, and the post.

use super::machine::Random;
use crate::coll::algorithm::{self, Shape, Sizes};
use crate::coll::post::Post;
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

/// Runs every rank's next call, and counts their messages. Says whether there was one.
fn run_calls(posts: &mut [Post<u16>], messages: &mut [usize]) -> bool {
    // SAFETY: the calls end with this function.
    let mut calls: Vec<_> = posts.iter_mut().filter_map(|post| unsafe { post.next_call() }).collect();
    let neighbors: Vec<_> = calls.iter_mut().map(|call| call.take_shape().neighbors).collect();
    for (rank, call) in calls.iter().enumerate() {
        let source = neighbors.iter().position(|other| other.destinations == [Some(rank)]);
        assert_eq!(neighbors[rank].sources, [source]);
        if let Some(source) = source {
            let (from, to) = (calls[source].send.first().unwrap(), call.receive.first().unwrap());
            assert_eq!(from.bytes(), to.bytes());
            // SAFETY: it is a receive buffer.
            unsafe { to.copy_from(from) };
            messages[source] += 1;
        }
    }
    !calls.is_empty()
}

#[test]
fn the_post_delivers_in_order_with_two_messages_for_each_doubling() {
    let mut random = Random(2);
    for size in (1..=17).chain([64, 128, 256]) {
        let mut letters =
            |_| Vec::from_iter((0..random.below(13)).map(|_| (random.below(size), random.below(999) as u16)));
        let letters: Vec<_> = (0..size).map(&mut letters).collect();
        let mut posts: Vec<_> = (0..size).map(|rank| Post::new((rank, size), letters[rank].clone())).collect();
        let mut messages = vec![0; size];
        while run_calls(&mut posts, &mut messages) {}
        assert!(messages.iter().all(|&count| count <= 2 * size.next_power_of_two().ilog2() as usize));
        for (rank, post) in posts.into_iter().enumerate() {
            let from = |from: usize| letters[from].iter().filter(|it| it.0 == rank).map(move |it| (from, it.1));
            assert!(post.delivered().eq((0..size).flat_map(from)), "on rank {rank} of {size}");
        }
    }
}
