//! The record of which MPI call this process is in. The launcher can read it, even after SIGKILL.
//!
//! The record is a static, so that a call writes it with one store of a constant. Start-up lays a part of the
//! launcher's [`Records`] over that static. With several threads, or calls from callbacks, it tells of the latest event.

use std::cell::UnsafeCell;
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fmt, io, ptr};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use crate::sys::memfd::Memfd;

/// Tells a rank the descriptor and inode of its launcher's records, and which of them is its own.
const VARIABLE: &str = "SKEIN__CALL_RECORD";

/// A multiple of every page size.
const RECORD_BYTES: usize = 1 << 16;
const EVENT_BYTES: usize = size_of::<AtomicU32>();

#[repr(C)]
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(align(65536)))]
struct Record {
    /// Twice the number of the latest call, plus one while it lasts. Calls are numbered from 1.
    event: AtomicU32,
    /// The calls' names in order, a line each, so that the reader need not be of the same build.
    names: UnsafeCell<[u8; RECORD_BYTES - EVENT_BYTES]>,
}

// SAFETY: this process writes `names` once and never reads it.
unsafe impl Sync for Record {}

static RECORD: Record = Record { event: AtomicU32::new(0), names: UnsafeCell::new([0; _]) };
static NAMES: OnceLock<&str> = OnceLock::new();

#[inline(always)]
pub fn enter(number: u32) {
    RECORD.event.store(2 * number + 1, Relaxed);
}

#[inline(always)]
pub fn leave(number: u32) {
    RECORD.event.store(2 * number, Relaxed);
}

/// A process's latest MPI call. It displays as `in MPI_Recv` or `after MPI_Recv`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub name: String,
    pub has_returned: bool,
}

impl Call {
    fn decode(event: u32, names: &str) -> Option<Self> {
        let name = names.lines().nth((event as usize / 2).checked_sub(1)?)?;
        // A wild store of the program's may have hit the record.
        let is_sound = name.contains("MPI") && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        is_sound.then(|| Self { name: name.into(), has_returned: event & 1 == 0 })
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", if self.has_returned { "after" } else { "in" }, self.name)
    }
}

/// This process's latest call.
pub fn latest() -> Option<Call> {
    Call::decode(RECORD.event.load(Relaxed), NAMES.get()?)
}

/// Gives the calls their names, and shares the record with the launcher if that offers a place for it.
pub fn publish(names: &'static str) {
    assert!(names.len() <= RECORD_BYTES - EVENT_BYTES);
    let Some((descriptor, index)) = NAMES.set(names).ok().and_then(|()| offered()) else { return };
    let (event, place) = (RECORD.event.load(Relaxed), ptr::from_ref(&RECORD).cast_mut().cast());
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
    // SAFETY: the record fills its pages, all of it is in cells, and `NAMES` lets only one thread come here. The
    // descriptor is the launcher's gift; closing it keeps programs that this one starts away from the record.
    unsafe {
        libc::mmap(place, RECORD_BYTES, access, kind, descriptor, (index * RECORD_BYTES) as libc::off_t);
        libc::close(descriptor);
        ptr::copy_nonoverlapping(names.as_ptr(), RECORD.names.get().cast(), names.len());
    }
    RECORD.event.store(event, Relaxed);
}

/// A wrapper may have closed the descriptor, and the number may be another file's by now.
fn offered() -> Option<(RawFd, usize)> {
    let offer = env::var(VARIABLE).ok()?;
    let numbers = offer.split(':').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
    let [descriptor, inode, index] = numbers[..] else { return None };
    let file = std::fs::metadata(format!("/proc/self/fd/{descriptor}")).ok()?;
    let is_ours = file.ino() == inode && file.nlink() == 0 && index < file.len() / RECORD_BYTES as u64;
    is_ours.then_some((descriptor as RawFd, index as usize))
}

/// A launcher's end: the records of all the processes that it starts, in one file that they inherit.
pub struct Records(Memfd);

impl Records {
    pub fn new() -> io::Result<Self> {
        let memory = Memfd::create()?;
        fcntl(memory.file(), FcntlArg::F_SETFD(FdFlag::empty()))?;
        Ok(Self(memory))
    }

    /// Has the process that `command` starts keep record number `index`. It keeps none if `ulimit -f` leaves no room.
    pub fn offer(&self, command: &mut Command, index: usize) {
        let end = ((index + 1) * RECORD_BYTES) as u64;
        match self.file().metadata().ok().filter(|file| file.len() >= end || self.0.grow(end).is_ok()) {
            Some(file) => command.env(VARIABLE, format!("{}:{}:{index}", self.0.descriptor(), file.ino())),
            None => command.env_remove(VARIABLE),
        };
    }

    /// The latest call of a process, living or dead. `None` if it never began to initialise MPI.
    pub fn read(&self, index: usize) -> Option<Call> {
        let mut record = vec![0; RECORD_BYTES];
        self.file().read_exact_at(&mut record, (index * RECORD_BYTES) as u64).ok()?;
        let (event, names) = record.split_first_chunk()?;
        Call::decode(u32::from_ne_bytes(*event), &String::from_utf8_lossy(names))
    }

    fn file(&self) -> &File {
        self.0.file()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_record_outlives_a_killed_process() {
        if env::var_os("CALL_RECORD_VICTIM").is_some() {
            enter(1);
            publish("MPI_Init\nMPI_Recv\n");
            assert_eq!(latest().unwrap().to_string(), "in MPI_Init");
            leave(1);
            assert_eq!(latest().unwrap().to_string(), "after MPI_Init");
            enter(2);
            nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
        }
        let records = Records::new().unwrap();
        let mut victim = Command::new(env::current_exe().unwrap());
        records.offer(victim.arg("the_record_outlives_a_killed_process").env("CALL_RECORD_VICTIM", "1"), 2);
        assert_eq!(victim.output().unwrap().status.code(), None);
        assert_eq!(records.read(2).unwrap().to_string(), "in MPI_Recv");
        assert_eq!([0, 3].map(|index| records.read(index)), [None, None]);
    }
}
