//! The settings of deadlock detection, crash reports and the debugger.

use std::time::Duration;

use crate::declare::{choice, settings};

choice! {
    /// What is done about a deadlock.
    OnDeadlock {
        /// Report it, and end the job if it is certain.
        Abort = "abort",
        /// Report it once.
        Report = "report",
        /// Do not look for one.
        Off = "off",
    }
}

settings! {
    /// Debugging.
    Debugging {
        /// What happens when all ranks wait for each other. `abort` reports it, and ends the job if nothing else could
        /// wake a rank; `report` never ends the job; `off` does not look.
        deadlock: OnDeadlock = "abort", shared;
        /// How long every rank must have waited, with nothing moving, before a deadlock is looked for.
        deadlock_delay: Duration = "2s";
        /// Whether the library handles the signals of a crash, where the program does not, to tell its place.
        crash_handler: bool = "on";
        /// Whether `mpiexec` lets its user's `skein status` and `skein debug` reach the whole job through it.
        attaching: bool = "on";
        /// The command that `mpiexec --debug` and `skein debug` run for each rank, on every host.
        gdb: String = "gdb";
    }
}
