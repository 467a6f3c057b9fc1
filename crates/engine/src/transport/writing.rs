//! How to write data that another core will read. Processors want opposite things.
//!
//! On AMD's, walking through more memory than the L2 cache holds is three times as fast as reusing lines that the
//! reader still has, and a reader on another chiplet is best served from memory (Zen 3). On Intel's, a few buffers that
//! stay in the L2 caches are half as fast again as either (Ice Lake).

use std::sync::LazyLock;

use skein_settings::CacheBypass;

use crate::sys::cpu;

/// The way to write one piece of data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    Plain,
    /// With [`crate::sys::copy::claiming_ahead`].
    ClaimingAhead,
    /// With [`crate::sys::copy::around_cache`].
    AroundCache,
}

/// Whether buffers are reused as soon as they are free.
pub fn keeps_buffers_warm() -> bool {
    static WARM: LazyLock<bool> =
        LazyLock::new(|| skein_settings::get().transport.warm_buffers.unwrap_or_else(cpu::is_intel));
    *WARM
}

impl Writing {
    /// The way for every reader, or `None` if it goes [`Writing::by_distance`].
    pub fn fixed() -> Option<Self> {
        match skein_settings::get().transport.cache_bypass {
            CacheBypass::On => Some(Self::AroundCache),
            _ if keeps_buffers_warm() => Some(Self::ClaimingAhead),
            CacheBypass::Off => Some(Self::Plain),
            CacheBypass::Auto => None,
        }
    }

    #[inline]
    pub fn by_distance(is_far: bool) -> Self {
        if is_far { Self::AroundCache } else { Self::Plain }
    }
}
