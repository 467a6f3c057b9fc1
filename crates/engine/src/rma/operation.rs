//! What an operation does to the target's memory (MPI 4.1 §12.3), whichever process carries it out.
//!
//! An operation works on the packed stream of its target buffer, a piece at a time. A piece of an accumulate is a whole
//! number of elements and holds the target's latch, so accumulates are atomic per element however they mix.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, ptr};

use libc::{iovec, pid_t};
use smallvec::SmallVec;

use super::header::Header;
use crate::base::error::{Error, Result};
use crate::datatype::{Buffer, Datatype, Footprint, Predefined};
use crate::error;
use crate::op::{Builtin, Op};
use crate::sys::cma;

/// The usual length of a piece: long against a system call, and short enough for the cache and the latch.
pub const PIECE: usize = 64 << 10;

/// Room for packed data, which the user may have left uninitialised.
pub type Scratch = SmallVec<[u8; 128]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Put,
    Get,
    /// On elements of this type.
    Accumulate(Builtin, Predefined),
    /// The given data is the new value and then the one to compare with.
    CompareAndSwap,
}

/// An operation whose arguments have been checked.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub action: Action,
    /// The origin's data. It may end before the operation does.
    pub given: Buffer<'a>,
    /// Where the target's old data goes.
    pub fetched: Option<Buffer<'a>>,
    /// At the address that it has in the [`Site`].
    pub target: Footprint<'a>,
    /// How much of the target's stream is concerned.
    pub len: usize,
}

/// Part of an operation, with the origin's side packed.
pub struct Piece {
    pub range: Range<usize>,
    pub given: *const u8,
    pub given_len: usize,
    /// Null if nothing is fetched.
    pub fetched: *mut u8,
}

/// The target's memory, as the process that carries an operation out reaches it.
#[derive(Clone, Copy)]
pub struct Site {
    pub header: Header,
    /// The process to reach by CMA, unless the memory is mapped here.
    pub process: Option<pid_t>,
}

