//! Put, get and the accumulate calls (MPI 4.1 §12.3): their checks, and the direct path.
//!
//! Each call first tries the case that must be fast: contiguous data on a target whose memory is mapped here. That
//! enters no lane, counts no reference and allocates nothing. Everything else, mistakes included, goes the general way,
//! which checks all before it writes anything.

use std::mem::MaybeUninit;
use std::ptr;

use super::messages::channel::Depth;
use super::operation::{Action, Operation, PIECE, Site};
use super::window::attached::{self, Found};
use super::window::{Flavor, Target, Window};
use crate::base::error::{Error, Result};
use crate::base::handle::Ref;
use crate::datatype::{Buffer, Datatype, Footprint, Form, Predefined};
use crate::error;
use crate::op::{Builtin, Op};
use crate::progress::{Owner, Request};
use crate::sys::copy;

/// The longest integer.
const LONGEST_COMPARED: usize = 16;

/// A target buffer.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Below the window's number of ranks. `None` is `MPI_PROC_NULL`.
    pub rank: Option<usize>,
    pub displacement: isize,
    pub count: usize,
    pub datatype: &'a Ref<Datatype>,
    /// The window, if the call gives a request. That is made with the operation, so that it cannot miss its outcome.
    requester: Option<&'a Ref<Window>>,
}

/// What this process can do with a target's memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Mapped,
    Private,
    /// Nothing: it is [guarded](super::window::memory::is_guarded).
    Guarded,
}

/// What is left of an operation when its call returns.
#[derive(Clone, Copy)]
pub enum Pending {
    /// The origin's buffers are free, or no request is wanted.
    None,
    Request(Request),
}

impl Pending {
    #[inline(always)]
    pub fn request(self) -> Request {
        match self {
            Self::None => Request::COMPLETE,
            Self::Request(request) => request,
        }
    }
}

impl<'a> Place<'a> {
    #[inline(always)]
    pub fn new(rank: Option<usize>, displacement: isize, count: usize, datatype: &'a Ref<Datatype>) -> Self {
        Self { rank, displacement, count, datatype, requester: None }
    }

    /// The same for a request-based call on `window`.
    #[inline(always)]
    pub fn with_request(self, window: &'a Ref<Window>) -> Self {
        Self { requester: Some(window), ..self }
    }

    #[inline(always)]
    fn at(self, address: usize) -> Footprint<'a> {
        Footprint { origin: address, count: self.count, datatype: self.datatype }
    }

    /// Where a buffer's data is, if the CPU may copy it as it is, and it has the same count and datatype.
    #[inline(always)]
    fn twin(self, buffer: Buffer) -> Option<*mut u8> {
        buffer.host_bytes_of(self.count, self.datatype)
    }
}

/// A word moves in one store, so a rank that polls a flag and resets it never sees it set twice.
#[inline(always)]
unsafe fn copy_bytes(from: *const u8, into: *mut u8, len: usize) {
    #[inline(always)]
    unsafe fn word<T>(from: *const u8, into: *mut u8) {
        // SAFETY: passed on.
        unsafe { into.cast::<MaybeUninit<T>>().write_unaligned(from.cast::<MaybeUninit<T>>().read_unaligned()) }
    }
    // SAFETY: callers pass regions of `len` bytes.
    unsafe {
        match len {
            8 => word::<u64>(from, into),
            4 => word::<u32>(from, into),
            ..=32 => copy::small(from, into, len),
            _ => copy::bulk(from, into, len),
        }
    }
}

impl Window {
    /// The address of a contiguous target buffer of `len` bytes, if it may be accessed now, and directly.
    #[inline(always)]
    fn direct(&self, place: Place, len: usize) -> Option<(&Target, *mut u8)> {
        let target = self.targets.get(place.rank?)?;
        let lb = place.at(0).start()? as isize;
        // A negative start becomes one that no window has.
        let start = place.displacement.checked_mul(target.disp_unit as isize)?.checked_add(lb)? as usize;
        (place.displacement >= 0 && start.checked_add(len)? < target.direct_bound && self.epochs.admit(target))
            .then(|| (target, (target.mapped + start) as *mut u8))
    }

    /// `MPI_Put`
    ///
    /// # Safety
    /// The origin buffer is readable until the operation is complete.
    #[inline(always)]
    pub unsafe fn put(&self, origin: Buffer, place: Place) -> Result<Pending> {
        if let Some(from) = place.twin(origin)
            && let Some((_, into)) = self.direct(place, origin.bytes())
        {
            // SAFETY: both buffers hold that many bytes.
            unsafe { copy_bytes(from, into, origin.bytes()) };
            return Ok(Pending::None);
        }
        self.fall_back(Action::Put, Some(origin), None, place)
    }

    /// `MPI_Get`
    ///
    /// # Safety
    /// The origin buffer is writable until the operation is complete.
    #[inline(always)]
    pub unsafe fn get(&self, origin: Buffer, place: Place) -> Result<Pending> {
        if let Some(into) = place.twin(origin)
            && let Some((_, from)) = self.direct(place, origin.bytes())
        {
            // SAFETY: both buffers hold that many bytes.
            unsafe { copy_bytes(from, into, origin.bytes()) };
            return Ok(Pending::None);
        }
        self.fall_back(Action::Get, None, Some(origin), place)
    }

