//! The settings of collectives.

use std::path::PathBuf;

use crate::declare::settings;
use crate::kind::{Bytes, Integer, Optional};

settings! {
    /// Collectives.
    Coll {
        /// Pick each collective's algorithm from a table, by bytes and ranks. Off: one plain algorithm each, by messages.
        coll_selection: bool = "on", shared;
        /// The table that `skein tune` wrote. If this is not set, `~/.config/skein/collectives.toml` is read where it exists.
        coll_table: Optional<PathBuf> = "";
        /// Algorithms to use whatever the size, such as `barrier=sense,allreduce=halving`. `skein info -v` lists the names.
        coll_force: String = "";
        /// How much shared memory a rank may hold for collectives. Communicators that find none left use messages.
        coll_shared_memory: Bytes = "32 MiB";
        /// How many blocking collectives a communicator runs by messages before it claims the shared memory for them.
        coll_shared_after: Integer = "16", shared;
        /// The most ranks on one node that all read each other's shared memory in a collective. More form a tree.
        coll_flat_ranks: Integer<1, 32> = "32", shared;
        /// How many ranks form a group in that tree. Unless set, 8 do, or 256 on a crowded node.
        coll_fan_in: Optional<Integer<2, 1024>> = "", shared;
        /// Whether collectives are chosen as for ranks that share their CPUs. Unless set, they are when ranks outnumber CPUs. It does not change how ranks wait.
        coll_crowded: Optional<bool> = "", shared;
        /// Whether the barrier between nodes is handed to a provider that has triggered operations.
        coll_triggers: bool = "on", shared;
    }
}
