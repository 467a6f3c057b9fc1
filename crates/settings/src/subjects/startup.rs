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

settings! {
    /// Start-up.
    Startup {
        /// How ranks learn which of them share a host: from the `launcher` if it says, or by an `exchange` of host names and boot ids. All ranks need the same value.
        node_map: NodeMap = "launcher";
        /// The PMIx library to load under `srun --mpi=pmix` and `prterun`, if not the `libpmix.so.2` that the loader finds.
        pmix_library: Optional<PathBuf> = "";
    }
}