    /// `MPI_Accumulate`, and with a result `MPI_Get_accumulate` and `MPI_Fetch_and_op`. There is no origin exactly if
    /// the operation is `MPI_NO_OP`. The origin buffer is free on return.
    ///
    /// # Safety
    /// The result buffer is writable until the operation is complete.
    #[inline(always)]
    pub unsafe fn accumulate(
        &self,
        origin: Option<Buffer>,
        result: Option<Buffer>,
        place: Place,
        op: &Op,
    ) -> Result<Pending> {
        let kernel = op.kernel(place.datatype)?;
        let len = place.at(0).bytes();
        let twin = |buffer: Option<Buffer>| buffer.map_or(Some(ptr::null_mut()), |buffer| place.twin(buffer));
        if let (Some(given), Some(fetched)) = (twin(origin), twin(result))
            && given != fetched
            && len <= PIECE
            && let Some((target, data)) = self.direct(place, len)
        {
            // SAFETY: each buffer holds `len` bytes, a whole number of elements.
            target.header.accumulating().with(
                #[inline(always)]
                || unsafe {
                    if result.is_some() {
                        copy_bytes(data, fetched, len);
                    }
                    if origin.is_some() {
                        kernel.combine(given, data, data, len);
                    }
                },
            );
            return Ok(Pending::None);
        }
        let (op, element) = (op.builtin().expect("it has a kernel"), place.datatype.element());
        self.fall_back(Action::Accumulate(op, element.unwrap_or(Predefined::Packed)), origin, result, place)
    }

    /// `MPI_Compare_and_swap`. The place has one element.
    ///
    /// # Safety
    /// Each buffer is one element of the place's datatype, and `result` is writable until the operation is complete.
    #[inline(always)]
    pub unsafe fn compare_and_swap(&self, new: Buffer, expected: Buffer, result: Buffer, place: Place) -> Result {
        let (datatype, len) = (place.datatype, place.datatype.size());
        if !matches!(datatype.element().map(Predefined::form), Some(Form::Integer(_) | Form::Logical(_) | Form::Byte))
            || datatype.is_derived()
        {
            return Err(error!(Type, "datatype is {}, which is not a predefined integer, logical or byte", **datatype));
        }
        // SAFETY: the caller's promise, and no integer is longer than the room for one.
        unsafe {
            if let (Some(new), Some(expected), Some(result)) =
                (new.host_bytes(), expected.host_bytes(), result.host_bytes())
                && let Some((target, data)) = self.direct(place, len)
            {
                let (mut old, mut wanted) = ([0u8; LONGEST_COMPARED], [0u8; LONGEST_COMPARED]);
                copy_bytes(expected, wanted.as_mut_ptr(), len);
                target.header.accumulating().with(|| {
                    copy_bytes(data, old.as_mut_ptr(), len);
                    if old == wanted {
                        copy_bytes(new, data, len);
                    }
                });
                copy_bytes(old.as_ptr(), result, len);
                return Ok(());
            }
            let mut both = [0u8; 2 * LONGEST_COMPARED];
            for (operand, into) in [(new, both.as_mut_ptr()), (expected, both.as_mut_ptr().add(len))] {
                match operand.host_bytes() {
                    Some(from) => copy_bytes(from, into, len),
                    None => operand.try_pack(0, into, len)?,
                }
            }
            let given = Buffer::new(both.as_mut_ptr(), 2, datatype);
            self.fall_back(Action::CompareAndSwap, Some(given), Some(result), place).map(drop)
        }
    }

    /// Takes the general way. Building its arguments afresh keeps the caller's in registers until then.
    #[inline(always)]
    fn fall_back(
        &self,
        action: Action,
        given: Option<Buffer>,
        fetched: Option<Buffer>,
        place: Place,
    ) -> Result<Pending> {
        crate::sys::cpu::cold_path();
        let [given, fetched] = [given, fetched].map(|it| it.map(Buffer::rebuilt));
        let Place { rank, displacement, count, datatype, requester } = place;
        // The compiler would see through a plain copy, and put the original in memory on the fast path too.
        let displacement = std::hint::black_box(displacement);
        self.issue(action, given, fetched, Place { rank, displacement, count, datatype, requester })
    }

