//! The settings of MPI-IO.

use std::path::PathBuf;

use crate::declare::{choice, settings};
use crate::kind::Bytes;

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

choice! {
    /// When every access to a file holds a lock on its range.
    Locking {
        /// When the file is on NFS and its ranks are on several nodes.
        Auto = "auto",
        /// Always.
        On = "on",
        /// Only in atomic mode.
        Off = "off",
    }
}

settings! {
    /// Files.
    Io {
        /// When collective reads and writes exchange data so that each rank accesses a whole stretch of the file, unless a file's hints say.
        io_aggregation: Aggregation = "auto";
        /// The shortest nonblocking access that gets a thread, unless it needs a lock. A shorter independent one is complete when its call returns.
        io_background_size: Bytes = "64 KiB";
        /// Whether `MPI_File_preallocate` uses `fallocate` where the file system has it. Otherwise it writes zeros past the end of the file.
        io_fallocate: bool = "on";
        /// When every file access holds a lock, which makes a node's cache agree with the file server. `auto` does so on NFS, if the job spans nodes or has met another job.
        io_locks: Locking = "auto", shared;
        /// The library that sets and reads the stripes of files on Lustre, by name or path. Without it, striping hints are ignored.
        io_lustre_library: PathBuf = "liblustreapi.so.1";
        /// Whether `MPI_File_close` waits until written data is on the device, as the standard says. MPICH does not wait.
        io_sync_on_close: bool = "on";
    }
}
