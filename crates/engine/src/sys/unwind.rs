//! This thread's stack, from the compiler's unwinder, and the files that its code lies in. Nothing here allocates, so
//! the handler of a crash may use it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

/// Asks dladdr1(3) for the object's `struct link_map`.
const RTLD_DL_LINKMAP: c_int = 2;

/// The values of `_Unwind_Reason_Code` that go on and that stop.
const NO_REASON: c_int = 0;
const END_OF_STACK: c_int = 5;

/// A longer path is cut short, and then names no file.
const LONGEST_PATH: usize = 2048;

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    /// What was added to the file's addresses.
    bias: usize,
    /// Empty for the executable.
    name: *const c_char,
}

// backtrace(3) calls the same, but first loads it with the heap's help.
unsafe extern "C" {
    fn _Unwind_Backtrace(step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, argument: *mut c_void)
    -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, is_exact: *mut c_int) -> usize;
}

/// Gives `visit` an address inside the current instruction of each frame, innermost first, while it wants more.
pub fn walk(mut visit: &mut dyn FnMut(usize) -> bool) {
    extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        let mut is_exact = 0;
        // SAFETY: the context is the unwinder's, and the argument is the one given below.
        let (address, visit) =
            unsafe { (_Unwind_GetIPInfo(context, &mut is_exact), &mut *visit.cast::<&mut dyn FnMut(usize) -> bool>()) };
        if address != 0 && visit(address - usize::from(is_exact == 0)) { NO_REASON } else { END_OF_STACK }
    }
    // SAFETY: `visit` outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}

/// An instruction of a loaded file.
pub struct Code<'a> {
    pub file: &'a str,
    /// As the file numbers it.
    pub address: usize,
    /// The exported function that holds it, or nothing.
    pub symbol: &'a [u8],
    pub is_ours: bool,
}

/// Shows `look` the code at an address.
pub fn identify<R>(address: usize, look: impl FnOnce(Code) -> R) -> Option<R> {
    let (map, symbol) = object_of(address)?;
    // SAFETY: each name is null or a string that lasts as long as the object is loaded.
    let text = |name: *const c_char| if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    let mut room = [0; LONGEST_PATH];
    let file = absolute(text(map.name), &mut room)?.utf8_chunks().next()?.valid();
    let is_ours = object_of(object_of as *const () as usize).is_some_and(|(own, _)| ptr::eq(own, map));
    Some(look(Code { file, address: address - map.bias, symbol: text(symbol), is_ours }))
}

fn object_of(address: usize) -> Option<(&'static LinkMap, *const c_char)> {
    let mut map: *mut LinkMap = ptr::null_mut();
    // SAFETY: `dladdr1` takes any address. On success `map` is a loaded object's.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        let is_found = libc::dladdr1(address as *const _, &mut found, (&raw mut map).cast(), RTLD_DL_LINKMAP) != 0;
        Some((map.as_ref().filter(|_| is_found)?, found.dli_sname))
    }
}

fn absolute<'a>(name: &'a [u8], room: &'a mut [u8]) -> Option<&'a [u8]> {
    let links: &[&CStr] = match name {
        [b'/', ..] => return Some(name),
        // Under valgrind only the first is the program. Once the main thread has ended only the second exists.
        [] => &[c"/proc/self/exe", c"/proc/thread-self/exe"],
        _ => &[c"/proc/thread-self/cwd"],
    };
    // SAFETY: the length is the slice's.
    let mut read = |link: &CStr| unsafe { libc::readlink(link.as_ptr(), room.as_mut_ptr().cast(), room.len()) };
    let start = links.iter().find_map(|link| usize::try_from(read(link)).ok())?;
    if name.is_empty() {
        return Some(&room[..start]);
    }
    let path = room.get_mut(..=start + name.len())?;
    path[start] = b'/';
    path[start + 1..].copy_from_slice(name);
    Some(path)
}
