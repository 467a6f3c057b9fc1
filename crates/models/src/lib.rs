//! The engine's own source files for the ring, the inbox, the doorbell, a process's presence, the lane's lock and a
//! window's lock, on top of stand-ins that let loom try every order of their steps and every value that the memory model allows a load to see.

#![cfg(feature = "enabled")]

pub mod sys;

#[path = "../../engine/src/transport/shm"]
pub mod shm {
    pub mod doorbell;
    pub mod inbox;
    pub mod presence;
    pub mod ring;
    pub mod slot;
}

#[path = "../../engine/src/rma/header/lock.rs"]
pub mod window_lock;

pub mod transport {
    pub mod packet {
        pub const INLINE: usize = 1;

        #[derive(Clone, Copy)]
        #[repr(u8)]
        pub enum Kind {
            Small,
        }

        #[derive(Clone, Copy, Default)]
        pub struct Envelope;

        pub struct Packet {
            pub kind: Kind,
            pub envelope: Envelope,
            pub word: u64,
            pub data: *const u8,
            pub len: usize,
        }
    }
}
