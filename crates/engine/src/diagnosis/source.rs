//! Where in the program a thread is: its stack, and the source lines that `addr2line` finds for it.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, mem, ptr};

use serde::{Deserialize, Serialize};

/// Enough to get through a numerical library without debug information to the program that has some.
const MOST_FRAMES: usize = 8;

/// Asks dladdr1(3) for the object's `struct link_map`.
const RTLD_DL_LINKMAP: c_int = 2;

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    /// What was added to the file's addresses.
    bias: usize,
    /// Empty for the executable.
    name: *const c_char,
}

/// A call instruction, by its address in a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    file: String,
    address: usize,
}

impl Frame {
    /// The frames of this thread that led to the MPI call it is in, innermost first.
    pub fn of_program() -> Vec<Self> {
        let mut returns = [ptr::null_mut(); 64];
        // SAFETY: the length is the array's.
        let depth = unsafe { libc::backtrace(returns.as_mut_ptr(), returns.len() as c_int) };
        let frames = returns[..depth as usize].iter().filter_map(|address| identify(address.wrapping_byte_sub(1)));
        let library = identify(identify as *const c_void).map(|(frame, _)| frame.file);
        let is_ours = |frame: &Self| Some(&frame.file) == library.as_ref();
        // A sanitizer's `backtrace` comes before the library's own frames.
        let callers = frames.skip_while(|(frame, _)| !is_ours(frame));
        let callers = callers.filter(|(frame, symbol)| !is_ours(frame) && !is_scaffolding(&frame.file, symbol));
        callers.map(|(frame, _)| frame).take(MOST_FRAMES).collect()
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
        let library = identify(identify as *const c_void).map(|(frame, _)| frame.file);
        match identify(ptr::without_provenance(address.wrapping_sub(1))) {
            Some((frame, _)) if Some(&frame.file) == library.as_ref() => Self::Library,
            Some((frame, symbol)) if !is_scaffolding(&frame.file, &symbol) => Self::Program(frame),
            _ => Self::Scaffolding,
        }
    }
}

/// The C library, and the MPI functions of language bindings and profilers.
fn is_scaffolding(file: &str, symbol: &str) -> bool {
    let symbol = symbol.to_ascii_lowercase();
    let is_mpi = symbol.starts_with("mpi_") || symbol.starts_with("pmpi_");
    is_mpi || ["libc.so", "libskein", "libmpi"].iter().any(|name| file_name(file).starts_with(name))
}

/// The frame of an address, and the exported function that holds it, if one does.
fn identify(address: *const c_void) -> Option<(Frame, String)> {
    let mut map: *mut LinkMap = ptr::null_mut();
    // SAFETY: `dladdr1` takes any address. On success `map` is a loaded object's, and each name is null or a string.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        let is_found = libc::dladdr1(address, &mut found, (&raw mut map).cast(), RTLD_DL_LINKMAP) != 0;
        let map = map.as_ref().filter(|_| is_found)?;
        let text = |name: *const c_char| name.as_ref().map_or("".into(), |name| CStr::from_ptr(name).to_string_lossy());
        let file = match &*text(map.name) {
            "" => env::current_exe(),
            name => std::path::absolute(name),
        };
        let frame = Frame { file: file.ok()?.to_string_lossy().into(), address: address.addr() - map.bias };
        Some((frame, text(found.dli_sname).into()))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The source lines of some frames.
pub struct Lines<'a>(HashMap<&'a Frame, String>);

impl<'a> Lines<'a> {
    /// Runs `addr2line` once for each file. Without that program no line is known.
    pub fn find(frames: impl Iterator<Item = &'a Frame>) -> Self {
        let mut by_file = HashMap::<_, Vec<_>>::new();
        for frame in frames {
            let frames = by_file.entry(&frame.file).or_default();
            if !frames.contains(&frame) {
                frames.push(frame);
            }
        }
        let mut lines = HashMap::new();
        for (file, frames) in by_file {
            let answer = addr2line(file, &frames);
            let answer = Vec::from_iter(answer.lines());
            for (&frame, answer) in frames.iter().zip(answer.chunks_exact(2)) {
                lines.extend(source_line(answer[0], answer[1]).map(|line| (frame, line)));
            }
        }
        Self(lines)
    }

    /// The innermost frame that has a line, or else the innermost as `addr2line` would take it.
    pub fn place(&self, frames: &[Frame]) -> Option<String> {
        let raw = || frames.first().map(|frame| format!("{}+{:#x}", file_name(&frame.file), frame.address));
        frames.iter().find_map(|frame| self.0.get(frame).cloned()).or_else(raw)
    }
}

/// Two lines for each frame: the function, and the place.
fn addr2line(file: &str, frames: &[&Frame]) -> String {
    let mut command = Command::new("addr2line");
    command.args(["--functions", "--demangle", "--exe"]).arg(file);
    command.args(frames.iter().map(|frame| format!("{:#x}", frame.address)));
    // It must neither load what the job has preloaded nor ask a server for debug information.
    command.env_remove("LD_PRELOAD").env_remove("LD_AUDIT").env_remove("DEBUGINFOD_URLS");
    let mut answer = Vec::new();
    if let Ok(mut child) = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn() {
        // What it has written counts even if the program's own handler of SIGCHLD reaps it.
        let _ = child.stdout.take().map(|mut output| std::io::copy(&mut output, &mut answer));
        let _ = child.wait();
    }
    String::from_utf8_lossy(&answer).into()
}

/// Shortens `/src/ring.c:12 (discriminator 3)`. An unknown line is 0 or a question mark.
fn source_line(function: &str, place: &str) -> Option<String> {
    let (file, line) = place.rsplit_once(':')?;
    let line: std::num::NonZeroU32 = line.split(' ').next()?.parse().ok()?;
    Some(format!("{}:{line} ({function})", Path::new(file).file_name()?.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_lines_are_shown() {
        assert_eq!(source_line("main", "/my src/a:b.c:12 (discriminator 3)").unwrap(), "a:b.c:12 (main)");
        for unknown in ["??:0", "??:?", "ring.c:?", ""] {
            assert_eq!(source_line("main", unknown), None);
        }
    }
}
