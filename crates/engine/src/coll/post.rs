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
