//! Telling libfabric how many peers to be ready for. Most of that goes through its variables, which are set only
//! while the endpoint is opened, and only if the user has not set them.

use std::env;

use super::provider::Choice;
use crate::base::error::Result;
use crate::runtime::Job;

/// rxm posts 2 MiB of buffers for each peer on verbs, or 64 MiB for all of them if they share a receive queue.
const MOST_UNSHARED: usize = 64;

/// What libfabric assumes by its source. Its manual says 256.
const USUAL_PEERS: usize = 1024;
const MANUALS_PEERS: usize = 256;

/// rxm takes 8 KiB of its completion queue for each peer of the universe, and devices refuse a queue for some tens of
/// thousands. A table of addresses grows by itself, and a shared receive queue bounds the completions of all peers.
const MOST_PEERS: usize = 4096;

/// One of libfabric's variables, until this is dropped.
struct Variable(&'static str);

impl Variable {
    fn suggest(name: &'static str, value: usize) -> Option<Self> {
        env::var_os(name).is_none().then(|| {
            // SAFETY: a race needs a thread of the program's that uses the environment during this one MPI call.
            // libfabric offers no other way.
            unsafe { env::set_var(name, value.to_string()) };
            Self(name)
        })
    }
}

impl Drop for Variable {
    fn drop(&mut self) {
        // SAFETY: as in `suggest`.
        unsafe { env::remove_var(self.0) };
    }
}

/// Must last until the endpoint is open.
pub struct Variables {
    _universe: Option<Variable>,
    _sharing: Option<Variable>,
}

fn peers() -> usize {
    skein_settings::get().network.network_peers.unwrap_or_else(|| Job::get().map_or(1, |job| job.size))
}

/// How many addresses the provider is to have room for at first.
pub fn addresses() -> usize {
    peers().clamp(MANUALS_PEERS, MOST_PEERS)
}

/// Runs `choose`, which must be the first to ask libfabric for its providers, with the variables that suit the job.
pub fn choose<T>(choose: impl Fn() -> Result<(Choice, T)>) -> Result<((Choice, T), Variables)> {
    let universe = (peers() > MANUALS_PEERS).then(|| peers().clamp(USUAL_PEERS, MOST_PEERS));
    let _universe = universe.and_then(|size| Variable::suggest("FI_UNIVERSE_SIZE", size));
    let plain = choose()?;
    // The variable hides a device that has no shared receive queues, and a slower provider would take its place.
    if peers() > MOST_UNSHARED
        && plain.0.provider.ends_with(";ofi_rxm")
        && let Some(sharing) = Variable::suggest("FI_OFI_RXM_USE_SRX", 1)
        && let Some(shared) = choose().ok().filter(|shared| shared.0 == plain.0)
    {
        return Ok((shared, Variables { _universe, _sharing: Some(sharing) }));
    }
    Ok((plain, Variables { _universe, _sharing: None }))
}
