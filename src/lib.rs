//! The C interface of Skein MPI: C on one side, the engine on the other. `docs/internals/bindings.md` is its manual.
//!
//! | Part | Job |
//! |---|---|
//! | `table/` | One line per function, from which `build.rs` generates the entry points |
//! | `flavor` | Everything in which the ABIs differ |
//! | `args` | A check and conversion for each kind of parameter |
//! | `calls` | What a line calls when one engine function will not do |
//! | `entry` | Routing an error to its handler, and ending the job |
//! | `observed` | What checking, profiling and tracing learn of a call |
//! | `codes` | Error codes and their strings |
//! | `callback` | Users' functions, wrapped for the engine |
//! | `rivals` | Refusing to start beside another MPI library |

#![cfg(any(flavor = "mpich", flavor = "standard", flavor = "openmpi"))]
#![cfg_attr(not(flavor = "mpich"), allow(dead_code, reason = "some code serves only functions that this ABI lacks"))]

/// Picks a line of assembly. `cfg_select!` would rule out Rust 1.94.
#[cfg(target_arch = "x86_64")]
macro_rules! by_processor {
    (x86_64: $line:literal, aarch64: $other:literal) => {
        $line
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! by_processor {
    (x86_64: $other:literal, aarch64: $line:literal) => {
        $line
    };
}

mod args;
mod callback;
mod calls;
mod codes;
mod destructor;
mod entry;
mod flavor;
mod observed;
mod rivals;

#[global_allocator]
static HEAP: skein_engine::sys::heap::Heap =
    skein_engine::sys::heap::Heap { exhausted: skein_engine::runtime::out_of_memory };

/// Runs when the library is loaded, since some calls allocate without `MPI_Init`.
#[used]
#[unsafe(link_section = ".init_array")]
static TELL_VALGRIND: extern "C" fn() = {
    extern "C" fn tell() {
        skein_engine::sys::valgrind::load_suppressions();
    }
    tell
};

#[allow(unused, non_snake_case, non_upper_case_globals, reason = "the code is generated")]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, reason = "each kind documents what it assumes")]
mod shells {
    /// What the calls in the table see.
    mod prelude {
        pub use std::arch::naked_asm;
        pub use std::ffi::{c_char, c_double, c_int, c_void};
        pub use std::sync::atomic::AtomicPtr;
        pub use std::sync::atomic::Ordering::Relaxed;

        pub use crate::entry::NoFile;
        pub use crate::flavor::*;
        pub(crate) use crate::{args, entry, observed};
    }

    /// The body of each `MPI_` name, which a profiler can replace while the `PMPI_` name stays.
    macro_rules! jump {
        () => {
            by_processor!(x86_64: "jmp {}", aarch64: "b {}")
        };
    }

    /// The same through a slot, which leads to the function's body, or to its wrapper while a tool is on.
    macro_rules! jump_through {
        () => {
            by_processor!(x86_64: "jmp qword ptr [rip + {0}]", aarch64: "adrp x16, {0}\nldr x16, [x16, :lo12:{0}]\nbr x16")
        };
    }

    include!(concat!(env!("OUT_DIR"), "/shells.rs"));
}
