//! Buffers in a GPU's memory: recognising them, and copying them through the host's.
//!
//! [`Buffer::pack`] and its kin serve them too, so any code is right for them. But those end the job if the driver
//! fails, and each call waits for a copy. So callers that can return an error use [`Buffer::try_pack`] and its kin, and
//! those that move data in many pieces use a [`Shadow`] or a [pipeline].

mod pipeline;
mod shadow;
mod strips;

use std::ops::Range;

pub use pipeline::{Inflow, Outflow};
pub use shadow::Shadow;

use super::{Buffer, Footprint, Memory};
use crate::base::error::{Error, Result};
use crate::error;
use crate::runtime::deaths;
use crate::sys::gpu::{self, Allocation, Fault, Stage, Stream};
use crate::sys::{copy, mapping};

/// A datatype of at most so many blocks, which are spread over at least so many bytes, may join separate arrays.
const MOST_ARRAYS: usize = 64;
const LEAST_DISTANCE: isize = 64 << 10;

/// Which way data moves between a buffer and the host.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

fn chunk() -> usize {
    skein_settings::get().gpu.gpu_chunk
}

fn new_stage(len: usize) -> Result<Stage> {
    Stage::new(len).map_err(|why| error!(NoMem, "cannot get {len} bytes of host memory for a GPU buffer's data: {why}"))
}

impl Footprint<'_> {
    /// The address of the packed stream's first byte.
    fn first_byte(self) -> usize {
        self.origin.wrapping_add_signed(self.datatype.layout.offset)
    }

    /// The kind of memory that the data lies in, if the origin is an address of this process. As a rule that takes one
    /// query. But displacements may be addresses, or the distances between a few arrays, and then lead to several kinds.
    pub fn memory(self) -> gpu::Result<Memory> {
        let are_arrays = self.datatype.runs() <= MOST_ARRAYS && self.datatype.true_extent() >= LEAST_DISTANCE;
        self.memory_of(
            0..self.bytes().min(match self.origin {
                0 => usize::MAX,
                _ if are_arrays => self.datatype.size(),
                _ => 1,
            }),
        )
    }

    /// The same for a range of the packed stream, with a query for each page on which a piece of that begins.
    pub fn memory_of(self, stream: Range<usize>) -> gpu::Result<Memory> {
        if !gpu::has_driver() || stream.is_empty() {
            return Ok(Memory::Host);
        }
        let kind = |address| Ok(gpu::locate(address)?.allocation().map_or(Memory::Host, |_| Memory::Device));
        if stream.start == 0 && (stream.end == 1 || self.is_contiguous()) {
            return kind(self.first_byte());
        }
        let (page, mut last) = (mapping::page_size(), usize::MAX);
        let starts = self.runs(stream).filter(|&(start, _)| std::mem::replace(&mut last, start / page) != start / page);
        starts
            .map(|(start, _)| kind(start))
            .find(|found| !matches!(found, Ok(Memory::Host)))
            .unwrap_or(Ok(Memory::Host))
    }
}

impl<'a> Footprint<'a> {
    /// Takes the origin for an address of this process, in whichever kind of memory. If a part of the packed stream may
    /// lie `anywhere`, the buffer is good only for that.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn in_any_memory(self, anywhere: impl FnOnce() -> Option<Range<usize>>) -> Result<Buffer<'a>> {
        #[cold]
        fn ask(data: Footprint, anywhere: Option<Range<usize>>) -> Result<Memory> {
            let (address, memory) =
                (data.first_byte(), anywhere.map_or_else(|| data.memory(), |it| data.memory_of(it)));
            memory.map_err(|fault| error!(Other, "cannot tell where the memory at {address:#x} is: {fault}"))
        }
        let memory = if gpu::may_be_in_use() { ask(self, anywhere())? } else { Memory::Host };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.in_host_memory().in_kind(memory) })
    }
}

