//! Where a thread of CPython is in its script, read from the interpreter's memory.
//!
//! Python's own functions for that need its lock and its heap, which a thread that waits in MPI has given up, and one
//! that has crashed cannot trust. Reading through `/proc/PID/mem` needs neither, survives any pointer, and works from
//! another process too. The layouts are those of each version's headers, and do not change within a version.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

/// Offsets that all versions share: of a string's length and kind, and of the data of `bytes`.
const LENGTH: u64 = 16;
const STRING_STATE: u64 = 32;
const BYTES: u64 = 32;

/// Frames with a higher `owner` only mark where C called Python.
const LAST_OWNER: u8 = 2;

/// Against a damaged chain of frames, or table of lines.
const MOST_FRAMES: usize = 1000;
const LONGEST_TABLE: u64 = 1 << 24;

/// How much is read at once. It divides every page size.
const BLOCK: usize = 512;

struct Interpreter {
    minor: u8,
    /// `PyGILState_GetThisThreadState`, which takes no lock.
    own_state: unsafe extern "C" fn() -> *mut c_void,
}

static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();

/// A thread that Python knows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Thread {
    minor: u8,
    /// The address of its `PyThreadState`.
    state: u64,
}

struct Layout {
    /// The pointers that lead from a thread's state to its innermost frame.
    innermost: &'static [u64],
    /// In a frame.
    caller: u64,
    code: u64,
    instruction: u64,
    owner: Option<u64>,
    /// In a code object. The function's name follows that of the file.
    file: u64,
    first_line: u64,
    table: u64,
    instructions: u64,
    /// Where the characters of a string start, if they are ASCII and if not.
    characters: [u64; 2],
}

const V9: Layout = Layout {
    innermost: &[24],
    caller: 24,
    code: 32,
    instruction: 104,
    owner: None,
    file: 104,
    first_line: 40,
    table: 120,
    instructions: 0,
    characters: [48, 72],
};
const V10: Layout = Layout { instruction: 96, ..V9 };
const V11: Layout = Layout {
    innermost: &[56, 8],
    caller: 48,
    instruction: 56,
    file: 112,
    first_line: 72,
    table: 136,
    instructions: 184,
    ..V9
};
const V12: Layout = Layout {
    innermost: &[56, 0],
    caller: 8,
    code: 0,
    owner: Some(70),
    first_line: 68,
    instructions: 192,
    characters: [40, 56],
    ..V11
};
const V13: Layout = Layout { innermost: &[72], instructions: 200, ..V12 };
const V14: Layout = Layout { owner: Some(74), instructions: 208, ..V13 };

/// Looks for an interpreter in this process. Until then there is no [`Thread::current`].
pub fn discover() {
    // SAFETY: the two functions have had these types since Python 2, and need no initialised interpreter.
    INTERPRETER.get_or_init(|| unsafe {
        let find = |name: &CStr| Some(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())).filter(|it| !it.is_null());
        let Some(own_state) = find(c"PyGILState_GetThisThreadState") else {
            // The failure is not for the program to find.
            libc::dlerror();
            return None;
        };
        let version: unsafe extern "C" fn() -> *const c_char = std::mem::transmute(find(c"Py_GetVersion")?);
        let version = CStr::from_ptr(version()).to_str().ok()?;
        let minor = version.strip_prefix("3.")?.split('.').next()?.parse().ok()?;
        // Objects are laid out otherwise in a build without the lock.
        let minor = if version.contains("free-threading") { 0 } else { minor };
        Some(Interpreter {
            minor,
            own_state: std::mem::transmute::<*mut c_void, unsafe extern "C" fn() -> _>(own_state),
        })
    });
}

impl Thread {
    /// A signal handler may call it.
    pub fn current() -> Option<Self> {
        let Interpreter { minor, own_state } = INTERPRETER.get()?.as_ref()?;
        // SAFETY: any thread may ask at any time.
        let state = unsafe { own_state() }.addr() as u64;
        (state != 0).then_some(Self { minor: *minor, state })
    }

    /// Gives `visit` the file, line and function of each frame, innermost first, for as long as it wants more.
    /// `memory` is the process's. It allocates nothing.
    pub fn walk(self, memory: &File, mut visit: impl FnMut(&str, u32, &str) -> bool) -> Option<()> {
        let layout = [V9, V10, V11, V12, V13, V14, V14].into_iter().nth(usize::from(self.minor).checked_sub(9)?)?;
        let reader = Reader { memory, layout, minor: self.minor, block: RefCell::new((None, [0; BLOCK])) };
        let layout = &reader.layout;
        let mut frame = layout.innermost.iter().try_fold(self.state, |object, field| reader.word(object, *field))?;
        for _ in 0..MOST_FRAMES {
            if layout.owner.is_none_or(|owner| reader.read(frame, owner).is_some_and(|[it]| it <= LAST_OWNER)) {
                // From 3.14 on, its lowest bits are a tag.
                let code = reader.word(frame, layout.code)? & !3;
                let (mut file, mut function) = ([0; 1024], [0; 128]);
                let file = reader.string(reader.word(code, layout.file)?, &mut file)?;
                let function = reader.string(reader.word(code, layout.file + 8)?, &mut function)?;
                if !visit(file, reader.line(frame, code)?, function) {
                    break;
                }
            }
            frame = reader.word(frame, layout.caller).filter(|caller| *caller != 0)?;
        }
        Some(())
    }
}

