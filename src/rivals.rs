//! Refuses to start beside another MPI library that would get some of the program's calls.
//!
//! A second copy of ours has its own engine, and a vendor's library of another ABI has its own handles. A vendor's
//! library of our ABI is harmless: ours came first, or this code would not run, so it takes all the calls.

#![allow(non_upper_case_globals, reason = "the name is C's")]

use std::ffi::{CStr, CString, c_int, c_void};
use std::mem;

use skein_engine::base::error::Result;
use skein_engine::error;

/// Marks a library as ours, here and for the swap.
#[unsafe(no_mangle)]
static skein_mpi_version: [u8; env!("CARGO_PKG_VERSION").len() + 1] =
    *concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes().first_chunk().unwrap();

pub fn check() -> Result {
    let own = file_at(check as *const c_void).unwrap_or_default();
    for file in loaded_files().iter().filter(|file| **file != own) {
        let problem = if defines(file, c"skein_mpi_version") {
            "are two copies of Skein MPI; a process must load only one, so make any other name for it a symbolic link"
        } else if is_of_another_abi(file) {
            "are MPI libraries with different ABIs; start the program with Skein MPI's mpiexec, and preload neither"
        } else {
            continue;
        };
        return Err(error!(Other, "{} and {} {problem}", own.to_string_lossy(), file.to_string_lossy()));
    }
    Ok(())
}

fn is_of_another_abi(file: &CStr) -> bool {
    let path = file.to_string_lossy();
    let name = path.rsplit('/').next().unwrap_or_default();
    // MPItrampoline has the functions of an MPI library, but passes them on to one that it opens.
    if !name.starts_with("libmpi") || name.starts_with("libmpitrampoline") || !defines(file, c"PMPI_Init") {
        return false;
    }
    if name.starts_with("libmpi_abi") {
        !cfg!(flavor = "standard")
    } else if defines(file, c"ompi_mpi_comm_world") {
        !cfg!(flavor = "openmpi")
    } else {
        !cfg!(flavor = "mpich")
    }
}

/// The shared objects of this process, by the names that the loader knows.
fn loaded_files() -> Vec<CString> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, files: *mut c_void) -> c_int {
        // SAFETY: the loader passes an object with its name, and the vector below.
        unsafe { (*files.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).into()) };
        0
    }
    let mut files = Vec::<CString>::new();
    // SAFETY: `note` takes this vector.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut files).cast()) };
    files.retain(|file| file.as_bytes().contains(&b'/'));
    files
}

/// Whether a loaded file itself has the symbol, as opposed to a library that it needs.
fn defines(file: &CStr, symbol: &CStr) -> bool {
    // SAFETY: both are strings, and nothing is loaded or unloaded.
    unsafe {
        let object = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let address = if object.is_null() { object } else { libc::dlsym(object, symbol.as_ptr()) };
        if !object.is_null() {
            libc::dlclose(object);
        }
        !address.is_null() && file_at(address).is_some_and(|found| *found == *file)
    }
}

fn file_at(address: *const c_void) -> Option<CString> {
    // SAFETY: `dladdr` takes any address, and gives a string if it succeeds.
    unsafe {
        let mut place: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut place) != 0).then(|| CStr::from_ptr(place.dli_fname).into())
    }
}
