//! The settings of point-to-point messages and shared memory.

use crate::declare::{choice, settings};
use crate::kind::{Bytes, Integer, Optional};

choice! {
    /// How the data of a long message travels.
    Rendezvous {
        /// Through the sender's pool, with the receiver reading by CMA while the sender is not in an MPI call.
        Auto = "auto",
        /// Only through the sender's pool.
        Pipeline = "pipeline",
        /// By CMA wherever that works.
        Cma = "cma",
    }
}

choice! {
    /// How a sender writes data into shared memory.
    Copying {
        /// In whichever of the other ways has lately been quickest for that receiver.
        Auto = "auto",
        /// With vector stores, asking for each line ahead.
        Vector = "vector",
        /// With the processor's instruction for copying strings.
        String = "string",
        /// With stores that go around the cache.
        Streaming = "streaming",
    }
}

settings! {
    /// Messages and shared memory.
    Transport {
        /// The longest message that is sent without waiting for its receive.
        eager_limit: Bytes<128> = "64 KiB";
        /// How much unexpected data each lane of a rank buffers before its senders have to wait for their receives.
        unexpected_limit: Bytes = "64 MiB";
        /// How longer messages travel: `pipeline` copies through shared memory, `cma` reads the sender's memory, by a plain copy if that came from `MPI_Alloc_mem`, and `auto` uses the pipeline but reads by itself while the sender computes, or where no core is to spare and that has proved quicker.
        rendezvous: Rendezvous = "auto";
        /// Whether ranks may read and write each other's memory (cross-memory attach), where the kernel allows it.
        cma: bool = "on";
        /// Whether to get other ranks' shared memory through a socket even where `/proc` would give it.
        memory_by_socket: bool = "off";
        /// The shared memory through which a rank sends all data that does not fit in a packet. Each further lane has half as much.
        pool_size: Bytes<0, { 4 << 20 }> = "4 MiB";
        /// How data is written into shared memory. `auto` times the other ways while the job runs, and takes the quickest for each receiver.
        copying: Copying = "auto";
        /// The packets that an inbox or a ring holds, rounded up to a power of two.
        queue_slots: Integer<2, 256> = "256";
        /// How many busy senders get a ring of their own to a rank. The others share its inbox.
        rings: Integer<0, 32> = "32";
        /// Whether a waiting rank gives up its CPU at once. Unless set, it does when ranks outnumber CPUs.
        crowded: Optional<bool> = "";
        /// How many lanes a process under `MPI_THREAD_MULTIPLE` deals its communicators to. Threads in different lanes share no lock. With fault tolerance there is one.
        lanes: Integer<1, 16> = "16", shared;
        /// Whether threads of the library's carry on nonblocking operations and file accesses while the program computes. Off: they advance only inside MPI calls.
        background_progress: bool = "on";
        /// Whether a thread that has the library to itself skips locking. That needs `membarrier`, and is off where that is denied.
        biased_lock: bool = "on";
    }
}
