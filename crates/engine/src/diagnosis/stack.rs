//! The frames of a thread that are the program's: not the library's, the C library's or an interpreter's.

use std::fs::File;

use serde::{Deserialize, Serialize};

use crate::sys::{python, unwind};

/// Enough to get through a numerical library without debug information to the program that has some.
const MOST_FRAMES: usize = 16;

/// Against a damaged stack that leads round in a circle. A stack of 8 MiB has room for half as many.
const DEEPEST: usize = 1 << 20;

/// Where a function is. One that only borrows its text can be made without the heap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Frame<Text = String> {
    /// An instruction, by its address in a file.
    Code {
        file: Text,
        address: usize,
    },
    Script {
        file: Text,
        line: u32,
        function: Text,
    },
}

/// The program's frames of one thread, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stack(pub Vec<Frame>);

impl Stack {
    /// This thread's. It takes some tens of microseconds.
    pub fn here() -> Self {
        let mut frames = Vec::new();
        walk(&mut |frame| frames.push(frame.owned()));
        Self(frames)
    }
}

impl Frame {
    /// The innermost line of this thread's script, if it runs one.
    pub fn of_script() -> Option<Self> {
        let mut found = None;
        python::Thread::current()?.walk(&File::open("/proc/self/mem").ok()?, |file, line, function| {
            found = (!is_scaffolding(file)).then(|| Frame::Script { file, line, function }.owned());
            found.is_none()
        });
        found
    }
}

/// Whose code a return address leads to.
pub enum Caller {
    Library,
    /// A language binding, a profiler, or code that belongs to no file.
    Scaffolding,
    Program(Frame),
}

impl Caller {
    pub fn returning_to(address: usize) -> Self {
        let caller = unwind::identify(address.wrapping_sub(1), |code| match code {
            _ if code.is_ours => Self::Library,
            _ if is_binding(code.symbol) || is_system(code.file) => Self::Scaffolding,
            unwind::Code { file, address, .. } => Self::Program(Frame::Code { file: file.into(), address }),
        });
        caller.unwrap_or(Self::Scaffolding)
    }
}

impl Frame<&str> {
    pub fn owned(self) -> Frame {
        match self {
            Self::Code { file, address } => Frame::Code { file: file.into(), address },
            Self::Script { file, line, function } => {
                Frame::Script { file: file.into(), line, function: function.into() }
            }
        }
    }
}

/// Shows `keep` the program's frames of this thread. It allocates nothing.
pub(super) fn walk(keep: &mut dyn FnMut(Frame<&str>)) {
    let script = python::Thread::current().and_then(|thread| Some((thread, File::open("/proc/self/mem").ok()?)));
    let mut sieve = Sieve::new(script.as_ref().map(|(thread, memory)| (*thread, memory)), keep);
    let (mut last, mut depth, mut is_in_mpi) = (0, 0, false);
    unwind::walk(&mut |address| {
        depth += 1;
        // A function that calls itself is given once.
        let is_repeated = std::mem::replace(&mut last, address) == address;
        let sift = |code: unwind::Code| {
            // A function of the program's may have such a name too, but then it has not called MPI directly.
            let is_mpi = ["libmpi", "libskein"].iter().any(|name| file_name(code.file).starts_with(name));
            is_in_mpi = code.is_ours || is_mpi || (is_in_mpi && is_binding(code.symbol));
            is_in_mpi || sieve.take(code.file, code.address)
        };
        depth < DEEPEST && (is_repeated || unwind::identify(address, sift).unwrap_or(true))
    });
}

/// Picks the program's frames from all that a thread has, and puts a script's in place of its interpreter's.
pub struct Sieve<'a> {
    /// With the memory of its process.
    script: Option<(python::Thread, &'a File)>,
    keep: &'a mut dyn FnMut(Frame<&str>),
    kept: usize,
}

impl<'a> Sieve<'a> {
    pub fn new(script: Option<(python::Thread, &'a File)>, keep: &'a mut dyn FnMut(Frame<&str>)) -> Self {
        Self { script, keep, kept: 0 }
    }

    /// Takes the next frame outwards, and says whether it wants more.
    pub fn take(&mut self, file: &str, address: usize) -> bool {
        let is_interpreter = file_name(file).trim_start_matches("lib").starts_with("python");
        if let Some((thread, memory)) = self.script.take_if(|_| is_interpreter) {
            let mut kept = 0;
            thread.walk(memory, |file, line, function| {
                if !is_scaffolding(file) {
                    (self.keep)(Frame::Script { file, line, function });
                    kept += 1;
                }
                kept < MOST_FRAMES
            });
            if kept > 0 {
                return false;
            }
        }
        if !is_scaffolding(file) && self.kept < MOST_FRAMES {
            (self.keep)(Frame::Code { file, address });
            self.kept += 1;
        }
        self.kept < MOST_FRAMES || self.script.is_some()
    }
}

/// The MPI functions of language bindings and profilers.
fn is_binding(symbol: &[u8]) -> bool {
    let starts_with = |start: &[u8]| symbol.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
    starts_with(b"mpi_") || starts_with(b"pmpi_")
}

/// Whether a file is a part of MPI, or of what every program runs on.
fn is_system(file: &str) -> bool {
    const NAMES: [&str; 8] =
        ["libc.so", "libc-", "libpthread", "ld-linux", "linux-vdso", "libskein", "libmpi", "libfabric"];
    NAMES.iter().any(|name| file_name(file).starts_with(name))
}

/// The same, with the parts of Python that lie between a script and those.
pub fn is_scaffolding(file: &str) -> bool {
    is_system(file) || ["/mpi4py/", "/lib-dynload/", "<frozen "].iter().any(|part| file.contains(part))
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
