//! What tells this host from others.

use std::sync::LazyLock;

use skein_pmi::digest;

/// This machine's name.
pub fn host_name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}

/// Equal for the processes of one running kernel, which share its CPUs even if they are in hosts of different names.
pub fn machine_id() -> u64 {
    static ID: LazyLock<u64> = LazyLock::new(|| {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host_name());
        digest(&[boot.as_bytes()])
    });
    *ID
}

/// Equal for the processes of one host. The boot id tells apart machines that have the same name.
pub fn host_id() -> u64 {
    digest(&[host_name().as_bytes(), &machine_id().to_le_bytes()])
}
