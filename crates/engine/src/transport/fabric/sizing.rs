//! Telling libfabric how many peers to be ready for. Most of that goes through its variables, which are set only
//! while the endpoint is opened, and only if the user has not set them.

use std::ops::RangeInclusive;
use std::{env, fs};

use super::provider::Choice;
use crate::base::error::{Error, Result};
use crate::error;
use crate::runtime::Job;

/// rxm posts 2 MiB of buffers for each peer on verbs, or 64 MiB for all of them if they share a receive queue.
const MOST_UNSHARED: usize = 64;

/// What libfabric assumes by its source. Its manual says 256.
const USUAL_PEERS: usize = 1024;
const MANUALS_PEERS: usize = 256;

/// rxm takes 8 KiB of its completion queue for each peer of the universe, and devices refuse a queue for some tens of
/// thousands. A shared receive queue bounds the completions of all peers.
const MOST_PEERS: usize = 4096;

/// rxm asks for 256 completions for each peer, and a queue of Soft-RoCE's holds 32,767.
const MOST_ON_SOFT_ROCE: usize = 127;

/// The receive buffers that rxm posts for one connection, and half of the 1,024 that it allocates at a time.
const RECEIVES: RangeInclusive<usize> = 128..=512;

const SHARING: &str = "FI_OFI_RXM_USE_SRX";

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
    _sizes: [Option<Variable>; 2],
    _sharing: Option<Variable>,
}

fn peers() -> usize {
    skein_settings::get().network.network_peers.unwrap_or_else(|| Job::get().map_or(1, |job| job.size))
}

/// How many addresses the provider is to have room for at first. The table grows by itself, and rxm writes about 130
/// bytes for each, used or not.
pub fn addresses() -> usize {
    peers().clamp(MANUALS_PEERS, USUAL_PEERS)
}

/// How each of this host's RDMA devices describes itself.
fn devices() -> Vec<String> {
    let folders = fs::read_dir("/sys/class/infiniband").into_iter().flatten().flatten();
    folders.map(|folder| fs::read_to_string(folder.path().join("node_desc")).unwrap_or_default()).collect()
}

/// libfabric reads `FI_UNIVERSE_SIZE` once in a process, so a size that the device refuses cannot be tried again.
fn universe(peers: usize, devices: &[impl AsRef<str>]) -> Option<usize> {
    if !devices.is_empty() && devices.iter().all(|device| device.as_ref().trim() == "rxe") {
        return Some(MOST_ON_SOFT_ROCE);
    }
    (peers > MANUALS_PEERS).then(|| peers.clamp(USUAL_PEERS, MOST_PEERS))
}

/// On tcp, rxm posts 4,096 buffers of 16 KiB by itself, and allocates 1,024 more for the first frame that has to wait.
/// A stream holds data back when it finds none. On verbs the same variable counts for each peer or for a queue that
/// must not run dry, and it too is read before the provider is known.
fn receives(peers: usize, devices: &[impl AsRef<str>], is_told_to_share: bool) -> Option<usize> {
    let is_harmless = devices.is_empty() || (peers <= MOST_UNSHARED && !is_told_to_share);
    is_harmless.then(|| peers.saturating_mul(2).clamp(*RECEIVES.start(), *RECEIVES.end()))
}

/// Adds what the user can do if rxm could not be enabled, which is when it makes its completion queue.
pub fn advise(choice: &Choice, why: Error) -> Error {
    if !choice.provider.ends_with(";ofi_rxm") {
        return why;
    }
    let advice = format!("FI_UNIVERSE_SIZE={MOST_ON_SOFT_ROCE} asks for a shorter one");
    error!(Other, "{}. If {} refuses the completion queue, {advice}", why.message(), choice.domain)
}

/// Runs `choose`, which must be the first to ask libfabric for its providers, with the variables that suit the job.
pub fn choose<T>(choose: impl Fn() -> Result<(Choice, T)>) -> Result<((Choice, T), Variables)> {
    let devices = devices();
    let _sizes = [
        ("FI_UNIVERSE_SIZE", universe(peers(), &devices)),
        ("FI_OFI_RXM_MSG_RX_SIZE", receives(peers(), &devices, env::var_os(SHARING).is_some())),
    ]
    .map(|(name, size)| Variable::suggest(name, size?));
    let plain = choose()?;
    // The variable hides a device that has no shared receive queues, and a slower provider would take its place.
    if peers() > MOST_UNSHARED
        && plain.0.provider.ends_with(";ofi_rxm")
        && let Some(sharing) = Variable::suggest(SHARING, 1)
        && let Some(shared) = choose().ok().filter(|shared| shared.0 == plain.0)
    {
        return Ok((shared, Variables { _sizes, _sharing: Some(sharing) }));
    }
    Ok((plain, Variables { _sizes, _sharing: None }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn verbs_keeps_its_own_number_of_receives() {
        let sizes = |devices: &[&str], shares| [2, 64, 65, 2000].map(|peers| receives(peers, devices, shares));
        assert_eq!(sizes(&[], false), [128, 128, 130, 512].map(Some));
        assert_eq!(sizes(&["node7 HCA-1"], false), [Some(128), Some(128), None, None]);
        assert_eq!(sizes(&["node7 HCA-1"], true), [None; 4]);
    }

    #[test]
    fn the_universe_is_small_only_where_every_device_is_soft_roce() {
        let sizes = |devices: &[&str]| [2, 2000].map(|peers| universe(peers, devices));
        assert_eq!(sizes(&[]), [None, Some(2000)]);
        assert_eq!(sizes(&["rxe\n"]), [Some(MOST_ON_SOFT_ROCE); 2]);
        assert_eq!(sizes(&["rxe\n", "node7 HCA-1\n"]), [None, Some(2000)]);
    }
}
