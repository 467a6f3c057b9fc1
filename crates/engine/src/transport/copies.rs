//! Whether long data crosses a node in one copy or in two.
//!
//! Two cores that copy into and out of shared memory at once usually beat one that reads the other's buffer. That
//! changes if both are busy anyway, but not on every machine: between cores that share no cache, or for data that has
//! just been written, one copy can be several times slower. So both ways are timed.

use std::time::Duration;

use skein_settings::Rendezvous;

use super::gauge::Gauge;

/// Below this, a message is quicker in two copies even between ranks that send to each other.
pub const LEAST_MESSAGE: usize = 32 << 10;

/// The same for a block of a collective, where one copy takes two meetings of all ranks.
pub const LEAST_BLOCK: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    /// Through shared memory of the library's.
    Two,
    /// Straight from the sender's buffer.
    One,
}

impl Copies {
    /// What the settings prescribe, if they leave no choice.
    pub fn forced() -> Option<Self> {
        match skein_settings::get().transport.rendezvous {
            Rendezvous::Auto => None,
            Rendezvous::Pipeline => Some(Self::Two),
            Rendezvous::Cma => Some(Self::One),
        }
    }

    /// The way for one more transfer, and whether to time it for [`Copies::record`].
    pub fn choose(gauge: &mut Gauge<2>) -> (Self, bool) {
        let (way, is_timed) = gauge.choose();
        ([Self::Two, Self::One][way], is_timed)
    }

    /// Notes that this way took `time` of all cores together for `bytes`.
    pub fn record(self, gauge: &mut Gauge<2>, time: Duration, bytes: usize) {
        gauge.record(self as usize, time, bytes);
    }
}
