//! Contiguous puts and gets that the NIC does, with no message to the target.
//!
//! An origin asks for a target's key along with its first such operation, which still goes by a message. The target
//! registers its memory when it is first asked, and stays silent if it cannot. So a window costs nothing for the
//! targets that are never used, and no operation waits for a key.
//!
//! Accumulates always go by messages. They are atomic by the target's latch, which a NIC does not take, and a NIC's
//! atomics are not atomic with a CPU's (fi_atomic(3)), such as that of an origin on the target's node.

use std::ops::Range;

use crate::rma::operation::{Action, Operation};
use crate::sys::sync::Mutex;
use crate::transport::fabric::{self, Exposure, Purpose, Remote, Transfer};

/// This process's part of a window whose members use the NIC.
pub struct Entrance {
    /// Absent if the NIC may not have it.
    memory: Option<Range<usize>>,
    exposure: Mutex<Option<Exposure>>,
}

/// A target's key, and what to add to one of its addresses for the provider.
pub type Key = Remote;

impl Entrance {
    /// There is one if the settings and the provider call for it, and so on all members or none. The window must span
    /// nodes and not be dynamic, since only its target knows what is attached to that.
    pub fn new(memory: Option<Range<usize>>) -> Option<Self> {
        let is_wanted = skein_settings::get().rma.rma_nic.unwrap_or(fabric::network()?.offloads_rma);
        is_wanted.then(|| Self { memory, exposure: Mutex::default() })
    }

    pub fn key(&self) -> Option<Key> {
        let (memory, mut exposure) = (self.memory.as_ref()?, self.exposure.lock());
        if exposure.is_none() {
            // SAFETY: a window's memory stays valid until the window is freed, which closes this.
            *exposure = unsafe { Exposure::new(memory.clone()) };
        }
        let Remote { address, key } = exposure.as_ref()?.remote;
        Some(Key { address: address.wrapping_sub(memory.start as u64), key })
    }

    pub fn close(&self) {
        *self.exposure.lock() = None;
    }
}

/// An operation as the NIC would do it, if it can. Its remote side is yet to be [keyed].
pub fn transfer_for(operation: &Operation) -> Option<Transfer> {
    let (purpose, buffer) = match operation.action {
        _ if !skein_settings::get().network.network_rdma => return None,
        Action::Put => (Purpose::Put, operation.given),
        Action::Get => (Purpose::Get, operation.fetched?),
        Action::Accumulate(..) | Action::CompareAndSwap => return None,
    };
    let remote = Remote { address: operation.target.start()? as u64, key: 0 };
    Some(Transfer { purpose, local: buffer.host_bytes()?, remote, len: operation.len })
}

pub fn keyed(transfer: Transfer, Key { address, key }: Key) -> Transfer {
    Transfer { remote: Remote { address: transfer.remote.address.wrapping_add(address), key }, ..transfer }
}
