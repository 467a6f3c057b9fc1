//! The settings of spawning, ports and names.

use std::path::PathBuf;
use std::time::Duration;

use crate::declare::settings;
use crate::kind::Optional;

settings! {
    /// Dynamic processes.
    Dynamic {
        /// How long `MPI_Comm_connect` waits to be accepted, unless the hint `timeout` says. 0 means for ever.
        connect_timeout: Duration = "10min";
        /// A folder for published names, through which jobs that were started separately find each other's.
        name_folder: Optional<PathBuf> = "";
        /// The launcher that a program started alone uses to spawn, if not the one installed with the library.
        mpiexec: Optional<PathBuf> = "";
    }
}
