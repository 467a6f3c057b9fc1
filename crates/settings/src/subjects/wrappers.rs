//! The settings of the compiler wrappers. Those are shell scripts, which read the variables themselves.

use crate::declare::{choice, settings};
use crate::kind::Optional;

choice! {
    /// A binary interface of MPI.
    Abi {
        /// MPICH's, which Intel MPI and MVAPICH share.
        Mpich = "mpich",
        /// Open MPI's.
        OpenMpi = "openmpi",
        /// That of the standard.
        Standard = "standard",
    }
}

settings! {
    /// The compiler wrappers.
    Wrappers {
        /// The C compiler that `mpicc` runs.
        cc: Optional<String> = "";
        /// The C++ compiler that `mpicxx` runs.
        cxx: Optional<String> = "";
        /// The Fortran compiler that `mpifort` runs.
        fc: Optional<String> = "";
        /// The folder in which `mpifort` keeps [other compilers' modules](../mpi/fortran.md#compilers), in place of the
        /// installation.
        fc_cache: Optional<String> = "";
        /// Let `mpi_f08` take [array sections](../mpi/fortran.md#compilers) as they are, if the compiler is one that can.
        fc_sections: bool = "on";
        /// The [ABI](../mpi/abis.md) that `mpicc`, `mpicxx` and `mpifort` build for.
        abi: Abi = "mpich";
    }
}
