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
    /// `None` if their memory is gone.
    pub fn of(buffers: &[HeldBuffer]) -> Option<Self> {
        let (mut hasher, mut stage) = (DefaultHasher::new(), [0; STAGE]);
        for buffer in buffers.iter().map(HeldBuffer::get) {
            if is_unmapped(buffer) {
                return None;
            }
            for offset in (0..buffer.bytes()).step_by(STAGE) {
                let piece = &mut stage[..STAGE.min(buffer.bytes() - offset)];
                // SAFETY: the piece is within the buffer, which is the send's until its request completes.
                unsafe { buffer.pack(offset, piece.as_mut_ptr(), piece.len()) };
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
