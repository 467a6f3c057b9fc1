//! The settings of spawning, ports and names.

use std::path::PathBuf;
use std::time::Duration;

use crate::declare::{choice, settings};
use crate::kind::Optional;

choice! {
    /// From where a port can be reached.
    Ports {
        /// From this host through a Unix socket, and from others through TCP.
        Network = "network",
        /// From this host only.
        Local = "local",
        /// From this host only, but through TCP as if from another.
        Loopback = "loopback",
    }
}

settings! {
    /// Dynamic processes.
    Dynamic {
        /// How long `MPI_Comm_connect` waits to be accepted, unless the hint `timeout` says. 0 means for ever.
        connect_timeout: Duration = "10min";
        /// From where a port can be reached: the `network`, or only the `local` host. With `loopback`, callers on the local host use TCP as those on others do.
        ports: Ports = "network";
        /// A folder for published names, through which jobs that were started separately find each other's.
        name_folder: Optional<PathBuf> = "";
        /// The launcher that a program started alone uses to spawn, if not the one installed with the library.
        mpiexec: Optional<PathBuf> = "";
    }
}
