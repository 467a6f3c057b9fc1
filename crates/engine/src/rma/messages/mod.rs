//! The message path, to a target whose memory is out of reach.
//!
//! `remote` knows the way to each member and receives the window's messages. `origin` asks through a `channel` for each
//! target, and `server` answers, on the helper thread of `progress::background` while the program computes. `nic` has
//! the operations that need no message.

pub mod channel;
pub mod nic;
pub mod origin;
pub mod remote;
pub mod server;
