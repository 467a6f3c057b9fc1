//! The settings of joining a job.

use std::path::PathBuf;

use crate::declare::{choice, settings};
use crate::kind::Optional;

choice! {
    /// How ranks learn which of them share a host.
    NodeMap {
        /// From the launcher, if it says.
        Launcher = "launcher",
        /// By comparing their hosts' names and boot ids.
        Exchange = "exchange",
    }
}

choice! {
    /// The predefined error handlers, by the names that the standard gives them for this use.
    InitialErrhandler {
        /// `MPI_ERRORS_ARE_FATAL`
        Fatal = "mpi_errors_are_fatal",
        /// `MPI_ERRORS_ABORT`
        Abort = "mpi_errors_abort",
        /// `MPI_ERRORS_RETURN`
        Return = "mpi_errors_return",
    }
}

settings! {
    /// Start-up.
    Startup {
        /// The error handler of the predefined communicators, and of calls before `MPI_Init` and after `MPI_Finalize`.
        initial_errhandler: InitialErrhandler = "mpi_errors_are_fatal";
        /// How ranks learn which of them share a host: from the `launcher` if it says, or by an `exchange` of host names and boot ids. All ranks need the same value.
        node_map: NodeMap = "launcher";
        /// The hwloc 2 library, which tells [a host's topology](topology.md). Where it cannot be loaded, only cores are known.
        hwloc: PathBuf = "libhwloc.so.15";
        /// The PMIx library to load under `srun --mpi=pmix` and `prterun`, if not the `libpmix.so.2` that the loader finds.
        pmix_library: Optional<PathBuf> = "";
    }
}
