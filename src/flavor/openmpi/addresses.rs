//! Between handles and codes. A handle is never read through, so a bad one cannot crash.
//!
//! The handle of an object that was made at run time is its id with the sign extended, which is no process's address.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use skein_engine::base::handle::{Id, Kind};
use skein_engine::sys::sync::Mutex;

use super::handles::{MPI_REQUEST_NULL, PREDEFINED, ompi_request_null};

const FIRST_DYNAMIC: usize = 0xffff_ffff_c000_0000;

/// The predefined handles that have been used, each as its address, kind and code in one word. The objects are at least
/// 256 bytes long and lie together, in the executable or in the library, so two seldom share a place.
static KNOWN: [AtomicUsize; 4096] = [const { AtomicUsize::new(0) }; 4096];

#[inline(always)]
fn place(handle: usize) -> &'static AtomicUsize {
    &KNOWN[(handle >> 8) % KNOWN.len()]
}

#[inline(always)]
fn key(kind: Kind, handle: usize) -> usize {
    handle << 8 | kind as usize
}

#[inline(always)]
pub fn code_of_handle(kind: Kind, handle: usize) -> u32 {
    if handle >= FIRST_DYNAMIC {
        return handle as u32;
    }
    let known = place(handle).load(Relaxed);
    if known >> 8 == key(kind, handle) { (known as u8).into() } else { find_code(kind, handle) }
}

#[cold]
#[inline(never)]
fn find_code(kind: Kind, handle: usize) -> u32 {
    if let Some(found) = PREDEFINED.iter().find(|each| each.address.addr() == handle && each.kind == kind) {
        place(handle).store(key(kind, handle) << 8 | found.code as usize, Relaxed);
        return found.code;
    }
    let stand_ins = STAND_INS.lock();
    stand_ins.iter().find(|each| each.0 == handle).map_or(u32::MAX, |each| each.1.0)
}

/// A code that names nothing gives a null pointer, as in Open MPI.
#[inline(always)]
pub fn handle_of_code(kind: Kind, code: u32) -> usize {
    if Id(code).is_dynamic() && !matches!(kind, Kind::Errhandler) {
        code as i32 as usize
    } else if matches!(kind, Kind::Request) && code == MPI_REQUEST_NULL {
        (&raw const ompi_request_null).addr()
    } else {
        find_handle(kind, code)
    }
}

#[inline(never)]
fn find_handle(kind: Kind, code: u32) -> usize {
    if Id(code).is_dynamic() {
        let stand_ins = STAND_INS.lock();
        return stand_ins.iter().rfind(|each| each.1.0 == code).map_or(code as i32 as usize, |each| each.0);
    }
    PREDEFINED.iter().find(|each| each.code == code && each.kind == kind).map_or(0, |found| found.address.addr())
}

static STAND_INS: Mutex<Vec<(usize, Id)>> = Mutex::new(Vec::new());

/// Memory whose address is one more handle for an object. Open MPI's C++ library reads and writes through some handles.
pub struct StandIn(Box<UnsafeCell<[usize; 64]>>);

// SAFETY: the memory is reached only through raw pointers.
unsafe impl Sync for StandIn {}

impl StandIn {
    pub fn new() -> Self {
        Self(Box::new(UnsafeCell::new([0; 64])))
    }

    pub fn address(&self) -> *mut u8 {
        self.0.get().cast()
    }

    pub fn stand_for(&self, id: Id) {
        STAND_INS.lock().push((self.address().expose_provenance(), id));
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        STAND_INS.lock().retain(|each| each.0 != self.address().addr());
    }
}
