//! The settings of jobs that span hosts.

use std::path::PathBuf;
use std::time::Duration;

use crate::declare::{choice, settings};
use crate::kind::{Integer, Optional};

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
        /// The libfabric library, by name or path. It is loaded only by a job that spans nodes.
        libfabric: PathBuf = "libfabric.so.1";
        /// The libfabric provider, such as `verbs` or `tcp`. Unless set, it is the fastest that libfabric offers.
        network_provider: String = "";
        /// The interface, device or address to use. Unless set, it is the one on the route to the other hosts.
        network_interface: String = "";
        /// Whether each rank prints its provider and interface.
        network_report: bool = "off";
        /// Whether a receiver reads long messages from other nodes by RDMA. Off: the sender sends them in chunks, and the NIC does no puts or gets.
        network_rdma: bool = "on";
        /// Whether memory from `MPI_Alloc_mem` and `MPI_Win_allocate` stays registered until it is freed. Off: each transfer registers its buffer.
        network_keep_registrations: bool = "on";
        /// How many peers the provider is told to be ready for. Unless set, it is the size of the job.
        network_peers: Optional<Integer<1>> = "";
        /// Whether a thread keeps the network moving while the program computes, and wakes a rank that sleeps.
        network_thread: bool = "on", shared;
        /// How long a rank on another node may fail to answer before the job ends. 0 means for ever.
        network_timeout: Duration = "2 min";
        /// Splits the job into this many pretend nodes, which reach each other through libfabric even on one machine.
        pretend_nodes: Integer<1> = "1", shared;
        /// How ranks are dealt to pretend nodes: `block` or `cyclic`.
        pretend_layout: PretendLayout = "block", shared;
    }
}
