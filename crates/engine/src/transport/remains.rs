//! Giving a dead process's memory back. Its arena lasts for as long as any process has any part of it mapped.
//!
//! So each survivor puts private zeros in the place of its mappings, once no window or board can read them any more.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::Peer;
use crate::runtime::deaths::{self, Name};
use crate::sys::sync::Mutex;

/// What reads other processes' memory outside the lane.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reader {
    /// It may do so until it is freed.
    Window,
    /// It does so only during a collective, and none starts once a member is dead.
    Board,
}

#[derive(Default)]
struct Remains {
    pins: FxHashMap<(Peer, Reader), usize>,
    /// The dead that the lane has done with, and that may still be mapped.
    waiting: Vec<Name>,
}

static REMAINS: LazyLock<Mutex<Remains>> = LazyLock::new(Mutex::default);

/// Keeps the memory of some peers as it is, even if they die.
pub struct Pin(Reader, Box<[Peer]>);

impl Pin {
    pub fn new(reader: Reader, peers: impl Iterator<Item = Peer>) -> Self {
        let peers: Box<[_]> = if deaths::are_announced() { peers.collect() } else { Box::default() };
        peers.iter().for_each(|&peer| *REMAINS.lock().pins.entry((peer, reader)).or_default() += 1);
        Self(reader, peers)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        for &peer in &self.1 {
            let pins = &mut REMAINS.lock().pins;
            let count = pins.remove(&(peer, self.0)).expect("it is pinned");
            pins.extend((count > 1).then_some(((peer, self.0), count - 1)));
        }
    }
}

/// Notes that the lane has nothing left that points into a dead process's memory.
pub fn add(name: Name) {
    REMAINS.lock().waiting.push(name);
}

/// Gives back the memory of the dead that none of these `readers` has pinned.
pub fn release(readers: &[Reader]) {
    let Remains { pins, waiting } = &mut *REMAINS.lock();
    let is_pinned = |peer| readers.iter().any(|&reader| pins.contains_key(&(peer, reader)));
    let free = waiting.extract_if(.., |&mut name| !Peer::named(name).is_some_and(is_pinned));
    free.filter_map(Peer::named).for_each(Peer::blank);
}
