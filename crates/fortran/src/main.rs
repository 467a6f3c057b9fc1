//! `skein-fortran ROOT FLAVOR FOLDER MACROS` writes the generated sources of the Fortran bindings into FOLDER.
//!
//! ROOT is the project's folder, and MACROS what `cc -dM -E` prints for the flavor's `mpi-ext.h`. The sources are the
//! shells, the headers, and the modules that `packaging/modules.bash` builds. `docs/mpi/fortran.md` describes the whole.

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

/// The ways in which Fortran sees MPI.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// `mpif.h` and `use mpi`: handles are integers, and a buffer is an address.
    Classic,
    /// `use mpi_f08`: handles have types, and a buffer is a descriptor.
    F08,
    /// The same for a compiler whose descriptors the shells cannot read: a buffer is an address.
    PlainF08,
}

impl Binding {
    fn is_f08(self) -> bool {
        self != Self::Classic
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [root, flavor, folder, macros] = &arguments[..] else {
        return Err("usage: skein-fortran ROOT FLAVOR FOLDER MACROS".into());
    };
    let source = Path::new(root).join("src");
    let routines = Routine::all(Table::read(&source.join("table"))?.signatures(flavor)?)?;
    let handles = fs::read_to_string(source.join("flavor").join(flavor).join("handles.rs"))?;
    let constants = Constants::read(&fs::read_to_string(macros)?, &handles)?;
    let files = [
        ("shells.c", shell::classic_file(&routines)),
        ("shells_f08.c", shell::f08_file(&routines)),
        ("mpif.h", modules::header(&constants, &routines)),
        ("mpif-ext.h", modules::extension_header(&constants)),
        ("types.f90", modules::types(&constants)),
        ("classic.f90", modules::modules(&constants, &routines, Binding::Classic)),
        ("f08.f90", modules::modules(&constants, &routines, Binding::F08)),
        ("plain_f08.f90", modules::modules(&constants, &routines, Binding::PlainF08)),
    ];
    for (name, text) in files {
        let path = Path::new(folder).join(name);
        // What has not changed keeps its date, so that make leaves it alone.
        if !fs::read_to_string(&path).is_ok_and(|old| old == text) {
            fs::write(path, text)?;
        }
    }
    Ok(())
}
