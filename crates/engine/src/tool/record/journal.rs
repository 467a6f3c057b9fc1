//! A rank's records, kept as plain data in a file of its launcher's, which can read them however the rank ends.
//!
//! A journal is a [`Header`] and some lists of fixed capacity. Only the pages that are written take memory. The reader
//! trusts nothing in it, since the rank may have been killed halfway through a record, or have stored wildly.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::Command;
use std::{env, io};

use bytemuck::{Pod, Zeroable};
use memmap2::{MmapMut, MmapOptions};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use serde::{Deserialize, Serialize};

use crate::sys::memfd::Memfd;

/// Tells a rank its launcher's process, the descriptor and inode of the [`Journals`], and which of them is its own.
const VARIABLE: &str = "SKEIN__JOURNAL";

/// The room for each journal in the launcher's file, which is sparse.
const STRIDE: u64 = 1 << 36;

/// Marks a journal that nobody has collected. It changes with the layout.
const UNCOLLECTED: u64 = u64::from_le_bytes(*b"journal1");

const LISTS: usize = 9;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    state: u64,
    lists: [List; LISTS],
    pub rank: u64,
    pub size: u64,
    /// When the recorder's clock started, in nanoseconds of the calendar. All other times count from there.
    pub origin: u64,
    /// Equal for the ranks that share a clock. One of them knows what to add to it to get rank 0's.
    pub node: u64,
    pub correction: i64,
    /// When `MPI_Pcontrol` stopped the recording, or zero.
    pub paused_at: u64,
    pub paused_for: u64,
    /// Arrivals and waits of a lower priority are left out.
    pub threshold: u64,
    /// The calls for which the trace had no room.
    pub dropped: u64,
    pub host: Text,
    pub program: Text,
    /// Empty for a file that is not wanted.
    pub profile_file: Text,
    pub trace_file: Text,
    /// By channel, and then by the bits of the size.
    pub sizes: [[u64; 65]; 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct List {
    offset: usize,
    capacity: usize,
    len: usize,
}

/// A range of the list of bytes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Text(u32, u32);

/// Sums over calls.
#[derive(Clone, Copy, Default, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Tally {
    pub calls: u64,
    pub nanos: u64,
    pub bytes: u64,
}

/// A place in the program that calls one function.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Site {
    pub call: Text,
    /// A serialised stack frame. It is empty if the place is not known.
    pub frame: Text,
    pub tally: Tally,
}

/// The communicators of one name.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Named {
    pub name: Text,
    pub tally: Tally,
}

/// A source, a destination, the number of transfers and their bytes.
pub type Flow = [u64; 4];

/// The call that a thread is in. `start` is zero if there is none.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Open {
    pub start: u64,
    pub site: u64,
}

/// A call, or a run of equal ones. What it does not have is negative.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Event {
    pub start: u64,
    pub end: u64,
    pub bytes: i64,
    pub site: u32,
    /// Zero for a call that never returned.
    pub repeats: u32,
    pub thread: u32,
    pub comm: i32,
    pub peer: i32,
    pub tag: i32,
}

/// One end of a message, in the call that is [`Event`] number `event`.
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Arrow {
    pub meeting: u64,
    pub event: u32,
    pub is_head: u32,
}

/// This rank has begun its part of a [meeting](super::meeting).
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Arrival {
    pub meeting: u64,
    pub time: u64,
    pub priority: f32,
    pub rank: u32,
}

/// A call that returned only once a meeting was over. Those of one call are adjacent.
#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct Wait {
    pub meeting: u64,
    pub start: u64,
    pub end: u64,
    pub luck: f64,
    pub site: u32,
    pub rank: u32,
}

/// What one of the lists holds.
pub trait Item: Pod {
    const LIST: usize;
}

macro_rules! lists {
    ($($index:literal $item:ty),*) => {
        $(impl Item for $item { const LIST: usize = $index; })*
        const ITEM_BYTES: [usize; LISTS] = [$(size_of::<$item>()),*];
    };
}
lists!(0 u8, 1 Site, 2 Named, 3 Flow, 4 Open, 5 Arrival, 6 Wait, 7 Event, 8 Arrow);

/// How many items of each kind a journal can take.
#[derive(Default)]
pub struct Capacities([usize; LISTS]);

impl Capacities {
    pub fn with<T: Item>(mut self, capacity: usize) -> Self {
        self.0[T::LIST] = capacity.min(STRIDE as usize / 4 / size_of::<T>()).min(u32::MAX as usize);
        self
    }
}

impl Tally {
    pub fn add(&mut self, Self { calls, nanos, bytes }: Self) {
        let sum = u64::saturating_add;
        *self = Self { calls: sum(self.calls, calls), nanos: sum(self.nanos, nanos), bytes: sum(self.bytes, bytes) };
    }
}

pub struct Journal {
    memory: MmapMut,
    is_with_launcher: bool,
}

impl Journal {
    /// Takes the place that the launcher offers, or else private memory.
    pub fn new(capacities: &Capacities) -> io::Result<Self> {
        let mut len = size_of::<Header>();
        let lists = std::array::from_fn(|list| {
            let (offset, capacity) = (len, capacities.0[list]);
            len += (capacity * ITEM_BYTES[list]).next_multiple_of(align_of::<u64>());
            List { offset, capacity, len: 0 }
        });
        let offered = offered(len);
        let is_with_launcher = offered.is_some();
        let memory = offered.map_or_else(|| MmapOptions::new().len(len).no_reserve_swap().map_anon(), Ok)?;
        let mut journal = Self { memory, is_with_launcher };
        *journal.header_mut() = Header { state: UNCOLLECTED, lists, ..Header::zeroed() };
        Ok(journal)
    }

