//! Loading libfabric, and the few functions that it exports by name.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;

use once_cell::sync::OnceCell;

use super::api::{self, Fabric, FabricAttr, Info, Opaque};
use crate::base::error::{Error, Result};
use crate::error;
use crate::sys::exit;

/// The newest interface that we know, 1.18. Later libraries still serve it. With an older one, efa would leave RDMA off
/// on its first two generations of devices.
const INTERFACE: u32 = 1 << 16 | 18;

pub struct Library {
    pub version: u32,
    getinfo: unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, *const Info, *mut *mut Info) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const Info) -> *mut Info,
    pub freeinfo: unsafe extern "C" fn(*mut Info),
    pub fabric: unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Opaque) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

static LIBRARY: OnceCell<Library> = OnceCell::new();

impl Library {
    pub fn load() -> Result<&'static Self> {
        LIBRARY.get_or_try_init(|| {
            let path = &skein_settings::get().network.libfabric;
            let path = CString::new(path.as_os_str().as_bytes()).expect("the environment holds no zero bytes");
            // SAFETY: the user trusts the library, and each type is that of the function at that version. A plain
            // look-up would give the newest version, whose structures differ.
            unsafe {
                let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
                if handle.is_null() {
                    return Err(unusable());
                }
                exit::guard_destructors();
                Ok(Self {
                    version: function::<unsafe extern "C" fn() -> u32>(handle, c"fi_version", c"FABRIC_1.0")?(),
                    getinfo: function(handle, c"fi_getinfo", c"FABRIC_1.3")?,
                    dupinfo: function(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
                    freeinfo: function(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
                    fabric: function(handle, c"fi_fabric", c"FABRIC_1.1")?,
                    strerror: function(handle, c"fi_strerror", c"FABRIC_1.0")?,
                })
            }
        })
    }

    /// The list of what satisfies `hints`, at the address `source` if there is one. It is null if nothing does.
    pub fn offers(&self, hints: &Info, source: Option<IpAddr>) -> *mut Info {
        let (mut list, none) = (std::ptr::null_mut(), std::ptr::null());
        let source = source.and_then(|address| CString::new(address.to_string()).ok());
        let (node, flags) = source.as_ref().map_or((none, 0), |text| (text.as_ptr(), api::SOURCE));
        // SAFETY: the hints came from `dupinfo`.
        let status = unsafe { (self.getinfo)(INTERFACE.min(self.version), node, none, flags, hints, &mut list) };
        if status == 0 { list } else { std::ptr::null_mut() }
    }
}

/// # Safety
/// `F` is the type of that function.
unsafe fn function<F>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F> {
    // SAFETY: the handle is open, and the caller knows the type.
    unsafe {
        let address = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
        if address.is_null() { Err(unusable()) } else { Ok(std::mem::transmute_copy(&address)) }
    }
}

/// # Safety
/// A call of the dynamic loader has just failed.
unsafe fn unusable() -> Error {
    // SAFETY: the loader then has a message.
    let why = unsafe { text(libc::dlerror()) };
    error!(
        Other,
        "a job on several nodes needs libfabric 1.9 or later, which cannot be loaded: {why}. Install it on every host \
         (Debian's package is libfabric1), or give its path in SKEIN_LIBFABRIC"
    )
}

/// # Safety
/// `string` is null or ends with a zero.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned() }
}

/// libfabric's words for one of its error numbers, of either sign.
pub fn describe(code: c_int) -> String {
    let library = LIBRARY.get().expect("the number came from the library");
    // SAFETY: it gives a static string for any number.
    unsafe { text((library.strerror)(code.abs())) }
}

/// Turns the status of libfabric's function `name` into a result.
pub fn check(name: &str, status: c_int) -> Result {
    if status < 0 { Err(error!(Other, "libfabric's {name} failed: {}", describe(status))) } else { Ok(()) }
}
