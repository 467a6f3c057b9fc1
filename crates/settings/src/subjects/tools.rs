//! The settings of checking, profiling and tracing.

use std::path::PathBuf;
use std::time::Duration;

use crate::declare::settings;
use crate::kind::Integer;

settings! {
    /// Checking, profiling and tracing.
    Tools {
        /// Look for [mistakes in the program's use of MPI](../troubleshooting/checking.md), as `mpiexec --check` does.
        check: bool = "off", shared;
        /// While checking, go on past a mistake, and report each place once.
        check_continue: bool = "off", shared;
        /// While checking, compare the ranks' collective calls.
        check_collectives: bool = "on", shared;
        /// While checking, make standard sends and collectives wait for their receivers, so that a program which relies
        /// on buffering deadlocks.
        check_buffering: bool = "on", shared;
        /// While checking, compare the types of what is sent and received.
        check_types: bool = "on", shared;
        /// While checking, make sure that the buffer of a pending send stays as it is.
        check_sends: bool = "on", shared;
        /// While checking, make sure that no two pending receives write to the same place.
        check_receives: bool = "on", shared;
        /// While checking, list the objects that are left at `MPI_Finalize`.
        check_leaks: bool = "on", shared;
        /// Write a [profile](../troubleshooting/profiling.md), as `mpiexec --profile` does.
        profile: bool = "off", shared;
        /// Where the profile goes.
        profile_file: PathBuf = "skein-profile.html";
        /// Write a [timeline](../troubleshooting/profiling.md#the-trace), as `mpiexec --trace` does.
        trace: bool = "off", shared;
        /// Where the timeline goes.
        trace_file: PathBuf = "skein-trace.json";
        /// The most calls that a timeline holds. Each rank has an equal share, and keeps its first ones.
        trace_events: Integer<1> = "1000000";
        /// How long a step of [`skein selftest`](../troubleshooting/selftest.md) may take before it counts as a hang. 0 means for ever.
        selftest_timeout: Duration = "20s";
    }
}

impl Tools {
    /// Whether a standard send completes only once its receive has begun.
    pub fn makes_sends_synchronous(&self) -> bool {
        self.check && self.check_buffering
    }
}
