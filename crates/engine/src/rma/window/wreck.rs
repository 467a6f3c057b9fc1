//! Leaving a window after a fault, when its members cannot meet any more.
//!
//! Those on this node may still be using this process's header and memory. So the window is kept until each has said in
//! that header that it has left too, or has died. No member reaches any other memory without this process's help.

use super::{Holdings, Window};
use crate::base::handle::Ref;
use crate::progress;
use crate::runtime::deaths;
use crate::sys::sync::Mutex;

static WRECKS: Mutex<Vec<Ref<Window>>> = Mutex::new(Vec::new());

/// Frees the windows that all have left, and the memory of the dead that those have kept.
pub(super) fn clear_away() {
    if deaths::is_troubled() {
        let _cleared = Vec::from_iter(WRECKS.lock().extract_if(.., |window| window.is_deserted()));
        progress::release_the_dead();
    }
}

impl Holdings {
    /// For a window whose making a fault has cut short here, and perhaps not elsewhere. Its places are never used again.
    #[cold]
    pub(super) fn write_off(self) {
        self.memory.iter().for_each(|memory| memory.discard());
        std::mem::forget((self.header, self.memory));
    }
}

impl Window {
    /// The members whose headers this one has mapped, and which have mapped its own.
    fn sharers(&self) -> impl Iterator<Item = usize> {
        self.near.iter().copied().filter(|&rank| self.targets[rank].neighbor.is_some())
    }

    /// Tells the members on this node that this one has left, unless it has done so.
    pub(super) fn depart(&self) {
        if let Some(_pin) = self.holdings.lock().pin.take() {
            self.sharers().for_each(|rank| self.targets[rank].header.note_departure(self.team.rank()));
        }
    }

    fn is_deserted(&self) -> bool {
        let has_died = |rank| deaths::has_failed(self.team.group().peer(rank).global_name());
        self.sharers().all(|rank| self.own().header.has_departed(rank) || has_died(rank))
    }
}

impl Ref<Window> {
    /// Frees the window without waiting for any other member.
    #[cold]
    pub fn abandon(&self) {
        if let Some(remote) = &self.remote {
            remote.give_up(&self.team.check().err().unwrap_or_else(|| crate::error!(Revoked, "the window is gone")));
        }
        self.withdraw();
        self.depart();
        WRECKS.lock().push(self.clone());
        clear_away();
    }
}
