//! The MPIR process acquisition interface, whose variables are in `mpir.c`.

use std::ffi::{CString, c_char, c_int};

/// `MPIR_PROCDESC`.
#[repr(C)]
struct Description {
    host: *const c_char,
    executable: *const c_char,
    pid: c_int,
}

unsafe extern "C" {
    safe fn skein_mpir_is_debugged() -> c_int;
    fn skein_mpir_publish(table: *const Description, size: c_int);
}

/// Whether a tool has started this launcher, or attached to it, and asked to see the job start.
pub fn is_debugged() -> bool {
    skein_mpir_is_debugged() != 0
}

/// Shows tools the host, file and pid of each rank, in order. It returns when one that waits for that lets it.
pub fn publish<'a>(ranks: impl Iterator<Item = (&'a str, &'a [u8], i32)>) {
    let mut known = std::collections::HashMap::<&[u8], *const c_char>::new();
    let mut lasting = |text| *known.entry(text).or_insert_with(|| CString::new(text).unwrap_or_default().into_raw());
    let table =
        ranks.map(|(host, file, pid)| Description { host: lasting(host.as_bytes()), executable: lasting(file), pid });
    let table = Vec::from_iter(table).leak();
    // SAFETY: the table and its strings are never freed, and only tools read them.
    unsafe { skein_mpir_publish(table.as_ptr(), table.len() as c_int) };
}
