//! The settings of the compiler wrappers. Those are shell scripts, which read the variables themselves.

use crate::declare::settings;
use crate::kind::Optional;

settings! {
    /// The compiler wrappers.
    Wrappers {
        /// The C compiler that `mpicc` runs.
        cc: Optional<String> = "";
        /// The C++ compiler that `mpicxx` runs.
        cxx: Optional<String> = "";
        /// The Fortran compiler that `mpifort` runs.
        fc: Optional<String> = "";
    }
}
