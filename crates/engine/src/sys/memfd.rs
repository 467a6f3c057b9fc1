//! A file in memory with no name, which other processes can map. See memfd_create(2).

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};

use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use nix::unistd::{Whence, lseek};

/// tmpfs undoes an `fallocate` that a signal interrupts, so a long one might never finish under a profiler's timer.
const COMMIT_STEP: u64 = 1 << 20;

pub struct Memfd(File);

impl Memfd {
    pub fn create() -> io::Result<Self> {
        Self::named("skein")
    }

    /// The name shows only in `/proc`.
    pub fn named(name: &str) -> io::Result<Self> {
        Ok(Self(memfd_create(name, MFdFlags::MFD_CLOEXEC)?.into()))
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Makes the file `len` bytes long, without backing it. Growing past `ulimit -f` would raise SIGXFSZ.
    pub fn grow(&self, len: u64) -> io::Result<()> {
        let (limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        if len > limit {
            let reason = format!("shared memory would pass the file size limit of {limit} bytes (ulimit -f)");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
        }
        self.0.set_len(len)
    }

    /// Backs a range with memory now, so that a shortage is an error here and not a SIGBUS later. A sandbox may refuse
    /// `fallocate` as such, and then the pages are touched.
    ///
    /// # Safety
    /// The range is mapped at `address`, and nothing uses it.
    pub unsafe fn commit(&self, offset: u64, len: u64, address: *mut u8) -> io::Result<()> {
        let mut done = 0;
        while done < len {
            let step = COMMIT_STEP.min(len - done);
            match fallocate(&self.0, FallocateFlags::empty(), (offset + done) as i64, step as i64) {
                Ok(()) => {}
                Err(nix::Error::EINTR) => continue,
                Err(shortage @ (nix::Error::ENOSPC | nix::Error::ENOMEM)) => return Err(shortage.into()),
                // SAFETY: the caller's promise.
                Err(_) => unsafe { address.add(done as usize).write_bytes(0, step as usize) },
            }
            done += step;
        }
        Ok(())
    }

    /// Gives whole pages back. They read as zeros afterwards, also where the kernel does not let them go.
    ///
    /// # Safety
    /// As for [`Memfd::commit`].
    pub unsafe fn discard(&self, offset: u64, len: u64, address: *mut u8) {
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        // SAFETY: the caller's promise.
        let remove = || unsafe { libc::madvise(address.cast(), len as usize, libc::MADV_REMOVE) } == 0;
        if fallocate(&self.0, punch, offset as i64, len as i64).is_ok() || remove() {
            return;
        }
        // Writing to a hole would back it.
        let end = self.0.metadata().map_or(0, |file| file.len()).min(offset + len);
        let seek = |from: u64, whence| lseek(&self.0, from as i64, whence).map(|found| end.min(found as u64));
        let mut position = offset;
        while position < end {
            let start = match seek(position, Whence::SeekData) {
                Err(nix::Error::ENXIO) => return,
                found => found.unwrap_or(position),
            };
            position = seek(start, Whence::SeekHole).unwrap_or(end);
            // SAFETY: it is part of the range, and within the file.
            unsafe { address.add((start - offset) as usize).write_bytes(0, (position - start) as usize) };
        }
    }
}

/// Backs part of another process's memfd with memory near this CPU. As with [`Memfd::commit`], a shortage is an error;
/// but before Linux 5.14, and where a sandbox refuses the call, the pages can only be touched.
///
/// # Safety
/// The range lies in a memfd's shared mapping, and holds zeros that nothing uses.
pub unsafe fn populate(address: *mut u8, len: usize) -> io::Result<()> {
    let slack = address.addr() % super::mapping::page_size();
    // SAFETY: the caller's promise, and a mapping has whole pages. No data changes.
    unsafe {
        match nix::Error::result(libc::madvise(address.sub(slack).cast(), len + slack, libc::MADV_POPULATE_WRITE)) {
            Ok(_) => {}
            // The latter stands for a SIGBUS.
            Err(nix::Error::ENOMEM | nix::Error::EFAULT) => return Err(nix::Error::ENOMEM.into()),
            Err(_) => address.write_bytes(0, len),
        }
    }
    Ok(())
}

/// Tells whoever has registered part of a memfd's mapping with a network card that other pages will take its place.
/// Such caches watch `madvise`, in libc or by userfaultfd, but cannot see a hole being punched. No data changes.
///
/// # Safety
/// The range lies in a memfd's shared mapping.
pub unsafe fn forget_pages(address: *mut u8, len: usize) {
    // SAFETY: the caller's promise, and a mapping has whole pages. Those of a shared one stay in its file.
    unsafe {
        let slack = address.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let (start, len) = (address.sub(slack).cast(), len + slack);
        let forget = || libc::madvise(start, len, libc::MADV_DONTNEED) == 0;
        // Locked pages are refused. Their successors are locked in turn, once they are touched.
        if !forget() && libc::munlock(start, len) == 0 {
            forget();
            libc::syscall(libc::SYS_mlock2, start, len, libc::MLOCK_ONFAULT);
        }
    }
}
