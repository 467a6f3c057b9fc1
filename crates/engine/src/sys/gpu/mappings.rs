//! Other processes' allocations, mapped here. Opening one is slow, so it is kept for further messages.
//!
//! Nothing tells when an owner frees its memory. But a new allocation has a new handle, and shows that those which it
//! overlaps are gone. Until then a mapping holds their memory, which is why the idle ones are bounded in bytes.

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

/// An owner's number, and the start of an allocation in that process.
type Key = (u32, usize);

struct Mapping {
    export: Export,
    context: &'static Context,
    /// Its start here, unless the driver has refused it.
    start: Option<usize>,
    users: usize,
    last_use: u64,
}

#[derive(Default)]
pub struct Mappings {
    all: BTreeMap<Key, Mapping>,
    bytes: usize,
    uses: u64,
}

impl Mappings {
    /// Where an allocation of `owner` starts in this process, if it can be mapped in `context`. It then stays until it
    /// is [released](Mappings::release).
    pub fn acquire(&mut self, owner: u32, export: Export, context: &'static Context) -> Option<usize> {
        let key = (owner, export.start);
        if !self.all.get(&key).is_some_and(|it| it.export == export && it.context == context) {
            self.open(owner, export, context)?;
        }
        let mapping = self.all.get_mut(&key).expect("it is listed");
        self.uses += 1;
        mapping.last_use = self.uses;
        mapping.start.inspect(|_| mapping.users += 1)
    }

    /// Lists the allocation, unless one in its way is in use.
    fn open(&mut self, owner: u32, export: Export, context: &'static Context) -> Option<()> {
        let overlaps = |it: &Export| it.start < export.end && export.start < it.end;
        self.close_idle(|(of, _), it| of == owner && overlaps(&it.export));
        if self.all.range((owner, 0)..(owner, export.end)).any(|(_, it)| overlaps(&it.export)) {
            return None;
        }
        let open = || context.enter().and_then(|_current| driver().open(export.handle)).ok();
        // The driver maps more than an allocation's own bytes, so one that seems apart may be in the way too.
        let start = open().or_else(|| self.close_idle(|(of, _), it| of == owner && it.start.is_some()).then(open)?);
        self.bytes += start.map_or(0, |_| export.end - export.start);
        self.trim(usize::MAX, MOST_MAPPINGS - 1);
        self.all.insert((owner, export.start), Mapping { export, context, start, users: 0, last_use: 0 });
        Some(())
    }

    /// Ends a use, whose copies have landed. `start` is the allocation's in its owner.
    pub fn release(&mut self, owner: u32, start: usize) {
        self.all.get_mut(&(owner, start)).expect("it was acquired").users -= 1;
        let limit = skein_settings::get().gpu.gpu_ipc_cache;
        // One that could never stay should not push the others out first.
        if self.all[&(owner, start)].export.end - start > limit {
            self.close_idle(|key, _| key == (owner, start));
        }
        self.trim(limit, MOST_MAPPINGS);
    }

    /// Closes those that have been idle longest, until at most so many are left or none is idle.
    pub fn trim(&mut self, bytes: usize, count: usize) {
        while self.bytes > bytes || self.all.len() > count {
            let idle = self.all.iter().filter(|(_, it)| it.users == 0);
            let Some((&oldest, _)) = idle.min_by_key(|(_, it)| it.last_use) else { return };
            self.close_idle(|key, _| key == oldest);
        }
    }

    /// Says whether there was any.
    fn close_idle(&mut self, is_chosen: impl Fn(Key, &Mapping) -> bool) -> bool {
        let before = self.all.len();
        for (_, Mapping { export, context, start, .. }) in
            self.all.extract_if(.., |&key, it| it.users == 0 && is_chosen(key, it))
        {
            let Some(start) = start else { continue };
            self.bytes -= export.end - export.start;
            if !context.is_gone() {
                // SAFETY: it is idle. If this fails the context has been destroyed, and the mapping with it.
                _ = context.enter().and_then(|_current| unsafe { driver().close(start) });
            }
        }
        self.all.len() < before
    }
}
