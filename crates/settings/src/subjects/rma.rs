//! The settings of one-sided communication.

use std::time::Duration;

use crate::declare::{choice, settings};
use crate::kind::{Integer, Optional};

choice! {
    /// How operations reach the memory of other ranks.
    RmaPath {
        /// Directly where it is shared, otherwise by CMA, and by messages where that is denied.
        Auto = "auto",
        /// Always by messages.
        Messages = "messages",
    }
}

settings! {
    /// One-sided communication.
    Rma {
        /// How operations reach another rank's window: `auto` takes the fastest path that works, and `messages` always sends them to the target.
        rma_path: RmaPath = "auto", shared;
        /// Whether the NIC does contiguous puts and gets on other nodes. Unless set, it does on verbs and cxi, which need no help from the target's CPU.
        rma_nic: Optional<bool> = "", shared;
        /// How long after a window is allocated a lock may wait for its target's next MPI call, so that the target can fill the window first.
        rma_head_start: Duration = "20ms";
        /// The most ranks of a window across nodes whose members tell each other of their parts all at once. In a larger one they exchange only what differs, a word at a time, which takes less memory.
        rma_whole_records: Integer = "1024", shared;
        /// The most ranks of a window across nodes whose fence adds up counts of messages. A larger one waits for its targets' answers and then runs a barrier.
        rma_counted_fence: Integer = "256", shared;
    }
}
