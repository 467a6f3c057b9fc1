//! The settings of buffers in a GPU's memory.

use crate::declare::settings;
use crate::kind::Bytes;

settings! {
    /// GPU buffers.
    Gpu {
        /// Whether to ask CUDA's driver where each buffer is, once the program has loaded that. With `off` all buffers must be in host memory.
        gpu: bool = "on";
        /// The most data that one copy moves between a GPU and the host. A longer message overlaps each copy with the sending of the one before.
        gpu_chunk: Bytes<4096, { 1 << 30 }> = "1 MiB";
        /// How much host memory a rank may keep registered for those copies. What it needs beyond that is ordinary memory, and is given back at once.
        gpu_staging: Bytes = "512 MiB";
        /// Whether long messages within a node go straight from GPU to GPU, through CUDA's IPC.
        gpu_ipc: bool = "on";
        /// The shortest such message. It waits for its receive even below the eager limit.
        gpu_ipc_least: Bytes<128> = "64 KiB";
        /// How much of other ranks' GPU memory each lane of a rank keeps mapped for further messages, besides the last allocation of each that is larger than this. A mapping holds its memory even after the owner has freed that. With 0 each is closed before its send completes.
        gpu_ipc_cache: Bytes = "2 GiB";
        /// Whether the NIC reads and writes a GPU's memory for long messages between nodes, where the provider has `FI_HMEM`.
        gpu_rdma: bool = "on";
        /// How much of its GPU memory a rank keeps registered with the provider for further messages, besides the last allocation that is larger than this. With 0 each buffer is registered for its message.
        gpu_rdma_cache: Bytes = "2 GiB";
        /// The kinds of memory that the job asks for, such as `cuda:device`. All are served anyway, so this only adds to the hint `mpi_memory_alloc_kinds`.
        memory_alloc_kinds: String = "";
    }
}
