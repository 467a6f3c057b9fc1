//! A file as the kernel has it. Every failure gets its MPI class here, with the path and the system's reason.
//!
//! A read or write is whole or an error, except that a read stops at the end of the file.
//!
//! NFS lets each node cache pages and sizes until the file is closed, and write back more of a page than it changed.
//! Taking a lock drops that cache and releasing it writes back, so a file that nodes may share there is always locked.

use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, FcntlArg, fallocate, fcntl};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::statfs::{NFS_SUPER_MAGIC, fstatfs};
use skein_settings::Locking;

use super::hints::NewFile;
use super::lustre::{Creation, Stripes};
use super::mode::{Direction, Mode};
use crate::base::error::{Class, Error, Result};
use crate::error;
use crate::sys::sync::Mutex;
use crate::transport::peer;

/// The kinds of file system that ROMIO lets a name start with. All are reached through the same system calls.
const PREFIXES: [&str; 7] = ["ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:", "pvfs2:"];

/// How many zeros are written at a time to reserve space.
const ZEROS: usize = 1 << 20;

/// The path that a file's name stands for.
pub(super) fn path_of(name: &[u8]) -> &Path {
    let starts_with =
        |prefix: &&str| name.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()));
    Path::new(OsStr::from_bytes(&name[PREFIXES.into_iter().find(starts_with).map_or(0, str::len)..]))
}

#[cold]
fn failure(action: &str, path: &Path, error: impl Into<io::Error>) -> Error {
    let error = error.into();
    let class = match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::ENOENT) => Class::NoSuchFile,
        Some(Errno::EEXIST) => Class::FileExists,
        Some(Errno::EACCES | Errno::EPERM) => Class::Access,
        Some(Errno::EROFS) => Class::ReadOnly,
        Some(Errno::ENOSPC) => Class::NoSpace,
        Some(Errno::EDQUOT) => Class::Quota,
        Some(Errno::EBUSY | Errno::ETXTBSY) => Class::FileInUse,
        Some(Errno::ENAMETOOLONG | Errno::ENOTDIR | Errno::EISDIR | Errno::ELOOP) => Class::BadFile,
        Some(Errno::ENOMEM) => Class::NoMem,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} {path:?}: {error}"))
}

pub(super) fn delete(path: &Path) -> Result {
    fs::remove_file(path).map_err(|error| failure("delete", path, error))
}

pub(super) struct Storage {
    file: fs::File,
    /// Absolute, in case the program changes its directory before the file is deleted.
    path: PathBuf,
    /// The kernel kills a process that writes past its limit on file sizes, so we refuse first.
    size_limit: u64,
    written: AtomicBool,
    is_readable: bool,
    pub is_on_nfs: bool,
    /// Whether the file's ranks have agreed that every access holds a lock.
    pub all_lock: bool,
    /// Locks on the file do not keep this process's own threads apart.
    threads: Mutex<()>,
}

impl Storage {
    /// Creates the file too, if the mode says so and `new` is given.
    pub fn open(path: &Path, mode: Mode, new: Option<NewFile>) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.read(mode.read).write(mode.write);
        let mut striped = None;
        if let Some(NewFile { permissions, stripes }) = new.filter(|_| mode.create) {
            options.create(true).mode(permissions);
            match stripes.create(path, mode, permissions) {
                Creation::Made(file) => striped = Some(file),
                Creation::Untouched => _ = options.create_new(mode.exclusive),
                Creation::Failed => {}
            }
        }
        let open = || {
            // Without this flag, opening a named pipe would wait for its other end.
            let file = match striped.map_or_else(|| options.custom_flags(libc::O_NONBLOCK).open(path), Ok) {
                // Somebody has a lease, such as a file server. The kernel has asked for it back, and limits the wait.
                Err(error) if error.kind() == ErrorKind::WouldBlock && path.is_file() => {
                    options.custom_flags(0).open(path)?
                }
                opened => opened?,
            };
            if file.metadata()?.is_dir() {
                return Err(Errno::EISDIR.into());
            }
            let (size_limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
            io::Result::Ok(Self {
                is_on_nfs: fstatfs(&file).is_ok_and(|system| system.filesystem_type() == NFS_SUPER_MAGIC),
                file,
                path: std::path::absolute(path)?,
                size_limit,
                written: false.into(),
                is_readable: mode.read,
                all_lock: false,
                threads: Mutex::new(()),
            })
        };
        open().map_err(|error| failure("open", path, error))
    }

    /// Opens the file that rank 0 has opened.
    pub fn open_again(path: &Path, mode: Mode) -> Result<Self> {
        let opened = Self::open(path, mode, None).or_else(|error| {
            if error.class() != Class::NoSuchFile {
                return Err(error);
            }
            // NFS remembers that a name was missing until its folder is opened anew.
            _ = std::path::absolute(path).map(|path| path.parent().map(fs::File::open));
            Self::open(path, mode, None)
        });
        opened.map_err(|error| match error.class() {
            Class::NoSuchFile => error!(
                NoSuchFile,
                "{}; rank 0 has opened its file, and all ranks must name one file on a file system that they share",
                error.message()
            ),
            _ => error,
        })
    }

    /// Whether an access must hold a lock now. Processes that are not among the file's ranks may have it open too, and
    /// may have been met since this one opened it.
    pub fn needs_locks(&self) -> bool {
        let is_automatic = || skein_settings::get().io.io_locks == Locking::Auto;
        self.all_lock || self.is_on_nfs && is_automatic() && peer::may_span_nodes()
    }