struct Reader<'a> {
    memory: &'a File,
    layout: Layout,
    minor: u8,
    /// The latest that was read, and its address.
    block: RefCell<(Option<u64>, [u8; BLOCK])>,
}

impl Reader<'_> {
    fn read<const N: usize>(&self, object: u64, field: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes, object.checked_add(field)?).map(|()| bytes)
    }

    /// What Python stores is aligned, so it lies in one block.
    fn fill(&self, bytes: &mut [u8], address: u64) -> Option<()> {
        let (known, block) = &mut *self.block.borrow_mut();
        let (start, offset) = (address & !(BLOCK as u64 - 1), address as usize % BLOCK);
        if *known != Some(start) {
            *known = self.memory.read_exact_at(block, start).ok().map(|()| start);
        }
        bytes.copy_from_slice(known.and(block.get(offset..offset + bytes.len()))?);
        Some(())
    }

    fn word(&self, object: u64, field: u64) -> Option<u64> {
        self.read(object, field).map(u64::from_ne_bytes)
    }

    /// As much of its end as there is room for.
    fn string<'b>(&self, object: u64, room: &'b mut [u8]) -> Option<&'b str> {
        let [state] = self.read(object, STRING_STATE)?;
        let (width, is_ascii) = (usize::from(state >> 2 & 7), state & 0x40 != 0);
        let characters = object.checked_add(self.layout.characters[usize::from(!is_ascii)])?;
        let (length, mut start) = (self.word(object, LENGTH)?, room.len());
        for index in (0..length).rev() {
            let mut unit = [0; 4];
            let address = characters.checked_add(index.checked_mul(width as u64)?)?;
            self.fill(unit.get_mut(..width)?, address)?;
            let character = char::from_u32(u32::from_le_bytes(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
            let Some(before) = start.checked_sub(character.len_utf8()) else { break };
            start = before;
            character.encode_utf8(&mut room[start..]);
        }
        str::from_utf8(&room[start..]).ok()
    }

    fn line(&self, frame: u64, code: u64) -> Option<u32> {
        let layout = &self.layout;
        let offset = match self.minor {
            9 => i64::from(i32::from_ne_bytes(self.read(frame, layout.instruction)?)),
            10 => 2 * i64::from(i32::from_ne_bytes(self.read(frame, layout.instruction)?)),
            _ => self.word(frame, layout.instruction)?.wrapping_sub(code + layout.instructions) as i64,
        };
        let table = self.word(code, layout.table)?;
        let pieces = (0..self.word(table, LENGTH)?.min(LONGEST_TABLE)).map_while(|at| self.read(table, BYTES + at));
        let first = i32::from_ne_bytes(self.read(code, layout.first_line)?);
        let steps = lines_before(self.minor, pieces.map(|[byte]| byte), offset);
        u32::try_from(i64::from(first) + steps).ok()
    }
}

/// How many lines lie between a function's first and the instruction at `offset`. The three forms of the table are
/// those of CPython's `lnotab_notes.txt` and `locations.md`.
fn lines_before(minor: u8, mut table: impl Iterator<Item = u8>, offset: i64) -> i64 {
    let (mut end, mut lines) = (0, 0);
    while let Some(head) = table.next() {
        let (length, step) = match minor {
            ..=10 => (i64::from(head), table.next().map_or(0, |step| i64::from(step as i8))),
            // Only the first byte of an entry has the top bit.
            _ if head < 0x80 => continue,
            _ => (2 * i64::from((head & 7) + 1), step_of(head >> 3 & 15, &mut table)),
        };
        end += length;
        // In 3.9 a step comes after its instructions, and in 3.10 the lowest means that they have no line.
        if (minor != 9 || end <= offset) && (minor != 10 || step != -128) {
            lines += step;
        }
        if end > offset {
            break;
        }
    }
    lines
}

fn step_of(kind: u8, table: &mut impl Iterator<Item = u8>) -> i64 {
    match kind {
        10..=12 => i64::from(kind - 10),
        13 | 14 => {
            let mut number = 0;
            for (byte, shift) in table.zip((0..36).step_by(6)) {
                number |= i64::from(byte & 63) << shift;
                if byte & 64 == 0 {
                    break;
                }
            }
            if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
        }
        _ => 0,
    }
}