    #[inline(never)]
    fn issue(&self, action: Action, given: Option<Buffer>, fetched: Option<Buffer>, place: Place) -> Result<Pending> {
        let Some(rank) = place.rank else { return Ok(Pending::None) };
        // This way may wait, and another thread may free the datatypes meanwhile.
        let _held = (given.map(Buffer::hold), fetched.map(Buffer::hold), place.datatype.clone());
        let target = &self.targets[rank];
        if !self.epochs.admit(target) {
            return Err(self.wrong_epoch("an access epoch", Some(rank)));
        }
        let len = agreed_len(action, given, fetched, place)?;
        if len == 0 {
            return Ok(Pending::None);
        }
        let (address, reach) = self.locate(rank, place)?;
        let given = given.unwrap_or(Buffer::empty());
        let operation = Operation { action, given, fetched, target: place.at(address), len };
        // SAFETY: `locate` found the target buffer in the window's memory, or has left that to an off-node target.
        unsafe {
            match &self.remote {
                Some(remote) if reach != Reach::Mapped => {
                    let owner = place.requester.map(|window| window.id().map_or(Owner::Nobody, Owner::Handle));
                    remote.start(rank, &operation, reach == Reach::Guarded, owner)
                }
                _ => {
                    // In a dynamic window an earlier accumulate on the same memory may have gone the other way.
                    if !matches!(action, Action::Put | Action::Get) {
                        self.complete_on(rank, Depth::Target)?;
                    }
                    operation.perform(Site { header: target.header, process: None }).and(Ok(Pending::None))
                }
            }
        }
    }

    /// Checks that a target buffer is inside the window. It gives its address, which is one in this process if it is mapped.
    fn locate(&self, rank: usize, place: Place) -> Result<(usize, Reach)> {
        let (target, extent, displacement) = (&self.targets[rank], self.extent(rank), place.displacement);
        if displacement < 0 {
            return Err(error!(Disp, "target_disp is {displacement}, but must not be negative"));
        }
        let too_far =
            || error!(RmaRange, "target_disp is {displacement}, and the target buffer passes the end of memory");
        let span = place.datatype.span(place.count).ok_or_else(too_far)?;
        let start = displacement.checked_mul(extent.disp_unit as isize).ok_or_else(too_far)?;
        let (low, high) = start.checked_add(span.start).zip(start.checked_add(span.end)).ok_or_else(too_far)?;
        if self.flavor == Flavor::Dynamic {
            return self.locate_attached(rank, place, low, high);
        }
        if low < 0 || high as usize > extent.size {
            return Err(error!(
                RmaRange,
                "target_disp is {displacement}, so the call would access bytes {low} to {}, but {self} has {} bytes on \
                 rank {rank}",
                high - 1,
                extent.size
            ));
        }
        Ok(match target.direct_bound {
            0 => (extent.address + start as usize, if target.is_guarded { Reach::Guarded } else { Reach::Private }),
            _ => (target.mapped + start as usize, Reach::Mapped),
        })
    }

    fn locate_attached(&self, rank: usize, place: Place, low: isize, high: isize) -> Result<(usize, Reach)> {
        let (Target { neighbor, header, .. }, address) = (&self.targets[rank], place.displacement as usize);
        let found = match (usize::try_from(low), neighbor) {
            (Ok(low), Some(owner)) => attached::find(owner, header.listing(), place.at(address), low..high as usize)?,
            // Only an off-node rank itself can look at its list.
            (Ok(_), None) => Found::Private,
            (Err(_), _) => Found::Gap(low as usize),
        };
        match (found, neighbor) {
            (Found::InArena(offset), Some(owner)) if self.uses_mappings => {
                let mapped =
                    |lowest: *mut u8| ((lowest as usize).wrapping_add_signed(place.displacement - low), Reach::Mapped);
                Ok(owner.address(offset).map_or((address, Reach::Private), mapped))
            }
            (Found::InArena(_) | Found::Private, _) => Ok((address, Reach::Private)),
            (Found::Guarded, _) => Ok((address, Reach::Guarded)),
            (Found::Gap(gap), _) => Err(error!(
                RmaRange,
                "target_disp is {address:#x}, so the call would access {gap:#x}, which rank {rank} has not attached to \
                 {self}"
            )),
        }
    }
}

/// Checks the origin's buffers against the target's, and gives the bytes of the target that are accessed. As in a
/// message, the side that receives data may have room for more.
fn agreed_len(action: Action, given: Option<Buffer>, fetched: Option<Buffer>, place: Place) -> Result<usize> {
    let (room, given_len) = (place.datatype.bytes(place.count)?, given.map_or(0, Buffer::bytes));
    let fetched_name = if action == Action::Get { "origin" } else { "result" };
    if given_len > room && action != Action::CompareAndSwap {
        return Err(truncated("origin", given_len, "target", room));
    }
    if let Some(fetched) = fetched.filter(|fetched| fetched.bytes() < room) {
        return Err(truncated("target", room, fetched_name, fetched.bytes()));
    }
    if let Action::Accumulate(op, element) = action
        && !matches!(op, Builtin::Replace | Builtin::NoOp)
        && let Some(given) = given.filter(|_| given_len > 0)
        && given.datatype().element().map(Predefined::form) != Some(element.form())
    {
        let (origin, target) = (&**given.datatype(), &**place.datatype);
        return Err(error!(
            Type,
            "origin_datatype is {origin}, but target_datatype is {target}: their elements differ"
        ));
    }
    Ok(if fetched.is_some() { room } else { given_len })
}

#[cold]
fn truncated(source: &str, len: usize, sink: &str, room: usize) -> Error {
    error!(Truncate, "the {source} buffer has {len} bytes, but the {sink} buffer holds only {room}")
}
