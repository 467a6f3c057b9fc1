//! Refuses to start beside another MPI library that would get some of the program's calls.
//!
//! A second copy of ours has its own engine, and a vendor's library of another ABI has its own handles. A vendor's
//! library of our ABI is harmless: ours came first, or this code would not run, so it takes all the calls.

#![allow(non_upper_case_globals, reason = "the name is C's")]

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;
use std::{env, mem};

use skein_engine::base::error::Result;
use skein_engine::error;

/// Marks a library as ours, here and for the swap.
#[unsafe(no_mangle)]
static skein_mpi_version: [u8; env!("CARGO_PKG_VERSION").len() + 1] =
    *concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes().first_chunk().unwrap();

// GNU ld prints this when a file that it links to this library names Open MPI's `MPI_COMM_WORLD` or `MPI_COMM_NULL`.
#[cfg(not(flavor = "openmpi"))]
std::arch::global_asm!(
    ".irp object, ompi_mpi_comm_world, ompi_mpi_comm_null",
    ".pushsection .gnu.warning.\\object",
    ".string \"this is built for Open MPI's ABI, so compile and link the program with SKEIN_ABI=openmpi set\"",
    ".popsection",
    ".endr",
);

#[derive(Clone, Copy, PartialEq)]
enum Abi {
    Mpich,
    Standard,
    OpenMpi,
}

impl Abi {
    const OWN: Self = match (cfg!(flavor = "mpich"), cfg!(flavor = "standard")) {
        (true, _) => Self::Mpich,
        (_, true) => Self::Standard,
        _ => Self::OpenMpi,
    };

    /// That of an MPI library.
    fn of(file: &CStr) -> Self {
        if base_name(file).starts_with("libmpi_abi") {
            Self::Standard
        } else if defines(file, c"ompi_mpi_comm_world") {
            Self::OpenMpi
        } else {
            Self::Mpich
        }
    }

    /// Its name in a sentence, its value of `SKEIN_ABI`, and the ending of its wrappers.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Mpich => ["MPICH's ABI", "mpich", ""],
            Self::Standard => ["the standard ABI", "standard", "_abi"],
            Self::OpenMpi => ["Open MPI's ABI", "openmpi", "_openmpi"],
        }
    }
}

pub fn check() -> Result {
    let (own, files) = (own_file(), loaded_files());
    for file in files.iter().filter(|file| **file != own) {
        let is_ours = defines(file, c"skein_mpi_version");
        let problem = if (is_ours || is_vendors(file)) && Abi::of(file) != Abi::OWN {
            format!("are MPI libraries with different ABIs; {}", advice([&own, file], &files))
        } else if is_ours {
            "are two copies of Skein MPI; a process must load only one, so make any other name for it a symbolic link"
                .into()
        } else {
            continue;
        };
        return Err(error!(Other, "{} and {} {problem}", own.to_string_lossy(), file.to_string_lossy()));
    }
    Ok(())
}

fn is_vendors(file: &CStr) -> bool {
    let name = base_name(file);
    // MPItrampoline has the functions of an MPI library, but passes them on to one that it opens.
    name.starts_with("libmpi") && !name.starts_with("libmpitrampoline") && defines(file, c"PMPI_Init")
}

/// What to do about two MPI libraries, one of which another library has usually brought along.
fn advice(rivals: [&CStr; 2], files: &[CString]) -> String {
    let is_part_of_mpi = |file: &CStr| ["libmpi", "libskein"].iter().any(|start| base_name(file).starts_with(start));
    let user_of = |mpi: &CStr| {
        let uses = |file: &CStr| look_up(file, c"PMPI_Init").is_some_and(|(_, home)| *home == *mpi);
        let user = files.iter().find(|file| !is_part_of_mpi(file) && uses(file))?;
        Some((user.to_string_lossy(), Abi::of(mpi).names()))
    };
    let is_preloaded = env::var("LD_PRELOAD").is_ok_and(|list| list.contains("libmpi"));
    match rivals.map(|mpi| user_of(mpi).filter(|_| !is_preloaded)) {
        [Some((one, [abi, ..])), Some((other, [other_abi, ..]))] => {
            format!("{one} is built for {abi} and {other} for {other_abi}, so no program can use both")
        }
        [Some((user, [abi, value, ending])), _] | [_, Some((user, [abi, value, ending]))] => format!(
            "{user} is built for {abi}, so compile and link the program with mpicc{ending} and its kin, or with \
             SKEIN_ABI={value} set"
        ),
        [None, None] => "start the program with Skein MPI's mpiexec, and preload neither".into(),
    }
}

/// What some other loaded file defines under a name that this library has too.
pub fn other_definition(symbol: &CStr) -> Option<*mut c_void> {
    let own = own_file();
    loaded_files().iter().filter_map(|file| look_up(file, symbol)).find(|(_, home)| *home != own).map(|found| found.0)
}

fn own_file() -> CString {
    file_at(check as *const c_void).unwrap_or_default()
}

fn base_name(file: &CStr) -> String {
    file.to_string_lossy().rsplit('/').next().unwrap_or_default().into()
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
    look_up(file, symbol).is_some_and(|(_, home)| *home == *file)
}

/// A symbol of a loaded file or of a library that it needs, and the file that has it.
fn look_up(file: &CStr, symbol: &CStr) -> Option<(*mut c_void, CString)> {
    // SAFETY: both are strings, and nothing is loaded or unloaded.
    let address = unsafe {
        let object = NonNull::new(libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD))?.as_ptr();
        let address = libc::dlsym(object, symbol.as_ptr());
        libc::dlclose(object);
        NonNull::new(address)?.as_ptr()
    };
    Some((address, file_at(address)?))
}

fn file_at(address: *const c_void) -> Option<CString> {
    // SAFETY: `dladdr` takes any address, and gives a string if it succeeds.
    unsafe {
        let mut place: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address, &mut place) != 0).then(|| CStr::from_ptr(place.dli_fname).into())
    }
}
