//! Open MPI's extension `OMPI_Affinity_str`, which describes a process's binding in words or as a drawing.

use std::ffi::{c_char, c_int};

use skein_engine::base::error::Result;
use skein_engine::construct::hardware;
use skein_engine::error;

use crate::args::OutText;
use crate::entry;

/// The constants of `mpi-ext.h`.
const STRING_MAX: usize = 1024;
const RESOURCE_FORMAT: c_int = 0;
const LAYOUT_FORMAT: c_int = 1;

/// For each core, and each of its hardware threads, whether the process may run there.
type Socket = Vec<Vec<bool>>;

/// Such as `socket 0[core 1[hwt 0-1]]`. Cores are numbered across the sockets.
fn in_words(sockets: &[Socket]) -> String {
    let cores = sockets.iter().enumerate().flat_map(|(socket, cores)| cores.iter().map(move |core| (socket, core)));
    let describe = |(core, (socket, threads)): (usize, (usize, &Vec<bool>))| {
        let bound = Vec::from_iter((0..threads.len()).filter(|&thread| threads[thread]));
        let list = match bound[..] {
            [] => return None,
            [first, .., last] if last - first + 1 == bound.len() => format!("{first}-{last}"),
            _ => Vec::from_iter(bound.iter().map(usize::to_string)).join(","),
        };
        Some(format!("socket {socket}[core {core}[hwt {list}]]"))
    };
    Vec::from_iter(cores.enumerate().filter_map(describe)).join(", ")
}

/// Such as `[../BB][../..]`.
fn as_drawing(sockets: &[Socket]) -> String {
    let core = |threads: &Vec<bool>| String::from_iter(threads.iter().map(|&bound| if bound { 'B' } else { '.' }));
    sockets.iter().map(|cores| format!("[{}]", Vec::from_iter(cores.iter().map(core)).join("/"))).collect()
}

fn what_exists(sockets: &[Socket]) -> String {
    let describe = |(socket, cores): (usize, &Socket)| {
        format!("socket {socket} has {} cores and {} hwts", cores.len(), cores.iter().map(Vec::len).sum::<usize>())
    };
    Vec::from_iter(sockets.iter().enumerate().map(describe)).join("; ")
}

/// The launcher's binding is not remembered, so the current one stands for it too.
unsafe fn describe(format: c_int, places: [*mut c_char; 3]) -> Result {
    let sockets = hardware::binding_by_socket();
    let binding = match format {
        RESOURCE_FORMAT => in_words(&sockets),
        LAYOUT_FORMAT => as_drawing(&sockets),
        _ => return Err(error!(Arg, "fmt_type is {format}, which is none of the OMPI_AFFINITY formats")),
    };
    let texts = [("ompi_bound", &binding), ("current_binding", &binding), ("exists", &what_exists(&sockets))];
    for ((name, text), place) in texts.into_iter().zip(places) {
        // SAFETY: the caller's promise.
        unsafe { OutText::new(name, place)?.put(text, STRING_MAX) }?;
    }
    Ok(())
}

#[unsafe(export_name = "OMPI_Affinity_str")]
unsafe extern "C-unwind" fn affinity(
    format: c_int,
    bound: *mut c_char,
    now: *mut c_char,
    exists: *mut c_char,
) -> c_int {
    // SAFETY: the user passes three places of `STRING_MAX` bytes.
    entry::finish("OMPI_Affinity_str", unsafe { describe(format, [bound, now, exists]) }, ())
}