    pub fn stripes(&self) -> Stripes {
        Stripes::of(&self.file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size(&self) -> Result<usize> {
        // Any lock refreshes the size, and no access reaches the last byte that a file can have.
        let (direction, last) = (if self.is_readable { Direction::Read } else { Direction::Write }, i64::MAX as usize);
        let metadata = || self.file.metadata().map_err(|error| failure("find the size of", &self.path, error));
        Ok(self.coherently(direction, last - 1..last, metadata)?.len() as usize)
    }

    /// Does something that may make the file `end` bytes long.
    fn change(&self, action: &str, end: usize, change: impl FnOnce() -> io::Result<()>) -> Result {
        self.written.store(true, Relaxed);
        let outcome = if end as u64 > self.size_limit { Err(Errno::EFBIG.into()) } else { change() };
        outcome.map_err(|error| failure(action, &self.path, error))
    }

    pub fn resize(&self, size: usize) -> Result {
        self.change("resize", size, || self.file.set_len(size as u64))
    }

    pub fn preallocate(&self, size: usize) -> Result {
        if size == 0 {
            return Ok(());
        }
        let reserve = || {
            let mut attempts = std::iter::repeat_with(|| match skein_settings::get().io.io_fallocate {
                true => fallocate(&self.file, FallocateFlags::empty(), 0, size as i64),
                false => Err(Errno::EOPNOTSUPP),
            });
            match attempts.find(|outcome| *outcome != Err(Errno::EINTR)).expect("the attempts never end") {
                Err(Errno::EOPNOTSUPP | Errno::ENOSYS) => self.pad(size as u64),
                outcome => Ok(outcome?),
            }
        };
        self.coherently(Direction::Write, 0..size, || self.change("reserve space for", size, reserve))
    }

    /// Writes zeros from the end of the file up to `size`. Unlike `posix_fallocate`, it needs no right to read.
    fn pad(&self, size: u64) -> io::Result<()> {
        let zeros = vec![0; ZEROS];
        let write = |at: u64| self.file.write_all_at(&zeros[..(size - at).min(ZEROS as u64) as usize], at);
        (self.file.metadata()?.len()..size).step_by(ZEROS).try_for_each(write)
    }

    /// Sends the data to the device. A file that has none, such as `/dev/null`, is in sync already.
    pub fn sync(&self) -> Result {
        match self.file.sync_data() {
            Err(error) if error.kind() != ErrorKind::InvalidInput => Err(failure("sync", &self.path, error)),
            _ => Ok(()),
        }
    }

    /// Whether this process has changed the file.
    pub fn is_written(&self) -> bool {
        self.written.load(Relaxed)
    }

    /// Reports the failures of earlier writes that a network file system tells only at `close`.
    pub fn flush(&self) -> Result {
        let outcome = self.file.try_clone().and_then(|duplicate| Ok(nix::unistd::close(duplicate)?));
        outcome.map_err(|error| failure("close", &self.path, error))
    }

    /// Repeats a system call, given how many bytes are done, until `len` are or it moves none.
    fn repeat(len: usize, call: impl Fn(usize) -> isize) -> io::Result<usize> {
        let mut done = 0;
        while done < len {
            match Errno::result(call(done)) {
                Ok(0) => break,
                Ok(more) => done += more as usize,
                Err(Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(done)
    }

    /// Returns how many bytes there were.
    ///
    /// # Safety
    /// `into` must have room for `len` bytes.
    pub unsafe fn read(&self, offset: usize, into: *mut u8, len: usize) -> Result<usize> {
        let descriptor = self.file.as_raw_fd();
        // SAFETY: the caller's promise.
        let call = |done| unsafe { libc::pread(descriptor, into.add(done).cast(), len - done, (offset + done) as i64) };
        Self::repeat(len, call).map_err(|error| failure("read", &self.path, error))
    }

    /// # Safety
    /// `from` must hold `len` bytes.
    pub unsafe fn write(&self, offset: usize, from: *const u8, len: usize) -> Result {
        let descriptor = self.file.as_raw_fd();
        // SAFETY: the caller's promise.
        let call =
            |done| unsafe { libc::pwrite(descriptor, from.add(done).cast(), len - done, (offset + done) as i64) };
        self.change("write", offset + len, || match Self::repeat(len, call)? {
            done if done < len => Err(ErrorKind::WriteZero.into()),
            _ => Ok(()),
        })
    }

    /// Runs `access`, which stays within `range`, so that it agrees with what other nodes do to the file.
    pub fn coherently<T>(
        &self,
        direction: Direction,
        range: Range<usize>,
        access: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.needs_locks() && !range.is_empty() { self.locked(direction, range, access) } else { access() }
    }

    /// Runs `access` while no other access that holds a lock conflicts with it in `range`, which is not empty.
    pub fn locked<T>(
        &self,
        direction: Direction,
        range: Range<usize>,
        access: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let set = |kind: libc::c_int| {
            let (l_start, l_len) = (range.start as i64, range.len() as i64);
            let lock = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
            let mut attempts = std::iter::repeat_with(|| fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&lock)));
            let outcome = attempts.find(|outcome| *outcome != Err(Errno::EINTR)).expect("the attempts never end");
            outcome.map_err(|error| failure("lock", &self.path, error))
        };
        let _alone = self.threads.lock();
        set(if direction == Direction::Read { libc::F_RDLCK } else { libc::F_WRLCK })?;
        let (outcome, unlocked) = (access(), set(libc::F_UNLCK));
        outcome.and_then(|value| unlocked.and(Ok(value)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_prefixes_are_dropped() {
        for (name, path) in [("ufs:a", "a"), ("LUSTRE:/b:c", "/b:c"), ("12:30.dat", "12:30.dat"), ("nf", "nf")] {
            assert_eq!(path_of(name.as_bytes()), Path::new(path));
        }
    }
}
