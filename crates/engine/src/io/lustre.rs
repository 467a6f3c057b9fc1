//! The stripes of files on Lustre, through liblustreapi, which is loaded at the first such file.
//!
//! Striping is a hint, so a missing library or a refusal leaves a file with its folder's layout.

use std::ffi::{CString, c_char, c_int, c_ulonglong, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libloading::Library;
use nix::sys::statfs::{Statfs, fstatfs, statfs};
use once_cell::sync::Lazy;

use super::mode::Mode;
use crate::base::info::Info;

/// `LL_SUPER_MAGIC`
const MAGIC: u64 = 0x0bd0_0bd0;

/// `LOV_MIN_STRIPE_SIZE`, of which every stripe is a multiple.
const LEAST_UNIT: usize = 64 << 10;

/// `LOV_MAX_STRIPE_COUNT`. A layout that is not settled yet has a code above this in place of its count.
const MOST_SERVERS: usize = 2000;

/// How a file is dealt to its servers. Zero means unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stripes {
    /// The bytes of a stripe.
    pub unit: usize,
    /// The servers, which get the stripes in turn.
    pub servers: usize,
}

/// The stripes that hints ask for. Zero means the default, and -1 servers means all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Wish {
    unit: usize,
    servers: c_int,
}

/// What came of trying to make a file with stripes.
pub(super) enum Creation {
    Made(File),
    Untouched,
    /// The file was not there before, but may be now.
    Failed,
}

type Getter = unsafe extern "C" fn(layout: *const c_void, value: *mut u64) -> c_int;

struct Api {
    /// The path, flags and mode of `open`; then the stripes' size, first server, count and pattern.
    file_open: unsafe extern "C" fn(*const c_char, c_int, c_int, c_ulonglong, c_int, c_int, c_int) -> c_int,
    layout_of: unsafe extern "C" fn(descriptor: c_int, flags: u32) -> *mut c_void,
    size_of: Getter,
    count_of: Getter,
    free: unsafe extern "C" fn(*mut c_void),
    _library: Library,
}

static API: Lazy<Option<Api>> = Lazy::new(|| {
    // SAFETY: the user trusts the library, and the types are those of lustreapi.h.
    unsafe {
        let library = Library::new(&skein_settings::get().io.io_lustre_library).ok()?;
        Some(Api {
            file_open: *library.get(b"llapi_file_open\0").ok()?,
            layout_of: *library.get(b"llapi_layout_get_by_fd\0").ok()?,
            size_of: *library.get(b"llapi_layout_stripe_size_get\0").ok()?,
            count_of: *library.get(b"llapi_layout_stripe_count_get\0").ok()?,
            free: *library.get(b"llapi_layout_free\0").ok()?,
            _library: library,
        })
    }
});

/// The library, if this file system is Lustre.
fn api_for(system: nix::Result<Statfs>) -> Option<&'static Api> {
    system.is_ok_and(|system| system.filesystem_type().0 as u64 == MAGIC).then(|| API.as_ref())?
}

fn is_unit(bytes: &usize) -> bool {
    bytes.is_multiple_of(LEAST_UNIT) && *bytes <= u32::MAX as usize
}

impl Wish {
    pub fn of(info: &Info) -> Self {
        let servers = info.parse("striping_factor").filter(|count| (-1..=MOST_SERVERS as c_int).contains(count));
        Self { unit: info.parse("striping_unit").filter(is_unit).unwrap_or(0), servers: servers.unwrap_or(0) }
    }

    /// Makes and opens the file, if anything is wished for and it would be a new one on Lustre.
    pub fn create(self, path: &Path, mode: Mode, permissions: u32) -> Creation {
        let attempt = || {
            let is_new = self != Self::default() && path.symlink_metadata().is_err();
            let path = is_new.then(|| std::path::absolute(path).ok())??;
            let (api, name) = (api_for(statfs(path.parent()?))?, CString::new(path.as_os_str().as_bytes()).ok()?);
            let access = if mode.read { libc::O_RDWR } else { libc::O_WRONLY };
            let flags = access | libc::O_CREAT | libc::O_EXCL | libc::O_CLOEXEC;
            // SAFETY: the name is a string. The first server and the pattern are left to the file system.
            Some(unsafe {
                (api.file_open)(name.as_ptr(), flags, permissions as _, self.unit as _, -1, self.servers, 0)
            })
        };
        match attempt() {
            // SAFETY: the descriptor is new, and ours.
            Some(descriptor @ 0..) => Creation::Made(unsafe { File::from_raw_fd(descriptor) }),
            Some(error) if error != -libc::EEXIST => Creation::Failed,
            _ => Creation::Untouched,
        }
    }
}

impl Stripes {
    /// A file whose layout changes along its length gives those of one part.
    pub fn of(file: &File) -> Self {
        let Some(api) = api_for(fstatfs(file)) else { return Self::default() };
        // SAFETY: the descriptor is open, and the layout is used only until it is freed.
        let [unit, servers] = unsafe {
            let layout = (api.layout_of)(file.as_raw_fd(), 0);
            if layout.is_null() {
                return Self::default();
            }
            let values = [api.size_of, api.count_of].map(|get| {
                let mut value = 0;
                (get(layout, &mut value) == 0).then_some(value as usize)
            });
            (api.free)(layout);
            values
        };
        let servers = servers.filter(|&count| count <= MOST_SERVERS);
        Self { unit: unit.filter(is_unit).unwrap_or(0), servers: servers.unwrap_or(0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_lustre_would_refuse_is_not_asked_for() {
        let wish = |factor, unit| Wish::of(&Info::from_iter([("striping_factor", factor), ("striping_unit", unit)]));
        assert_eq!(wish(" 8\r", "1048576 "), Wish { unit: 1 << 20, servers: 8 });
        assert_eq!(wish("-1", "1000"), Wish { unit: 0, servers: -1 });
        assert_eq!(wish("-2", "4294967296"), Wish::default());
        assert_eq!(wish("2001", "-65536"), Wish::default());
    }
}