impl Operation<'_> {
    /// Cuts the operation into pieces of at most `longest` bytes.
    pub fn pieces(&self, longest: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let element = if let Action::Accumulate(_, element) = self.action { element.size() } else { 1 };
        let (step, len) = (longest - longest % element, self.len);
        (0..len).step_by(step).map(move |start| start..len.min(start + step))
    }

    /// The part of the given data that a piece needs.
    pub fn given_for(&self, piece: &Range<usize>) -> Range<usize> {
        let end = self.given.bytes();
        if self.action == Action::CompareAndSwap { 0..end } else { piece.start.min(end)..piece.end.min(end) }
    }

    /// Runs `work` on the same operation with a copy of the given data, which lasts only until that returns.
    #[cold]
    pub fn with_given_on_host<R>(&self, work: impl FnOnce(&Operation) -> Result<R>) -> Result<R> {
        // SAFETY: the data is only read.
        unsafe { self.given.packed_on_host(false, |given| work(&Operation { given, ..*self })) }
    }

    /// Carries the whole operation out.
    ///
    /// # Safety
    /// The target buffer lies in the window's memory at `site`.
    pub unsafe fn perform(&self, site: Site) -> Result {
        let is_packed = self.given.host_bytes().is_some() && self.fetched.is_none_or(|it| it.host_bytes().is_some());
        // SAFETY: the caller's promise, and the user's for the origin's buffers.
        unsafe {
            match (self.action, self.fetched, site.process) {
                (Action::Put, _, None) => site.buffer(self.target, 0..self.len)?.try_copy_from(self.given)?,
                (Action::Get, Some(fetched), None) => fetched.try_copy_from(site.buffer(self.target, 0..self.len)?)?,
                (Action::Put | Action::Get, ..) if is_packed => self.perform_piece(site, 0..self.len)?,
                _ => self.pieces(PIECE).try_for_each(|range| self.perform_piece(site, range))?,
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Operation::perform`].
    pub unsafe fn perform_piece(&self, site: Site, range: Range<usize>) -> Result {
        let (mut packed, mut to_unpack) = (Scratch::new(), Scratch::new());
        let (start, len, part) = (range.start, range.len(), self.given_for(&range));
        let fetched = match self.fetched.map(Buffer::host_bytes) {
            None => ptr::null_mut(),
            Some(Some(fetched)) => fetched.wrapping_add(start),
            Some(None) => room(&mut to_unpack, len),
        };
        // SAFETY: the ranges lie within their buffers, and each scratch has room for its range.
        unsafe {
            // Programs do fetch into the variable that held the operand, although the standard forbids it.
            let in_place = self.given.host_bytes().map(|given| given.wrapping_add(part.start));
            let given = match in_place.filter(|&given| given != fetched) {
                Some(given) => given,
                None => self
                    .given
                    .try_pack(part.start, room(&mut packed, part.len()), part.len())
                    .map(|()| packed.as_mut_ptr())?,
            };
            site.apply(self.action, self.target, Piece { range, given, given_len: part.len(), fetched })?;
            if let Some(scattered) = self.fetched.filter(|fetched| fetched.host_bytes().is_none()) {
                scattered.try_unpack(start, fetched, len)?;
            }
        }
        Ok(())
    }
}

/// The start of room for `len` bytes in an empty scratch.
pub fn room(scratch: &mut Scratch, len: usize) -> *mut u8 {
    scratch.reserve_exact(len);
    scratch.as_mut_ptr()
}

impl Site {
    /// A target buffer in this process, of which a range of the packed stream is to be used.
    ///
    /// # Safety
    /// It lies in the window's memory.
    #[inline]
    pub unsafe fn buffer<'a>(self, target: Footprint<'a>, range: Range<usize>) -> Result<Buffer<'a>> {
        // Only a dynamic window lists regions, and one buffer may lie in several.
        let has_regions = || self.header.listing().len.load(Relaxed) > 0;
        // SAFETY: the caller's promise.
        unsafe { target.in_any_memory(|| has_regions().then_some(range)) }
    }

    /// Carries a piece out.
    ///
    /// # Safety
    /// `target` lies in the window's memory here, and the piece's range within it. The piece's pointers are valid.
    pub unsafe fn apply(self, action: Action, target: Footprint, piece: Piece) -> Result {
        let (latch, range) = (self.header.accumulating(), &piece.range);
        // SAFETY: the caller's promise, and the scratch has room for the range.
        unsafe {
            let target = match self.process {
                None => Target::Here(self.buffer(target, range.clone())?),
                Some(process) => Target::In(process, target),
            };
            match (action, if let Target::Here(buffer) = target { buffer.host_bytes() } else { None }) {
                (Action::Put, _) => target.write(range, piece.given),
                (Action::Get, _) => target.read(range, piece.fetched),
                (_, Some(data)) => latch.with(|| piece.update(action, data.add(range.start))).map(drop),
                (_, None) => {
                    let mut scratch = Scratch::new();
                    let data = room(&mut scratch, range.len());
                    latch.with(|| {
                        target.read(range, data)?;
                        target.write(&(range.start..range.start + piece.update(action, data)?), data)
                    })
                }
            }
        }
    }
}

/// A target buffer, in this process or in another.
#[derive(Clone, Copy)]
enum Target<'a> {
    Here(Buffer<'a>),
    In(pid_t, Footprint<'a>),
}

impl Target<'_> {
    unsafe fn read(self, range: &Range<usize>, into: *mut u8) -> Result {
        // SAFETY: passed on from `Site::apply`.
        unsafe {
            match self {
                Self::Here(buffer) => buffer.try_pack(range.start, into, range.len()),
                Self::In(process, target) => {
                    by_cma(target, range, into, |local, remote| cma::read(process, local, remote))
                }
            }
        }
    }

    unsafe fn write(self, range: &Range<usize>, from: *const u8) -> Result {
        // SAFETY: passed on from `Site::apply`.
        unsafe {
            match self {
                Self::Here(buffer) => buffer.try_unpack(range.start, from, range.len()),
                Self::In(process, target) => {
                    by_cma(target, range, from, |local, remote| cma::write(process, local, remote))
                }
            }
        }
    }
}

impl Piece {
    /// Fetches and updates the packed `data`, and says how many bytes of it may have changed.
    unsafe fn update(&self, action: Action, data: *mut u8) -> Result<usize> {
        let len = self.range.len();
        // SAFETY: passed on from `Site::apply`; `data` holds the piece's range.
        unsafe {
            if !self.fetched.is_null() {
                crate::sys::copy::bulk(data, self.fetched, len);
            }
            if let Action::Accumulate(op, element) = action {
                let kernel = Op::predefined(op).kernel(Datatype::predefined(element))?;
                kernel.combine(self.given, data, data, self.given_len);
                return Ok(self.given_len);
            }
            let swapped = if libc::memcmp(data.cast(), self.given.add(len).cast(), len) == 0 { len } else { 0 };
            data.copy_from(self.given, swapped);
            Ok(swapped)
        }
    }
}

/// Calls `transfer` on packed data here and the runs of `target` there, a bounded list at a time.
fn by_cma(
    target: Footprint,
    range: &Range<usize>,
    packed: *const u8,
    transfer: impl Fn(&mut [iovec], &mut [iovec]) -> io::Result<()>,
) -> Result {
    const RUNS_AT_A_TIME: usize = 1024;
    let mut local = packed as usize;
    if let Some(start) = target.start() {
        let remote = cma::piece(start + range.start, range.len());
        return transfer(&mut [cma::piece(local, range.len())], &mut [remote]).map_err(unreachable_memory);
    }
    let mut runs = target.runs(range.clone()).map(|(address, len)| cma::piece(address, len));
    loop {
        let mut remote: Vec<_> = runs.by_ref().take(RUNS_AT_A_TIME).collect();
        let len = remote.iter().map(|run| run.iov_len).sum();
        if len == 0 {
            return Ok(());
        }
        transfer(&mut [cma::piece(local, len)], &mut remote).map_err(unreachable_memory)?;
        local += len;
    }
}

#[cold]
fn unreachable_memory(why: io::Error) -> Error {
    match why.raw_os_error() {
        Some(libc::EFAULT) => error!(RmaRange, "the origin's buffer or the target's window is not mapped memory"),
        _ => error!(Other, "cannot reach the target's memory: {why}"),
    }
}
