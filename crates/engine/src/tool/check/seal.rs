//! Whether the data of a pending send stays as it was.

use std::hash::{DefaultHasher, Hasher};

use nix::unistd::{SysconfVar, sysconf};

use crate::datatype::{Buffer, HeldBuffer};

const STAGE: usize = 4 << 10;

/// The C library gives memory back to the kernel when a block of about this size is freed.
const UNMAPPABLE: usize = 64 << 10;

/// A checksum of some buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Seal(u64);

impl Seal {
    /// `None` if their memory is gone, or a GPU does not give it.
    pub fn of(buffers: &[HeldBuffer]) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        for buffer in buffers.iter().map(HeldBuffer::get) {
            if is_unmapped(buffer) {
                return None;
            }
            let step = if buffer.is_on_device() { skein_settings::get().gpu.gpu_chunk } else { STAGE };
            let mut stage = vec![0; step.min(buffer.bytes())];
            for offset in (0..buffer.bytes()).step_by(step) {
                let piece = &mut stage[..step.min(buffer.bytes() - offset)];
                // SAFETY: the piece is within the buffer, which is the send's until its request completes.
                unsafe { buffer.try_pack(offset, piece.as_mut_ptr(), piece.len()) }.ok()?;
                hasher.write(piece);
            }
        }
        Some(Self(hasher.finish()))
    }
}

fn is_unmapped(buffer: Buffer) -> bool {
    let Some(start) = buffer.host_bytes().filter(|_| buffer.bytes() >= UNMAPPABLE) else { return false };
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("Linux has pages") as usize;
    let before = start.addr() % page;
    // SAFETY: with this flag the call only looks whether the range is mapped.
    unsafe { libc::msync(start.wrapping_sub(before).cast(), before + buffer.bytes(), libc::MS_ASYNC) != 0 }
}
