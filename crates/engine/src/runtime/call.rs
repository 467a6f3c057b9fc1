//! The record of which MPI call this process is in. The launcher can read it, even after SIGKILL.
//!
//! Beside it lies a note in which the process describes itself, for `skein status`.
//!
//! The record is a static, so that a call writes it with one store of a constant. Start-up lays a part of the
//! launcher's [`Records`] over that static. With several threads, or calls from callbacks, it tells of the latest event.

use std::cell::UnsafeCell;
use std::fs::File;
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::{env, fmt, io, ptr};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use crate::sys::memfd::Memfd;

/// Tells a rank the descriptor and inode of its launcher's records, and which of them is its own.
const VARIABLE: &str = "SKEIN__CALL_RECORD";

/// What `/proc` calls a file of records.
const FILE_NAME: &str = "skein-calls";

/// A multiple of every page size.
const RECORD_BYTES: usize = 1 << 16;
const EVENT_BYTES: usize = size_of::<AtomicU32>();
const NAMES_BYTES: usize = RECORD_BYTES - EVENT_BYTES - (LONGEST_NOTE + 1);

pub const LONGEST_NOTE: usize = 16 << 10;

#[repr(C)]
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(align(65536)))]
struct Record {
    /// Twice the number of the latest call, plus one while it lasts. Calls are numbered from 1.
    event: AtomicU32,
    /// Text that ends in a zero.
    note: [AtomicU8; LONGEST_NOTE + 1],
    /// The calls' names in order, a line each, so that the reader need not be of the same build.
    names: UnsafeCell<[u8; NAMES_BYTES]>,
}

// SAFETY: this process writes `names` once and never reads it.
unsafe impl Sync for Record {}

static RECORD: Record =
    Record { event: AtomicU32::new(0), note: [const { AtomicU8::new(0) }; _], names: UnsafeCell::new([0; _]) };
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

/// Replaces the note. One thread at a time may call this. A reader may get a mixture of two notes, but seldom.
pub fn set_note(text: &[u8]) {
    let Some(room) = RECORD.note.get(..=text.len()) else { return };
    room[0].store(0, Relaxed);
    // Release: from the end backwards, so that the note reads as empty until it is whole.
    room.iter().rev().zip([0].iter().chain(text.iter().rev())).for_each(|(place, &byte)| place.store(byte, Release));
}

/// Gives the calls their names, and moves the record to the place that the launcher offers, or to a file of its own.
pub fn publish(names: &'static str) {
    assert!(names.len() <= NAMES_BYTES);
    if NAMES.set(names).is_err() {
        return;
    }
    let offer = offered();
    let Some((descriptor, index)) = offer.or_else(own_place) else { return };
    let (event, place) = (RECORD.event.load(Relaxed), ptr::from_ref(&RECORD).cast_mut().cast());
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED);
    // SAFETY: the record fills its pages, all of it is in cells, and `NAMES` lets only one thread come here. An
    // offered descriptor is ours; closing it keeps programs that this one starts away from the record.
    unsafe {
        libc::mmap(place, RECORD_BYTES, access, kind, descriptor, (index * RECORD_BYTES) as libc::off_t);
        if offer.is_some() {
            libc::close(descriptor);
        }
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

/// The file stays open, since that is how it is found.
fn own_place() -> Option<(RawFd, usize)> {
    let memory = Memfd::named(FILE_NAME).ok()?;
    memory.grow(RECORD_BYTES as u64).ok()?;
    Some((memory.file().try_clone().ok()?.into_raw_fd(), 0))
}

/// Whether a link in `/proc/PID/fd` that reads `target` leads to a file of records.
pub fn are_records(target: &Path) -> bool {
    target.as_os_str() == format!("/memfd:{FILE_NAME} (deleted)").as_str()
}

/// The call and the note of each record in a file.
pub fn read_all(records: &File) -> impl Iterator<Item = (Option<Call>, Vec<u8>)> {
    (0..).map_while(|index| read(records, index))
}

fn read(records: &File, index: usize) -> Option<(Option<Call>, Vec<u8>)> {
    let mut record = vec![0; RECORD_BYTES];
    records.read_exact_at(&mut record, (index * RECORD_BYTES) as u64).ok()?;
    let (event, rest) = record.split_first_chunk()?;
    let (note, names) = rest.split_at(LONGEST_NOTE + 1);
    let call = Call::decode(u32::from_ne_bytes(*event), &String::from_utf8_lossy(names));
    Some((call, note.split(|&byte| byte == 0).next()?.into()))
}

/// A launcher's end: the records of all the processes that it starts, in one file that they inherit.
pub struct Records(Memfd);

impl Records {
    pub fn new() -> io::Result<Self> {
        let memory = Memfd::named(FILE_NAME)?;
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
        read(self.file(), index)?.0
    }

    pub fn file(&self) -> &File {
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
            set_note(b"a long note");
            set_note(b"short");
            nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
        }
        let records = Records::new().unwrap();
        let mut victim = Command::new(env::current_exe().unwrap());
        records.offer(victim.arg("the_record_outlives_a_killed_process").env("CALL_RECORD_VICTIM", "1"), 2);
        assert_eq!(victim.output().unwrap().status.code(), None);
        assert_eq!(records.read(2).unwrap().to_string(), "in MPI_Recv");
        assert_eq!([0, 3].map(|index| records.read(index)), [None, None]);
        assert_eq!(Vec::from_iter(read_all(records.file()).map(|(_, note)| note)), [&b""[..], b"", b"short"]);
    }
}
