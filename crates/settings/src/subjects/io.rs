//! The settings of MPI-IO.

use crate::declare::{choice, settings};

choice! {
    /// When collective file accesses use two-phase aggregation.
    Aggregation {
        /// When the ranks' data is finely interleaved.
        Auto = "auto",
        /// Whenever it is possible.
        On = "on",
        /// Never.
        Off = "off",
    }
}

settings! {
    /// Files.
    Io {
        /// When collective reads and writes exchange data so that each rank accesses a whole stretch of the file, unless a file's hints say.
        io_aggregation: Aggregation = "auto";
        /// Whether `MPI_File_close` waits until written data is on the device, as the standard says. MPICH does not wait.
        io_sync_on_close: bool = "on";
    }
}
