//! Noticing that a library has been loaded, at a cost that every call can bear.
//!
//! The dynamic loader appends each library to a list. So while the last one's link is null nothing has come, and a look
//! takes three instructions. That link is freed with its library, so only a library that stays may be watched. Behind
//! one that the program may unload, the loader's count of loads tells instead.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::{self, null_mut};
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use libc::dl_phdr_info;

/// The public start of `struct link_map`, from `<link.h>`.
#[repr(C)]
struct LinkMap {
    _address_name_dynamic: [usize; 3],
    next: usize,
}

static ALWAYS: usize = 1;
static NEVER: usize = 0;
static WATCHED: AtomicPtr<usize> = AtomicPtr::new((&raw const ALWAYS).cast_mut());

/// The count of loads that has been [accepted](List::accept), or zero.
static SEEN: AtomicU64 = AtomicU64::new(0);

/// The words of the loader's own data that have always equalled its count of loads. That count is among them, and
/// reading them takes no lock.
static COUNTS: OnceLock<Vec<AtomicPtr<u64>>> = OnceLock::new();

/// The count of loads when this library was loaded.
static LOADS_WITH_US: AtomicU64 = AtomicU64::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn note() {
        visit(|library| LOADS_WITH_US.store(library.dlpi_adds, Relaxed));
    }
    note
};

/// Calls `look` on each loaded library in turn, while none can come or go.
fn visit<F: FnMut(&dl_phdr_info)>(mut look: F) {
    unsafe extern "C" fn each<F: FnMut(&dl_phdr_info)>(
        library: *mut dl_phdr_info,
        _: usize,
        look: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes its record, and the pointer that it was given.
        unsafe { (*look.cast::<F>())(&*library) };
        0
    }
    // SAFETY: the closure outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each::<F>), (&raw mut look).cast()) };
}

/// The loader's list at one moment.
pub struct List {
    loads: u64,
    last: CString,
}

impl List {
    pub fn now() -> Self {
        let mut list = Self { loads: 0, last: CString::default() };
        visit(|library| {
            // SAFETY: a library has a name, which may be empty.
            let last = unsafe { CStr::from_ptr(library.dlpi_name) }.into();
            list = Self { loads: library.dlpi_adds, last };
        });
        list
    }

    /// Whether the last library is the system's, which no program rebuilds in order to load it again.
    pub fn ends_with_system_library(&self) -> bool {
        [&b"/lib"[..], b"/usr/lib"].iter().any(|folder| self.last.as_bytes().starts_with(folder))
    }

    /// Whether the last library came with this one, or else after `earlier`.
    pub fn ends_with_ours(&self, earlier: &Self) -> bool {
        // A constructor that nothing names could be left out of our library.
        std::hint::black_box(&CONSTRUCTOR);
        self.loads == LOADS_WITH_US.load(Relaxed) || self.last != earlier.last
    }

    /// Keeps the last library loaded for good.
    pub fn keep_last(&self) -> Option<Kept> {
        let mut map = null_mut::<LinkMap>();
        // SAFETY: nothing is loaded, and the handle is never closed.
        unsafe {
            let handle = libc::dlopen(self.last.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let is_kept = !handle.is_null() && libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
            // If it was unloaded and loaded again meanwhile, it lies behind libraries that this list does not have.
            (is_kept && Self::now().loads == self.loads).then(|| Kept(&raw mut (*map).next))
        }
    }

    /// From now on [`is_unchanged`] compares with this list. One thread at a time may call it.
    pub fn accept(&self) {
        let counts = COUNTS.get_or_init(find_counts);
        // SAFETY: the loader's data stays.
        let differs = |word: *mut u64, loads| !word.is_null() && unsafe { word.read_volatile() } != loads;
        visit(|library| {
            let others = counts.iter().filter(|word| differs(word.load(Relaxed), library.dlpi_adds));
            others.for_each(|word| word.store(null_mut(), Relaxed));
        });
        // Release: pairs with the Acquire in `is_unchanged`, whose caller relies on what was found in this list.
        SEEN.store(self.loads, Release);
    }
}

/// The link of a library that stays.
pub struct Kept(*mut usize);

impl Kept {
    /// Turns [`has_news`] to what comes behind the library.
    pub fn watch(self) {
        WATCHED.store(self.0, Relaxed);
    }
}

fn find_counts() -> Vec<AtomicPtr<u64>> {
    // SAFETY: any key may be asked for.
    let (loader, mut words) = (unsafe { libc::getauxval(libc::AT_BASE) }, Vec::new());
    visit(|library| {
        if loader == 0 || library.dlpi_addr != loader {
            return;
        }
        // SAFETY: the record has so many headers.
        let headers = unsafe { slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into()) };
        for data in headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0) {
            let start = (loader + data.p_vaddr) as usize;
            let places = (start.next_multiple_of(8)..(start + data.p_memsz as usize) & !7).step_by(8);
            let places = places.map(ptr::with_exposed_provenance_mut::<u64>);
            // SAFETY: the word lies in a loaded segment.
            words
                .extend(places.filter(|word| unsafe { word.read_volatile() } == library.dlpi_adds).map(AtomicPtr::new));
        }
    });
    words
}

/// False only if no library lies behind the watched one. Until one is watched, it is true.
#[inline(always)]
pub fn has_news() -> bool {
    // SAFETY: the word stays. The loader writes it with one plain store.
    unsafe { WATCHED.load(Relaxed).read_volatile() != 0 }
}

/// Fixes the answer of [`has_news`].
pub fn stop_watching(answer: bool) {
    WATCHED.store(ptr::from_ref(if answer { &ALWAYS } else { &NEVER }).cast_mut(), Relaxed);
}

/// Whether no library has been loaded since the list that was last [accepted](List::accept).
#[inline]
pub fn is_unchanged() -> bool {
    let seen = SEEN.load(Acquire);
    let words = COUNTS.get().into_iter().flatten().map(|word| word.load(Relaxed)).filter(|word| !word.is_null());
    // SAFETY: the loader's data stays.
    words.map(|word| unsafe { word.read_volatile() } == seen).reduce(|a, b| a && b).unwrap_or_else(|| {
        let mut loads = 0;
        visit(|library| loads = library.dlpi_adds);
        loads == seen
    })
}