    /// Whether the launcher will read the journal unless it is told that somebody has.
    pub fn is_with_launcher(&self) -> bool {
        self.is_with_launcher
    }

    pub fn note_collected(&mut self) {
        self.header_mut().state = !UNCOLLECTED;
    }

    pub fn header(&self) -> &Header {
        bytemuck::from_bytes(&self.memory[..size_of::<Header>()])
    }

    pub fn header_mut(&mut self) -> &mut Header {
        bytemuck::from_bytes_mut(&mut self.memory[..size_of::<Header>()])
    }

    /// Empty if the header is damaged.
    pub fn list<T: Item>(&self) -> &[T] {
        let List { offset, len, .. } = self.header().lists[T::LIST];
        let bytes = self.memory.get(offset..offset.saturating_add(len.saturating_mul(size_of::<T>())));
        bytes.and_then(|bytes| bytemuck::try_cast_slice(bytes).ok()).unwrap_or_default()
    }

    pub fn list_mut<T: Item>(&mut self) -> &mut [T] {
        let List { offset, len, .. } = self.header().lists[T::LIST];
        bytemuck::cast_slice_mut(&mut self.memory[offset..][..len * size_of::<T>()])
    }

    pub fn room<T: Item>(&self) -> usize {
        let List { capacity, len, .. } = self.header().lists[T::LIST];
        capacity - len
    }

    /// Gives the index of the first item, or `None` if they do not fit.
    pub fn extend<T: Item>(&mut self, items: &[T]) -> Option<u32> {
        let List { offset, len, .. } = self.header().lists[T::LIST];
        self.room::<T>().checked_sub(items.len())?;
        self.memory[offset + len * size_of::<T>()..][..size_of_val(items)].copy_from_slice(bytemuck::cast_slice(items));
        self.header_mut().lists[T::LIST].len += items.len();
        Some(len as u32)
    }

    pub fn push<T: Item>(&mut self, item: T) -> Option<u32> {
        self.extend(&[item])
    }

    pub fn retain<T: Item>(&mut self, keep: impl Fn(&T) -> bool) {
        let (items, mut kept) = (self.list_mut::<T>(), 0);
        for index in 0..items.len() {
            items[kept] = items[index];
            kept += usize::from(keep(&items[index]));
        }
        self.header_mut().lists[T::LIST].len = kept;
    }

    /// What does not fit reads as empty.
    pub fn write(&mut self, text: &[u8]) -> Text {
        self.extend(text).map(|start| Text(start, text.len() as u32)).unwrap_or_default()
    }

    pub fn read(&self, Text(start, len): Text) -> &[u8] {
        self.list::<u8>().get(start as usize..start as usize + len as usize).unwrap_or_default()
    }
}

/// Maps `len` bytes of this rank's place in the launcher's file. A program that the rank starts finds the place taken.
fn offered(len: usize) -> Option<MmapMut> {
    let offer = env::var(VARIABLE).ok()?;
    let numbers = offer.split(':').map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
    let [launcher, descriptor, inode, index] = numbers[..] else { return None };
    // In another namespace of processes the path may lead anywhere.
    let path = format!("/proc/{launcher}/fd/{descriptor}");
    std::fs::metadata(&path).ok().filter(|file| file.is_file() && file.ino() == inode && file.nlink() == 0)?;
    // Growing past `ulimit -f` would raise SIGXFSZ.
    getrlimit(Resource::RLIMIT_FSIZE).ok().filter(|(limit, _)| *limit == RLIM_INFINITY)?;
    let (file, offset) = (File::options().read(true).write(true).open(path).ok()?, index.checked_mul(STRIDE)?);
    file.write_all_at(&[0], offset + STRIDE - 1).ok()?;
    // SAFETY: the file never shrinks, and the launcher reads this part only once this process has ended.
    let memory = unsafe { MmapOptions::new().offset(offset).len(len).map_mut(&file) }.ok()?;
    memory.starts_with(&[0; size_of::<u64>()]).then_some(memory)
}

/// A launcher's end: one file for the journals of all the processes that it starts. It stays empty unless they record.
pub struct Journals(Memfd);

impl Journals {
    pub fn new() -> io::Result<Self> {
        Memfd::named("skein-journals").map(Self)
    }

    /// Offers journal number `index` to the process that `command` starts.
    pub fn offer(&self, command: &mut Command, index: usize) {
        let inode = self.0.file().metadata().map_or(0, |file| file.ino());
        command.env(VARIABLE, format!("{}:{}:{inode}:{index}", std::process::id(), self.0.descriptor()));
    }

    /// The journal of a process that has ended, if it kept one that nobody has collected.
    pub(in crate::tool) fn orphan(&self, index: usize) -> Option<Journal> {
        let (mut header, offset) = (Header::zeroed(), index as u64 * STRIDE);
        self.0.file().read_exact_at(bytemuck::bytes_of_mut(&mut header), offset).ok()?;
        let last = (header.state == UNCOLLECTED).then_some(header.lists[LISTS - 1])?;
        let len = last.capacity.checked_mul(ITEM_BYTES[LISTS - 1])?.checked_add(last.offset)?;
        let len = len.clamp(size_of::<Header>(), STRIDE as usize);
        // SAFETY: the process grew the file to the end of its room, and no longer writes there.
        let memory = unsafe { MmapOptions::new().offset(offset).len(len).map_mut(self.0.file()) }.ok()?;
        Some(Journal { memory, is_with_launcher: true })
    }
}
