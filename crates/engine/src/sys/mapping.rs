//! Ranges of this process's address space, and how much of that is left under `ulimit -v`.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, mem, ptr, slice};

use libc::{MAP_ANONYMOUS, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, MREMAP_FIXED, MREMAP_MAYMOVE, c_int, c_void};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use nix::unistd::{SysconfVar, sysconf};

/// Readable and writable memory, which is unmapped on drop.
pub struct Mapping {
    address: *mut u8,
    len: usize,
}

// SAFETY: it only names memory; its users order their accesses to it.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

pub fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("pages have a size") as usize
}

/// The bytes of address space that this process may have, if there is a limit.
pub fn limit() -> Option<usize> {
    getrlimit(Resource::RLIMIT_AS).ok().filter(|&(soft, _)| soft != RLIM_INFINITY).map(|(soft, _)| soft as usize)
}

/// Whether the library may map so much only to be faster. Most of what is left stays for the program.
pub fn can_spare(bytes: usize) -> bool {
    /// Less is not worth a system call.
    const TRIFLE: usize = 256 << 10;
    let pages = || std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').next()?.parse::<usize>().ok();
    let left = |limit: usize| limit.saturating_sub(pages().unwrap_or(0) * page_size());
    bytes < TRIFLE || limit().is_none_or(|limit| bytes <= left(limit) / 4)
}

impl Mapping {
    /// Takes over the result of `mmap` or `mremap`.
    fn adopt(address: *mut c_void, len: usize) -> io::Result<Self> {
        if address != libc::MAP_FAILED {
            return Ok(Self { address: address.cast(), len });
        }
        let why = io::Error::last_os_error();
        let Some(limit) = limit().filter(|_| why.kind() == io::ErrorKind::OutOfMemory) else { return Err(why) };
        let reason = format!("{len} more bytes would pass the address space limit of {limit} bytes (ulimit -v)");
        Err(io::Error::new(why.kind(), reason))
    }

    fn new(len: usize, flags: c_int, descriptor: c_int, offset: u64) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses a place that nothing has.
        Self::adopt(unsafe { libc::mmap(ptr::null_mut(), len, access, flags, descriptor, offset as i64) }, len)
    }

    /// Private zeros, which are backed when they are first touched.
    pub fn private(len: usize) -> io::Result<Self> {
        Self::new(len, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
    }

    /// The same, of which few pages will be touched.
    pub fn sparse(len: usize) -> io::Result<Self> {
        let mapping = Self::private(len)?;
        // SAFETY: it changes no data. One touch might otherwise back 2 MiB.
        unsafe { libc::madvise(mapping.address.cast(), len, libc::MADV_NOHUGEPAGE) };
        Ok(mapping)
    }

    /// Adds zeros to a private mapping, which may move. Says whether that worked.
    pub fn grow(&mut self, len: usize) -> bool {
        // SAFETY: the range is this mapping's, and those who have its address cannot use that across this call.
        let moved = unsafe { libc::mremap(self.address.cast(), self.len, len, MREMAP_MAYMOVE) };
        if moved != libc::MAP_FAILED {
            (self.address, self.len) = (moved.cast(), len);
        }
        moved != libc::MAP_FAILED
    }

    /// Part of a memfd. The range may pass the end of the file.
    pub fn shared(file: &File, offset: u64, len: usize) -> io::Result<Self> {
        let mapping = Self::new(len, MAP_SHARED, file.as_raw_fd(), offset)?;
        // SAFETY: it changes no data. A core dump would otherwise fill in every hole of every arena.
        unsafe { libc::madvise(mapping.address.cast(), len, libc::MADV_DONTDUMP) };
        Ok(mapping)
    }

    /// Another part of the file of a shared mapping, `distance` bytes on, which takes no descriptor. See mremap(2) on
    /// an old size of zero. For a moment the bytes in between are mapped too.
    pub fn further(&self, distance: usize, len: usize) -> io::Result<Self> {
        // SAFETY: the old mapping stays, and nothing else knows of the new one.
        unsafe {
            let both = libc::mremap(self.address.cast(), 0, distance + len, MREMAP_MAYMOVE);
            let mut between = Self::adopt(both, distance + len)?;
            between.len = distance;
            Ok(Self { address: between.address.add(distance), len })
        }
    }

    /// Puts private zeros in its place, so that it no longer keeps its file. Pointers into it stay valid.
    pub fn blank(&self) {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
        // SAFETY: the range is this mapping's, and stays mapped. After a failure the memory is only kept.
        unsafe { libc::mmap(self.address.cast(), self.len, access, flags | libc::MAP_FIXED, -1, 0) };
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.address
    }

    /// # Safety
    /// The mapping is private.
    pub unsafe fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: it is mapped, and the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.address, self.len) }
    }

    /// Moves the memory to `address` for good, in place of what was there. Says whether that worked.
    ///
    /// # Safety
    /// Whatever uses the memory there can do with this instead.
    pub unsafe fn replace(self, address: *mut u8) -> bool {
        let (flags, place) = (MREMAP_MAYMOVE | MREMAP_FIXED, address.cast::<c_void>());
        // SAFETY: the caller's promise.
        let moved = unsafe { libc::mremap(self.address.cast(), self.len, self.len, flags, place) };
        mem::forget(self);
        moved == place
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is this mapping's.
        unsafe { libc::munmap(self.address.cast(), self.len) };
    }
}
