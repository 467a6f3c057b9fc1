//! Peers, and moving packets between them.
//!
//! Packets from one process to another arrive once and in order. The transport never blocks: when there is no room
//! it says so, and the layer above keeps the packet.

pub mod bundle;
pub mod card;
pub mod copies;
pub mod endpoint;
pub mod fabric;
pub mod gauge;
pub mod hold;
mod link;
pub mod off_node;
pub mod packet;
pub mod peer;
pub mod remains;
pub mod shm;
pub mod writing;

pub use peer::{Address, Peer};
pub use shm::arena;
pub use shm::doorbell::Doorbell;
pub use shm::neighbor::Neighbor;
