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
    /// Whether a sender writes its pool around the cache.
    CacheBypass {
        /// Only for a receiver whose core shares no cache with the sender's.
        Auto = "auto",
        /// Always.
        On = "on",
        /// Never.
        Off = "off",
    }
}

settings! {
    /// Messages and shared memory.
    Transport {
        /// The longest message that is sent without waiting for its receive.
        eager_limit: Bytes<128> = "64 KiB";
        /// How much unexpected data a rank buffers before its senders have to wait for their receives.
        unexpected_limit: Bytes = "64 MiB";
        /// How longer messages travel: `pipeline` copies through shared memory, `cma` reads the sender's memory, and `auto` uses the pipeline but reads by itself while the sender computes, or in an exchange with warm buffers.
        rendezvous: Rendezvous = "auto";
        /// Whether ranks may read and write each other's memory (cross-memory attach), where the kernel allows it.
        cma: bool = "on";
        /// Whether to get other ranks' shared memory through a socket even where `/proc` would give it.
        memory_by_socket: bool = "off";
        /// The shared memory through which a rank sends all data that does not fit in a packet.
        pool_size: Bytes<0, { 4 << 20 }> = "4 MiB";
        /// Whether to write the pool around the cache. `auto` does so for receivers that share no cache with the sender, unless buffers are kept warm or chunks are long.
        cache_bypass: CacheBypass = "auto";
        /// Whether to reuse the latest pages of the pool, and to read by CMA where both ranks send long messages. Unless set, it is on for Intel's processors.
        warm_buffers: Optional<bool> = "";
        /// Whether to cut messages into chunks of 8 to 64 KiB instead of 4 to 16 KiB, and to reuse the latest pages of the pool. Unless set, it is on for AMD's processors from Zen 5 on.
        long_chunks: Optional<bool> = "";
        /// The packets that an inbox or a ring holds, rounded up to a power of two.
        queue_slots: Integer<2, 256> = "256";
        /// How many busy senders get a ring of their own to a rank. The others share its inbox.
        rings: Integer<0, 32> = "32";
        /// Whether a waiting rank gives up its CPU at once. Unless set, it does when ranks outnumber CPUs.
        crowded: Optional<bool> = "";
        /// Whether a process with one MPI thread skips locking. That needs `membarrier`, and is off where that is denied.
        biased_lock: bool = "on";
    }
}
