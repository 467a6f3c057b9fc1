//! Other processes' allocations, mapped here. Opening one is slow, so it is kept for further messages.
//!
//! Nothing tells at once when an owner frees its memory. But it may withdraw its description later, and a new allocation
//! has a new handle, which shows that those it overlaps are gone. Until then a mapping holds their memory, which is why the idle ones are bounded in bytes. Many
//! programs have one allocation for all their data, so of those that exceed the bound alone, each owner's last stays too.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};

use super::{Context, Handle, driver};

/// Also of those that were refused.
const MOST_MAPPINGS: usize = 1024;

/// An allocation, as its owner describes it to others.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Export {
    pub(super) handle: Handle,
    pub start: usize,
    pub end: usize,
}

/// Names a mapping.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    owner: u32,
    /// Of the allocation, in its owner.
    start: usize,
    context: usize,
}

struct Mapping {
    export: Export,
    /// Where its owner keeps that.
    place: u64,
    context: &'static Context,
    /// Its start here, unless the driver has refused it.
    start: Option<usize>,
    users: usize,
    last_use: u64,
}

#[derive(Default)]
pub struct Mappings {
    all: BTreeMap<Key, Mapping>,
    /// The sum of their [charges](Mapping::charge).
    bytes: usize,
    uses: u64,
}

fn limit() -> usize {
    skein_settings::get().gpu.gpu_ipc_cache
}

impl Export {
    fn is_huge(&self) -> bool {
        self.end - self.start > limit()
    }
}

impl Mapping {
    /// What it counts for against the bound.
    fn charge(&self) -> usize {
        self.start.filter(|_| !self.export.is_huge()).map_or(0, |_| self.export.end - self.export.start)
    }
}

impl Mappings {
    /// Where an allocation of `owner` starts in this process, if it can be mapped in `context`. It then stays until it
    /// is [released](Mappings::release).
    pub fn acquire(
        &mut self,
        owner: u32,
        export: Export,
        place: u64,
        context: &'static Context,
    ) -> Option<(Key, usize)> {
        let key = Key { owner, start: export.start, context: std::ptr::from_ref(context).addr() };
        if self.all.get(&key).is_none_or(|it| it.export != export) {
            self.open(key, export, context)?;
        }
        let mapping = self.all.get_mut(&key).expect("it is listed");
        self.uses += 1;
        (mapping.place, mapping.last_use) = (place, self.uses);
        mapping.start.inspect(|_| mapping.users += 1).map(|start| (key, start))
    }

    /// Lists the allocation, unless an earlier one at its start is still in use.
    fn open(&mut self, key: Key, export: Export, context: &'static Context) -> Option<()> {
        let is_displaced =
            |old: &Export| (old.start < export.end && export.start < old.end) || (old.is_huge() && export.is_huge());
        self.close_idle(|of, it| of.owner == key.owner && it.export != export && is_displaced(&it.export));
        if self.all.contains_key(&key) {
            return None;
        }
        let open = || context.enter().and_then(|_current| driver().open(export.handle)).ok();
        // The driver maps more than an allocation's own bytes, so one that seems apart may be in the way too.
        let start =
            open().or_else(|| self.close_idle(|of, it| of.owner == key.owner && it.start.is_some()).then(open)?);
        let mapping = Mapping { export, place: 0, context, start, users: 0, last_use: 0 };
        self.close_oldest_while(|this| this.all.len() >= MOST_MAPPINGS, |_| true);
        self.bytes += mapping.charge();
        self.all.insert(key, mapping);
        Some(())
    }

    /// Ends a use, whose copies have landed.
    pub fn release(&mut self, key: Key) {
        self.all.get_mut(&key).expect("it was acquired").users -= 1;
        if limit() == 0 {
            self.close_idle(|_, it| it.start.is_some());
        }
        self.close_oldest_while(|this| this.bytes > limit(), |it| it.charge() > 0);
    }

    /// Closes the idle ones that are withdrawn. That is told from the owner, the place and what should be there.
    pub fn close_withdrawn(&mut self, is_withdrawn: impl Fn(u32, u64, Export) -> bool) {
        self.close_idle(|key, it| is_withdrawn(key.owner, it.place, it.export));
    }

    /// Closes all that are idle.
    pub fn clear(&mut self) {
        self.close_idle(|_, _| true);
    }

    fn close_oldest_while(&mut self, is_full: impl Fn(&Self) -> bool, helps: impl Fn(&Mapping) -> bool) {
        while is_full(self) {
            let idle = self.all.iter().filter(|(_, it)| it.users == 0 && helps(it));
            let Some((&oldest, _)) = idle.min_by_key(|(_, it)| it.last_use) else { return };
            self.close_idle(|key, _| key == oldest);
        }
    }

    /// Says whether there was any.
    fn close_idle(&mut self, is_chosen: impl Fn(Key, &Mapping) -> bool) -> bool {
        let before = self.all.len();
        for (_, mapping) in self.all.extract_if(.., |&key, it| it.users == 0 && is_chosen(key, it)) {
            self.bytes -= mapping.charge();
            if let Some(start) = mapping.start.filter(|&start| !mapping.context.has_lost(start)) {
                // SAFETY: it is idle. If this fails there is nothing else to try.
                _ = mapping.context.enter().and_then(|_current| unsafe { driver().close(start) });
            }
        }
        self.all.len() < before
    }
}
