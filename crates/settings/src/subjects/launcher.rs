//! The settings of `mpiexec`.

use std::time::Duration;

use crate::declare::{choice, settings};
use crate::kind::Optional;

choice! {
    /// How the launcher places ranks on CPUs.
    Binding {
        /// Divide the free CPUs evenly among the ranks; bind nothing if there are too few.
        Auto = "auto",
        /// Leave every rank all the inherited CPUs.
        None = "none",
        /// One hardware thread for each rank.
        Thread = "hwthread",
        /// One core for each rank.
        Core = "core",
        /// One NUMA node for each rank.
        Numa = "numa",
        /// One socket for each rank.
        Socket = "socket",
    }
}

settings! {
    /// The launcher.
    Launcher {
        /// What each rank is bound to, unless `-bind-to` says. `auto` divides the CPUs evenly among the ranks.
        bind: Binding = "auto";
        /// How long ranks may go on after `mpiexec` has passed them SIGTERM, SIGINT, SIGHUP or SIGQUIT, before they are
        /// killed.
        grace: Duration = "10s";
        /// Whether programs that were linked against another MPI library get this one. See [the ABIs](abis.md).
        swap: bool = "on";
        /// End a job that has run this long, unless `--timeout` says.
        timeout: Optional<Duration> = "";
    }
}
