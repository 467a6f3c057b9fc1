//! A schedule with the memory that running it needs, and a cache of the latest ones.
//!
//! Programs repeat a few calls, so most find their schedule made and their scratch already paged in, and allocate
//! nothing.

use crate::base::error::Result;
use crate::coll::algorithm::{self, Shape};
use crate::coll::schedule::{Member, Place, Schedule};
use crate::coll::select::Algorithm;
use crate::datatype::Datatype;
use crate::error;
use crate::progress::Request;
use crate::sys::heap;
use crate::sys::sync::Mutex;

/// How many workspaces are kept between calls.
const KEPT: usize = 8;

/// How much memory they may keep together.
const KEPT_BYTES: usize = 32 << 20;

/// Enough for any element, and for the vector kernels.
const ALIGNMENT: usize = 64;

/// The least recently used is first.
#[expect(clippy::vec_box, reason = "a workspace is large, and moves in and out on every call")]
static CACHE: Mutex<Vec<Box<Workspace>>> = Mutex::new(Vec::new());

/// A send or receive that is under way.
pub struct Transfer {
    pub request: Request,
    pub incoming: Option<Incoming>,
}

/// What a receive expects.
pub struct Incoming {
    pub from: Member,
    pub len: usize,
    /// Whether fewer bytes are an error.
    pub is_exact: bool,
}

pub struct Workspace {
    key: (Place, Algorithm),
    pub shape: Shape,
    pub schedule: Schedule,
    pub transfers: Vec<Transfer>,
    /// Only its capacity is used.
    memory: Vec<u8>,
    /// For each scratch region, the distance from the start of `memory` to the address that its elements count from.
    origins: Vec<isize>,
}

impl Workspace {
    /// A workspace for the schedule of these arguments, with scratch for elements of `element`.
    pub fn obtain(place: Place, shape: Shape, algorithm: Algorithm, element: &Datatype) -> Result<Box<Self>> {
        let key = (place, algorithm);
        let cached = {
            let mut cache = CACHE.lock();
            cache.iter().rposition(|kept| kept.key == key && kept.shape == shape).map(|index| cache.remove(index))
        };
        let mut workspace = cached.unwrap_or_else(|| {
            let schedule = algorithm::plan(place, &shape, algorithm);
            Box::new(Self { key, shape, schedule, transfers: Vec::new(), memory: Vec::new(), origins: Vec::new() })
        });
        workspace.lay_out_scratch(element)?;
        Ok(workspace)
    }

    fn lay_out_scratch(&mut self, element: &Datatype) -> Result {
        self.origins.clear();
        let mut end = self.schedule.packed;
        for &len in &self.schedule.scratch {
            let span = element.span(len.checked_div(element.size()).unwrap_or(0));
            let span = span.ok_or_else(|| error!(Count, "{len} bytes of {element} do not fit in the address space"))?;
            // A user's operation may assign whole structs, with padding that the datatype leaves out.
            let margin =
                if element.size() == 1 { 0 } else { element.extent().unsigned_abs().min(span.len()) + ALIGNMENT };
            let origin = ((end + margin) as isize - span.start + ALIGNMENT as isize - 1) & !(ALIGNMENT as isize - 1);
            self.origins.push(origin);
            end = (origin + span.end) as usize + margin;
        }
        let is_short = end > 0 && self.memory.spare_capacity_mut().len() < end + ALIGNMENT;
        if is_short && heap::fallibly(|| self.memory.try_reserve_exact(end + ALIGNMENT)).is_err() {
            return Err(error!(NoMem, "cannot get {end} bytes of working memory for the collective"));
        }
        let padding = self.memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        self.origins.iter_mut().for_each(|origin| *origin += padding as isize);
        Ok(())
    }

    pub fn algorithm(&self) -> Algorithm {
        self.key.1
    }

    /// The address of a scratch region, as a user would pass it.
    pub fn scratch(&self, region: usize) -> *mut u8 {
        self.memory.as_ptr().cast_mut().wrapping_offset(self.origins[region])
    }

    /// The address of the packed region, which comes before the others.
    pub fn packed(&self) -> *mut u8 {
        self.memory.as_ptr().cast_mut()
    }

    /// Notes a transfer. One that could not be started counts as complete, so that the schedule goes on.
    pub fn track(&mut self, started: Result<Request>, incoming: Option<Incoming>) -> Result {
        self.transfers.push(Transfer { request: *started.as_ref().unwrap_or(&Request::COMPLETE), incoming });
        started.map(drop)
    }

    fn footprint(&self) -> usize {
        self.memory.capacity() + size_of_val(&self.schedule.steps[..])
    }

    /// Keeps a workspace whose transfers have all completed for a later call, if it is not too large.
    pub fn release(self: Box<Self>) {
        if self.footprint() > KEPT_BYTES {
            return;
        }
        let mut cache = CACHE.lock();
        cache.push(self);
        while cache.len() > KEPT || cache.iter().map(|kept| kept.footprint()).sum::<usize>() > KEPT_BYTES {
            cache.remove(0);
        }
    }
}
