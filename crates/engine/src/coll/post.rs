//! Delivers a few values to ranks that do not know who has any for them, with 2 log P messages and partners at most.
//!
//! In round k each rank passes on, to the one 2^k above it, the letters whose remaining distance has bit k: first their
//! number, and then the letters if there are any. Each of these is a neighborhood collective, which the caller runs in
//! the form that it needs.

use bytemuck::{Pod, Zeroable};

use super::algorithm::Neighbors;
use super::call::{Blocks, Call};
use super::plain::Plain;
use super::select::Collective;
use crate::datatype::Buffer;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Letter<T> {
    from: u32,
    to: u32,
    value: T,
}

/// One rank's part in one delivery.
pub struct Post<T> {
    rank: usize,
    size: usize,
    /// How far this round's letters go.
    distance: usize,
    has_counted: bool,
    held: Vec<Letter<T>>,
    leaving: Vec<Letter<T>>,
    /// How many leave, and how many arrive.
    counts: [usize; 2],
}

impl<T: Plain> Post<T> {
    /// `letters` are values, each behind the rank that it is for.
    pub fn new((rank, size): (usize, usize), letters: impl IntoIterator<Item = (usize, T)>) -> Self {
        let held = letters.into_iter().map(|(to, value)| Letter { from: rank as u32, to: to as u32, value }).collect();
        Self { rank, size, distance: 1, has_counted: false, held, leaving: Vec::new(), counts: [0; 2] }
    }

    /// The next collective, until the letters have arrived.
    ///
    /// # Safety
    /// The call uses the post's memory, so it must be over before the post is moved, dropped or used again.
    pub unsafe fn next_call(&mut self) -> Option<Call<'static>> {
        let (rank, size, distance) = (self.rank, self.size, self.distance);
        if distance >= size {
            return None;
        }
        self.has_counted = !self.has_counted;
        let (send, receive): (&mut [u8], &mut [u8]) = if self.has_counted {
            let moves = |letter: &mut Letter<T>| ((letter.to as usize + size - rank) % size) & distance != 0;
            self.leaving = self.held.extract_if(.., moves).collect();
            self.counts = [self.leaving.len(), 0];
            let [leaving, arriving] = &mut self.counts;
            (bytemuck::bytes_of_mut(leaving), bytemuck::bytes_of_mut(arriving))
        } else {
            let staying = self.held.len();
            self.held.resize(staying + self.counts[1], Letter::zeroed());
            self.distance *= 2;
            (bytemuck::cast_slice_mut(&mut self.leaving), bytemuck::cast_slice_mut(&mut self.held[staying..]))
        };
        let neighbors = Neighbors {
            sources: vec![(!receive.is_empty()).then_some((rank + size - distance) % size)],
            destinations: vec![(!send.is_empty()).then_some((rank + distance) % size)],
            cartesian: false,
        };
        // SAFETY: the caller's promise.
        let block = |bytes: &mut [u8]| Blocks::Even(unsafe { Buffer::bytes_at(bytes.as_mut_ptr(), bytes.len()) });
        Some(Call::new(Collective::NeighborAlltoall, block(send), block(receive)).with_neighbors(neighbors))
    }

    /// What has arrived, each value behind its sender: by sender, and then in that one's order.
    pub fn delivered(mut self) -> impl Iterator<Item = (usize, T)> {
        self.held.sort_by_key(|letter| letter.from);
        self.held.into_iter().map(|letter| (letter.from as usize, letter.value))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4, ..ProptestConfig::default() })]

        #[test]
        fn it_delivers_in_order_with_two_messages_for_each_doubling(
            drafts in prop::collection::vec(prop::collection::vec(any::<(usize, u16)>(), 0..13), 256),
        ) {
            for size in (1..=17).chain([64, 128, 256]) {
                let letters = |from: usize| drafts[from].iter().map(move |&(to, value)| (to % size, value));
                let mut posts: Vec<_> = (0..size).map(|rank| Post::new((rank, size), letters(rank))).collect();
                let mut messages = vec![0; size];
                while run_calls(&mut posts, &mut messages) {}
                assert!(messages.iter().all(|&count| count <= 2 * size.next_power_of_two().ilog2() as usize));
                for (rank, post) in posts.into_iter().enumerate() {
                    let from = |from: usize| letters(from).filter(|it| it.0 == rank).map(move |it| (from, it.1));
                    assert!(post.delivered().eq((0..size).flat_map(from)), "on rank {rank} of {size}");
                }
            }
        }
    }
}
