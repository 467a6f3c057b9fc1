//! The settings of jobs that span hosts.

use crate::declare::{choice, settings};
use crate::kind::Integer;

choice! {
    /// How ranks are dealt to pretend nodes.
    PretendLayout {
        /// Each node gets consecutive ranks.
        Block = "block",
        /// Each rank goes to the next node.
        Cyclic = "cyclic",
    }
}

settings! {
    /// The network.
    Network {
        /// Splits the job into this many pretend nodes, which reach each other through libfabric even on one machine.
        pretend_nodes: Integer<1> = "1", shared;
        /// How ranks are dealt to pretend nodes: `block` or `cyclic`.
        pretend_layout: PretendLayout = "block", shared;
    }
}
