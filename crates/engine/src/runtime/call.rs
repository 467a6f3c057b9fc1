//! The record of which MPI call this process is in. The launcher can read it, even after SIGKILL.
//!
//! Beside it lies a note in which the process describes itself, for `skein status`, and room for its last words.
//!
//! The record is a static, so that a call writes it with one store of a constant. Start-up lays a part of the
//! launcher's [`Records`] over that static. With several threads, or calls from callbacks, it tells of the latest event.

mod quiet;

use std::cell::UnsafeCell;
use std::ffi::c_char;
use std::fs::File;
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32};
use std::{env, fmt, io, mem, ptr};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

pub use self::quiet::{enter_quietly, grow_quiet, leave_quietly, set_quiet_switch, show_quiet_call};
use crate::sys::memfd::Memfd;
use crate::sys::python;

/// Tells a rank the descriptor and inode of its launcher's records, and which of them is its own.
const VARIABLE: &str = "SKEIN__CALL_RECORD";

/// What `/proc` calls a file of records.
const FILE_NAME: &str = "skein-calls";

/// A multiple of every page size.
const RECORD_BYTES: usize = 1 << 16;
const EVENT_BYTES: usize = size_of::<AtomicU32>();
const NAMES_BYTES: usize = RECORD_BYTES - EVENT_BYTES - (LONGEST_NOTE + 1) - WORDS_BYTES - 1;
const WORDS_BYTES: usize = 8 << 10;

pub const LONGEST_NOTE: usize = 16 << 10;

#[repr(C)]
#[cfg_attr(target_arch = "x86_64", repr(align(4096)))]
#[cfg_attr(not(target_arch = "x86_64"), repr(align(65536)))]
struct Record {
    /// Twice the number of the latest call, plus one while it lasts. Calls are numbered from 1.
    event: AtomicU32,
    /// Text that ends in a zero.
    note: [AtomicU8; LONGEST_NOTE + 1],
    /// The same, and empty until the process fails.
    last_words: [AtomicU8; WORDS_BYTES],
    /// `skein debug` sets it.
    is_debugged: AtomicU8,
    /// The calls' names in order, a line each, so that the reader need not be of the same build.
    names: UnsafeCell<[u8; NAMES_BYTES]>,
}

// SAFETY: this process writes `names` once and never reads it.
unsafe impl Sync for Record {}

static RECORD: Record = Record {
    event: AtomicU32::new(0),
    note: [const { AtomicU8::new(0) }; _],
    last_words: [const { AtomicU8::new(0) }; _],
    is_debugged: AtomicU8::new(0),
    names: UnsafeCell::new([0; _]),
};
static NAMES: OnceLock<&str> = OnceLock::new();

/// The process whose record a launcher of ours reads. Its children share the record, but are not heard.
static HEARD: AtomicU32 = AtomicU32::new(0);

static IS_SCRIPT: AtomicBool = AtomicBool::new(false);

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
    show_quiet_call();
    Call::decode(RECORD.event.load(Relaxed), NAMES.get()?)
}

/// Replaces the note. One thread at a time may call this. A reader may get a mixture of two notes, but seldom.
pub fn set_note(text: &[u8]) {
    let Some(room) = RECORD.note.get(..=text.len()) else { return };
    room[0].store(0, Relaxed);
    // Release: from the end backwards, so that the note reads as empty until it is whole.
    room.iter().rev().zip([0].iter().chain(text.iter().rev())).for_each(|(place, &byte)| place.store(byte, Release));
}

/// The name by which the program knows a call. A Python program knows nothing of `_c`.
pub fn as_written(call: &str) -> &str {
    if IS_SCRIPT.load(Relaxed) { call.trim_end_matches("_c") } else { call }
}

/// Whether our launcher will read the [`LastWords`].
pub fn has_reader() -> bool {
    HEARD.load(Relaxed) == std::process::id()
}

pub fn is_debugged() -> bool {
    RECORD.is_debugged.load(Relaxed) != 0
}

/// Writes text into the record, as far as that has room.
pub struct LastWords(usize);

impl LastWords {
    /// Only the first to fail gets to speak.
    pub fn begin() -> Option<Self> {
        static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
        (!HAS_BEGUN.swap(true, Relaxed)).then_some(Self(0))
    }

    /// What has been written, as a string that lasts.
    pub fn own() -> *const c_char {
        RECORD.last_words.as_ptr().cast()
    }
}

impl io::Write for LastWords {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        if let Some(room) = RECORD.last_words.get(self.0..=self.0 + text.len()) {
            room.iter().zip(text.iter().chain(&[0])).for_each(|(place, &byte)| place.store(byte, Relaxed));
        }
        self.0 += text.len();
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Gives the calls their names, and moves the record to the place that the launcher offers, or to a file of its own.
pub fn publish(names: &'static str) {
    assert!(names.len() <= NAMES_BYTES);
    let mut is_first = false;
    let names = *NAMES.get_or_init(|| {
        is_first = true;
        python::discover();
        IS_SCRIPT.store(python::Thread::current().is_some(), Relaxed);
        if IS_SCRIPT.load(Relaxed) { names.replace("_c\n", "\n").leak() } else { names }
    });
    if !is_first {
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
    // An earlier program of the same script may have had the record.
    RECORD.last_words[0].store(0, Relaxed);
    HEARD.store(if offer.is_some() { std::process::id() } else { 0 }, Relaxed);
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

/// A record, as another process reads it.
pub struct Entry {
    /// `None` if the process never began to initialise MPI.
    pub call: Option<Call>,
    pub note: Vec<u8>,
    pub last_words: Vec<u8>,
}

/// One of the records in a file.
pub fn read(records: &File, index: usize) -> Option<Entry> {
    let mut record = vec![0; RECORD_BYTES];
    records.read_exact_at(&mut record, (index * RECORD_BYTES) as u64).ok()?;
    let text = |start: usize| record[start..].split(|&byte| byte == 0).next().unwrap_or_default();
    let names = String::from_utf8_lossy(text(mem::offset_of!(Record, names)));
    Some(Entry {
        call: Call::decode(u32::from_ne_bytes(*record.first_chunk()?), &names),
        note: text(mem::offset_of!(Record, note)).into(),
        last_words: text(mem::offset_of!(Record, last_words)).into(),
    })
}

pub fn set_debugged(records: &File, index: usize, is_debugged: bool) -> io::Result<()> {
    records.write_all_at(&[is_debugged.into()], (index * RECORD_BYTES + mem::offset_of!(Record, is_debugged)) as u64)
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

    /// The record of a process, living or dead.
    pub fn read(&self, index: usize) -> Option<Entry> {
        read(self.file(), index)
    }

    pub fn descriptor(&self) -> RawFd {
        self.0.descriptor()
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
            set_note(b"a long note");
            set_note(b"short");
            nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
        }
        let records = Records::new().unwrap();
        let mut victim = Command::new(env::current_exe().unwrap());
        records.offer(victim.arg("the_record_outlives_a_killed_process").env("CALL_RECORD_VICTIM", "1"), 2);
        assert_eq!(victim.output().unwrap().status.code(), None);
        let Entry { call, note, .. } = records.read(2).unwrap();
        assert_eq!((call.unwrap().to_string(), note), ("in MPI_Recv".into(), b"short".into()));
        assert!(records.read(0).unwrap().call.is_none() && records.read(3).is_none());
    }
}