impl Buffer<'_> {
    #[cold]
    fn failure(self, direction: Direction, fault: Fault) -> Error {
        let verb = if direction == Direction::Read { "read" } else { "write" };
        let (address, bytes) = (self.footprint().first_byte(), self.bytes());
        error!(Other, "cannot {verb} the GPU buffer of {bytes} bytes at {address:#x}: {fault}")
    }

    /// The error of a copy into this buffer.
    pub fn write_failure(self, fault: Fault) -> Error {
        self.failure(Direction::Write, fault)
    }

    /// Where the packed stream starts and its allocation, if it lies contiguously in one on a GPU.
    pub fn device_bytes(self) -> Option<(usize, Allocation)> {
        let start = self.footprint().start().filter(|_| self.is_on_device() && self.bytes() > 0)?;
        Some((start, gpu::recall(start).ok()?.filter(|it| it.holds(start, start + self.bytes()))?))
    }

    /// Whether `other` begins in the allocation on a GPU in which this buffer does.
    pub fn shares_allocation_with(self, other: Footprint) -> bool {
        let (own, start) = (gpu::recall(self.footprint().first_byte()), other.first_byte());
        own.is_ok_and(|own| own.is_some_and(|it| it.holds(start, start + 1)))
    }

    /// Whether a GPU of another process on this node could read it, and it is long enough for that to pay.
    pub fn suits_ipc(self) -> bool {
        let settings = &skein_settings::get().gpu;
        // A copy could not be called off if its sender died.
        (settings.gpu_ipc && !deaths::are_expected())
            && self.bytes() >= settings.gpu_ipc_least
            && self.device_bytes().is_some_and(|(_, it)| it.is_exportable)
    }

    /// [`Buffer::pack`], which gives a GPU's failure.
    ///
    /// # Safety
    /// As for that.
    #[inline]
    pub unsafe fn try_pack(self, offset: usize, into: *mut u8, len: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_on_device() {
                return self.exchange(Direction::Read, offset..offset + len, into);
            }
            self.pack(offset, into, len);
        }
        Ok(())
    }

    /// [`Buffer::unpack`], which gives a GPU's failure.
    ///
    /// # Safety
    /// As for that.
    #[inline]
    pub unsafe fn try_unpack(self, offset: usize, from: *const u8, len: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_on_device() {
                return self.exchange(Direction::Write, offset..offset + len, from.cast_mut());
            }
            self.unpack(offset, from, len);
        }
        Ok(())
    }

    /// [`Buffer::copy_from`], which gives a GPU's failure.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn try_copy_from(self, source: Buffer) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_on_device() || source.is_on_device() {
                return self.copy_with_device(source);
            }
            self.copy_from(source);
        }
        Ok(())
    }

    #[cold]
    unsafe fn copy_with_device(self, source: Buffer) -> Result {
        let len = self.bytes().min(source.bytes());
        // SAFETY: `len` is within both streams, each piece fits the stage, and the direct copy is waited for.
        unsafe {
            if let Some(((to, allocation), (from, _))) = self.device_bytes().zip(source.device_bytes()) {
                let copy = |queue: gpu::Queue| queue.copy(to, from, len).and_then(|()| queue.wait());
                return allocation
                    .context
                    .queue(Stream::Staging)
                    .and_then(copy)
                    .map_err(|fault| self.write_failure(fault));
            }
            match (self.host_bytes(), source.host_bytes()) {
                (Some(into), _) => source.try_pack(0, into, len),
                (_, Some(from)) => self.try_unpack(0, from, len),
                _ => {
                    let stage = new_stage(len.min(chunk()))?;
                    chunks(0..len).try_for_each(|piece| {
                        source.try_pack(piece.start, stage.as_ptr(), piece.len())?;
                        self.try_unpack(piece.start, stage.as_ptr(), piece.len())
                    })
                }
            }
        }
    }

    /// Moves a range of the packed stream between a GPU and any host memory, and waits for that.
    #[cold]
    unsafe fn exchange(self, direction: Direction, range: Range<usize>, packed: *mut u8) -> Result {
        for piece in chunks(range.clone()) {
            let packed = packed.wrapping_add(piece.start - range.start);
            // SAFETY: passed on from `try_pack` and `try_unpack`, and a piece fits its stage.
            unsafe {
                let Some((start, allocation)) = self.device_bytes() else {
                    strips::exchange(self, direction, piece, packed)?;
                    continue;
                };
                let (mut stage, device, len) = (new_stage(piece.len())?, start + piece.start, piece.len());
                if direction == Direction::Write {
                    copy::bulk(packed, stage.as_ptr(), len);
                }
                let queued = start_copy(direction, (device, allocation), &mut stage, 0..len);
                queued.and_then(|queue| stage.wait_in(queue)).map_err(|fault| self.failure(direction, fault))?;
                if direction == Direction::Read {
                    copy::bulk(stage.as_ptr(), packed, len);
                }
            }
        }
        Ok(())
    }

    /// Starts to move bytes of the packed stream, from `offset` on, to or from a range of a stage. They have landed after
    /// [`Buffer::finish`]. Only a contiguous buffer on a GPU really leaves anything to wait for.
    ///
    /// # Safety
    /// Both hold so many bytes, and the buffer stays valid for as long as the stage.
    unsafe fn start(self, direction: Direction, offset: usize, stage: &mut Stage, range: Range<usize>) -> Result {
        let packed = stage.as_ptr().wrapping_add(range.start);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.device_bytes(), direction) {
                (Some((start, allocation)), _) => start_copy(direction, (start + offset, allocation), stage, range)
                    .map(drop)
                    .map_err(|fault| self.failure(direction, fault)),
                (None, Direction::Read) => self.try_pack(offset, packed, range.len()),
                (None, Direction::Write) => self.try_unpack(offset, packed, range.len()),
            }
        }
    }

    fn finish(self, direction: Direction, stage: &mut Stage) -> Result {
        stage.wait().map_err(|fault| self.failure(direction, fault))
    }
}

/// # Safety
/// As for [`Buffer::start`].
unsafe fn start_copy(
    direction: Direction,
    (device, allocation): (usize, Allocation),
    stage: &mut Stage,
    range: Range<usize>,
) -> gpu::Result<gpu::Queue> {
    let (queue, host) = (stage.queue(allocation.context)?, stage.as_ptr().expose_provenance() + range.start);
    let (to, from) = if direction == Direction::Read { (host, device) } else { (device, host) };
    // SAFETY: the caller's promise, and a stage outlasts its copies.
    unsafe { queue.copy(to, from, range.len()) }.and(Ok(queue))
}

fn chunks(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let step = chunk();
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}
