//! Which place in the program makes a call.
//!
//! Unwinding takes microseconds, so it is done once for each place. That shows where on the stack the return addresses
//! lie, from the wrapper through any language binding to the program. Later calls only read those words.

use std::ffi::{c_int, c_void};
use std::ptr;

use rustc_hash::FxHashMap;

use crate::diagnosis::{Caller, Frame};

/// How far below its caller's frame a function may keep its return address. On x86-64 it is the first word.
const SEARCHED_WORDS: usize = 512;

/// The address of a variable that is always equally far from the frame of a call's wrapper.
#[derive(Clone, Copy)]
pub struct Anchor(usize);

impl Anchor {
    pub fn at(variable: &u8) -> Self {
        Self(ptr::from_ref(variable).expose_provenance())
    }

    /// # Safety
    /// The word is in a frame of this thread.
    unsafe fn word(self, offset: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe { ptr::with_exposed_provenance::<usize>(self.0 + offset).read_volatile() }
    }
}

/// What the return addresses that have been read so far lead to.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// The next return address is at this offset from the anchor. It is looked up under `key`.
    Read {
        offset: usize,
        key: usize,
    },
    Site(u32),
}

/// By a key and a return address. A call starts with key 0 and its number.
#[derive(Default)]
pub struct Paths(FxHashMap<(usize, usize), Step>);

/// The way from a wrapper to the program.
pub struct Path {
    /// Offsets from the anchor, and the return addresses there. `None` if one was not found, as when it is signed.
    words: Option<Vec<(usize, usize)>>,
    pub frame: Option<Frame>,
}

impl Paths {
    pub fn find(&self, call: u32, anchor: Anchor) -> Option<u32> {
        let mut step = self.0.get(&(0, call as usize))?;
        loop {
            match *step {
                // SAFETY: the earlier return addresses show which functions are on the stack, and so their frames.
                Step::Read { offset, key } => step = self.0.get(&(key, unsafe { anchor.word(offset) }))?,
                Step::Site(site) => return Some(site),
            }
        }
    }

    /// Leaves out a path through a frame whose size varies.
    pub fn learn(&mut self, call: u32, path: &Path, site: u32) {
        let Some(words) = &path.words else { return };
        let mut at = (0, call as usize);
        for &(offset, word) in words {
            let new = Step::Read { offset, key: self.0.len() + 1 };
            match *self.0.entry(at).or_insert(new) {
                Step::Read { offset: known, key } if known == offset => at = (key, word),
                _ => return,
            }
        }
        self.0.entry(at).or_insert(Step::Site(site));
    }
}

impl Path {
    /// It takes the dynamic loader's lock.
    #[cold]
    pub fn unwind(anchor: Anchor) -> Self {
        let mut walk = (anchor, Self { words: Some(Vec::new()), frame: None });
        // SAFETY: `visit` gets the pointer that it expects.
        unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
        walk.1
    }
}

// The unwinder that the compiler's runtime has. See the Linux Standard Base, "Interfaces for libgcc_s".
unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Takes the next frame, and gives zero to go on.
///
/// # Safety
/// `walk` points to an anchor and a path.
unsafe extern "C" fn visit(context: *mut c_void, walk: *mut c_void) -> c_int {
    // SAFETY: the caller's promise, and the context is the unwinder's.
    let ((anchor, path), address, bottom) =
        unsafe { (&mut *walk.cast::<(Anchor, Path)>(), _Unwind_GetIP(context), _Unwind_GetCFA(context)) };
    let caller = Caller::returning_to(address);
    if matches!(caller, Caller::Library) {
        return 0;
    }
    let below = (1..=SEARCHED_WORDS).map_while(|words| bottom.checked_sub(anchor.0 + words * size_of::<usize>()));
    // SAFETY: the words lie between the anchor and a frame.
    let offset = below.into_iter().find(|&offset| unsafe { anchor.word(offset) } == address);
    path.words = path.words.take().zip(offset).map(|(words, offset)| [words, vec![(offset, address)]].concat());
    if let Caller::Program(frame) = caller {
        path.frame = Some(frame);
    }
    c_int::from(path.frame.is_some())
}
