//! `skein-fortran TABLE FLAVOR FOLDER [MACROS]` writes the generated sources of the Fortran bindings into FOLDER.
//!
//! It always writes `shells.c`, the routines of `mpif.h` and `use mpi`. Given MACROS, what `cc -dM -E` prints for
//! `mpi-ext.h`, it also writes `mpif.h`, the modules and `shells_f08.c`. `docs/mpi/fortran.md` describes the whole.

#![forbid(unsafe_code)]

mod constants;
mod interface;
mod modules;
mod routine;
mod shell;

use std::path::Path;
use std::{env, fs};

use skein_generate::Table;

use crate::constants::Constants;
use crate::routine::Routine;

/// The two ways in which Fortran sees MPI.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// `mpif.h` and `use mpi`: handles are integers, and a buffer is an address.
    Classic,
    /// `use mpi_f08`: handles have types, and a buffer is a descriptor.
    F08,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [table, flavor, folder, macros @ ..] = &arguments[..] else {
        return Err("usage: skein-fortran TABLE FLAVOR FOLDER [MACROS]".into());
    };
    let routines = Routine::all(Table::read(Path::new(table))?.signatures(flavor)?)?;
    // What has not changed keeps its date, so that make leaves it alone.
    let write = |name: &str, text: String| {
        let path = Path::new(folder).join(name);
        if fs::read_to_string(&path).is_ok_and(|old| old == text) { Ok(()) } else { fs::write(path, text) }
    };

    write("shells.c", shell::file(&routines, Binding::Classic))?;
    if let Some(macros) = macros.first() {
        let constants = Constants::read(&fs::read_to_string(macros)?)?;
        write("shells_f08.c", shell::file(&routines, Binding::F08))?;
        write("mpif.h", modules::header(&constants, &routines))?;
        write("mpif-ext.h", modules::extension_header(&constants))?;
        write("skein_mpi_types.f90", modules::types(&constants))?;
        write("mpi.f90", modules::modules(&constants, &routines, Binding::Classic))?;
        write("mpi_f08.f90", modules::modules(&constants, &routines, Binding::F08))?;
    }
    Ok(())
}
