//! CUDA's driver API: the only file that knows its names, constants and structures, which follow `cuda.h` 12.9.
//!
//! The program loads and initialises the driver, never we. A function that an older driver lacks fails like any other.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::ptr::null;

const NOT_INITIALIZED: c_int = 3;
const DEINITIALIZED: c_int = 4;
const STUB_LIBRARY: c_int = 34;
const NO_DEVICE: c_int = 100;
const NOT_READY: c_int = 600;
/// Ours, for a function that is missing.
const MISSING: c_int = -1;

const MEMORY_TYPE_DEVICE: c_uint = 2;
const STREAM_NON_BLOCKING: c_uint = 1;
const HOST_REGISTER_PORTABLE: c_uint = 1;
const IPC_LAZY_ENABLE_PEER_ACCESS: c_uint = 1;
const SOURCE_ACCESS_IN_STREAM_ORDER: c_uint = 1;

/// `CUcontext`
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct RawContext(usize);

/// `CUstream`
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RawStream(usize);

/// What a thread may call while a graph is being captured: `CUstreamCaptureMode`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CaptureMode(c_uint);

impl CaptureMode {
    /// Anything that does not touch the captured stream.
    pub const RELAXED: Self = Self(2);
}

/// What another process of the node opens an allocation by: `CUipcMemHandle`.
#[derive(Clone, Copy, PartialEq, Eq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Handle([u8; 64]);

/// One side of a `CUDA_MEMCPY2D`.
#[derive(Default)]
#[repr(C)]
struct Side {
    x_in_bytes: usize,
    y: usize,
    memory_type: c_uint,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

/// `CUDA_MEMCPY2D`
#[repr(C)]
struct Copy2d {
    source: Side,
    destination: Side,
    width_in_bytes: usize,
    height: usize,
}

/// `CUmemcpyAttributes`
#[repr(C)]
struct CopyAttributes {
    source_access_order: c_uint,
    location_hints: [[c_int; 2]; 2],
    flags: c_uint,
}

const _: () = assert!(size_of::<Copy2d>() == 128 && size_of::<CopyAttributes>() == 24);

/// The first of some rows, and the distance from each to the next.
#[derive(Clone, Copy)]
pub enum Rows {
    Host { start: usize, pitch: usize },
    Device { start: usize, pitch: usize },
}

impl Rows {
    pub fn start_of(self, row: usize) -> usize {
        let (Self::Host { start, pitch } | Self::Device { start, pitch }) = self;
        start + row * pitch
    }
}

impl From<Rows> for Side {
    fn from(rows: Rows) -> Self {
        match rows {
            Rows::Host { start, pitch } => Self { memory_type: 1, host: start, pitch, ..Self::default() },
            Rows::Device { start, pitch } => {
                Self { memory_type: MEMORY_TYPE_DEVICE, device: start, pitch, ..Self::default() }
            }
        }
    }
}

/// What the driver knows of an address.
pub enum Attributes {
    Unknown,
    /// Pinned or managed memory, which the CPU may touch.
    Shared,
    /// Memory from a pool or from `cuMemCreate` may have no context.
    Device {
        context: Option<RawContext>,
        ordinal: c_int,
        start: usize,
        len: usize,
        id: u64,
        is_exportable: bool,
    },
}

/// A call of the driver that has failed.
#[derive(Clone, Debug)]
pub struct Fault {
    call: &'static str,
    code: c_int,
    text: String,
}

impl Fault {
    /// Whether it shows that the process has no memory on a GPU, yet or any more.
    pub fn means_no_gpu(&self) -> bool {
        matches!(self.code, NOT_INITIALIZED | DEINITIALIZED | STUB_LIBRARY | NO_DEVICE | MISSING)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self { call, code: MISSING, .. } => write!(out, "CUDA's driver has no {call}"),
            Self { call, code, text } => write!(out, "{call} failed with CUDA error {code}: {text}"),
        }
    }
}

pub type Result<T = ()> = std::result::Result<T, Fault>;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// The loaded driver.
        #[allow(non_snake_case)]
        pub struct Driver {
            $($name: Option<unsafe extern "C" fn($($parameter),*) -> c_int>,)*
        }

        impl Driver {
            /// # Safety
            /// The handle is that of CUDA's driver, and stays open.
            unsafe fn bind(handle: *mut c_void) -> Self {
                // SAFETY: the caller's promise. Each type is that of the function, and a null pointer makes `None`.
                unsafe {
                    Self {
                        $($name: std::mem::transmute_copy(
                            &libc::dlsym(handle, concat!(stringify!($name), "\0").as_ptr().cast()),
                        ),)*
                    }
                }
            }
        }
    };
}

functions! {
    cuGetErrorString(c_int, *mut *const c_char);
    cuDriverGetVersion(*mut c_int);
    cuPointerGetAttributes(c_uint, *const c_int, *const *mut c_void, usize);
    cuPointerSetAttribute(*const c_uint, c_int, usize);
    cuDeviceGet(*mut c_int, c_int);
    cuDevicePrimaryCtxRetain(*mut RawContext, c_int);
    cuCtxGetId(RawContext, *mut u64);
    cuCtxPushCurrent_v2(RawContext);
    cuCtxPopCurrent_v2(*mut RawContext);
    cuThreadExchangeStreamCaptureMode(*mut CaptureMode);
    cuStreamCreate(*mut RawStream, c_uint);
    cuStreamSynchronize(RawStream);
    cuStreamQuery(RawStream);
    cuMemcpyAsync(usize, usize, usize, RawStream);
    cuMemcpy2DAsync_v2(*const Copy2d, RawStream);
    cuMemcpyBatchAsync(
        *const usize, *const usize, *const usize, usize, *const CopyAttributes, *const usize, usize, *mut usize, RawStream
    );
    cuMemHostRegister_v2(*mut u8, usize, c_uint);
    cuMemHostUnregister(*mut u8);
    cuIpcGetMemHandle(*mut Handle, usize);
    cuIpcOpenMemHandle_v2(*mut usize, Handle, c_uint);
    cuIpcCloseMemHandle(usize);
}

macro_rules! call {
    ($driver:ident.$name:ident($($argument:expr),*)) => {
        $driver.check(stringify!($name), $driver.$name.map_or(MISSING, |function| function($($argument),*)))
    };
}

/// The version of CUDA that this host's driver is for, such as `12.9`. It is for tools, since it loads the driver.
pub fn installed_version() -> Option<String> {
    let mut version = 0;
    // SAFETY: a library of that name is the driver. The function writes one value, and needs no `cuInit`.
    unsafe {
        libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY);
        let driver = Driver::find()?;
        call!(driver.cuDriverGetVersion(&mut version)).ok()?;
    }
    Some(format!("{}.{}", version / 1000, version % 1000 / 10))
}

/// The functions from [`Driver::new_stream`] on need a current context.
impl Driver {
    /// The driver, if the process has loaded it. It then stays.
    pub fn find() -> Option<Self> {
        // SAFETY: nothing is loaded, and a library of that name is the driver. The loader's message is dropped, or the
        // program's next `dlerror` would give it.
        unsafe {
            let handle = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            let driver = (!handle.is_null()).then(|| Self::bind(handle));
            libc::dlerror();
            driver
        }
    }

    #[inline]
    fn check(&self, call: &'static str, code: c_int) -> Result {
        let mut fault = Fault { call, code, text: String::new() };
        if code == 0 {
            return Ok(());
        }
        let mut text = null();
        // SAFETY: it gives a static string, or null for a code that it does not know.
        unsafe {
            // Before `cuInit` every query fails, and nobody reads why.
            if let Some(describe) =
                self.cuGetErrorString.filter(|_| !matches!(code, MISSING | NOT_INITIALIZED | NOT_READY))
            {
                describe(code, &mut text);
            }
            if !text.is_null() {
                fault.text = CStr::from_ptr(text).to_string_lossy().into();
            }
        }
        Err(fault)
    }

    pub fn attributes(&self, address: usize) -> Result<Attributes> {
        // The memory type, context, ordinal, start and size of the range, buffer id, and whether it is managed or has IPC.
        const WANTED: [c_int; 8] = [2, 1, 9, 11, 12, 7, 8, 10];
        // The narrower ones fill the low bytes.
        const _: () = assert!(cfg!(target_endian = "little"));
        let mut values = [0u64; WANTED.len()];
        let places = values.each_mut().map(|value| std::ptr::from_mut(value).cast());
        // SAFETY: there is a place for each attribute, and none is wider than its place.
        unsafe {
            call!(self.cuPointerGetAttributes(WANTED.len() as c_uint, WANTED.as_ptr(), places.as_ptr(), address))
        }?;
        let [memory_type, context, ordinal, start, len, id, is_managed, has_ipc] = values;
        Ok(match memory_type as c_uint {
            0 => Attributes::Unknown,
            MEMORY_TYPE_DEVICE if is_managed == 0 => Attributes::Device {
                context: (context != 0).then_some(RawContext(context as usize)),
                ordinal: ordinal as c_int,
                start: start as usize,
                len: len as usize,
                id,
                is_exportable: has_ipc != 0,
            },
            _ => Attributes::Shared,
        })
    }

    /// A device's primary context, which then stays unless the program resets the device.
    pub fn retain_primary(&self, ordinal: c_int) -> Result<RawContext> {
        let (mut device, mut context) = (0, RawContext(0));
        // SAFETY: each writes one value.
        unsafe {
            call!(self.cuDeviceGet(&mut device, ordinal))?;
            call!(self.cuDevicePrimaryCtxRetain(&mut context, device)).and(Ok(context))
        }
    }

    /// What tells a context from an earlier one with the same handle. Drivers before CUDA 12 do not say.
    pub fn context_id(&self, context: RawContext) -> Option<u64> {
        let mut id = 0;
        // SAFETY: it writes one value.
        unsafe { call!(self.cuCtxGetId(context, &mut id)) }.ok().and(Some(id))
    }

    pub fn push(&self, context: RawContext) -> Result {
        // SAFETY: the handle came from the driver.
        unsafe { call!(self.cuCtxPushCurrent_v2(context)) }
    }

    pub fn pop(&self) -> Result {
        // SAFETY: it writes one value.
        unsafe { call!(self.cuCtxPopCurrent_v2(&mut RawContext(0))) }
    }

    /// Sets the calling thread's mode, and gives the one that it had. Drivers before CUDA 10.1 have none.
    pub fn exchange_capture_mode(&self, mut mode: CaptureMode) -> Option<CaptureMode> {
        // SAFETY: it reads and writes one value.
        unsafe { call!(self.cuThreadExchangeStreamCaptureMode(&mut mode)) }.ok().and(Some(mode))
    }

    /// A stream that waits for no other.
    pub fn new_stream(&self) -> Result<RawStream> {
        let mut stream = RawStream(0);
        // SAFETY: it writes one value.
        unsafe { call!(self.cuStreamCreate(&mut stream, STREAM_NON_BLOCKING)) }.and(Ok(stream))
    }

    pub fn wait(&self, stream: RawStream) -> Result {
        // SAFETY: the handle came from the driver.
        unsafe { call!(self.cuStreamSynchronize(stream)) }
    }

    pub fn is_idle(&self, stream: RawStream) -> Result<bool> {
        // SAFETY: the handle came from the driver.
        match unsafe { call!(self.cuStreamQuery(stream)) } {
            Err(Fault { code: NOT_READY, .. }) => Ok(false),
            outcome => outcome.and(Ok(true)),
        }
    }

    /// # Safety
    /// Both sides stay valid until the stream is idle.
    pub unsafe fn copy(&self, to: usize, from: usize, len: usize, stream: RawStream) -> Result {
        // SAFETY: the caller's promise.
        unsafe { call!(self.cuMemcpyAsync(to, from, len, stream)) }
    }

    /// # Safety
    /// As for [`Driver::copy`].
    pub unsafe fn copy_rows(&self, to: Rows, from: Rows, width: usize, height: usize, stream: RawStream) -> Result {
        let copy = Copy2d { source: from.into(), destination: to.into(), width_in_bytes: width, height };
        // SAFETY: the caller's promise.
        unsafe { call!(self.cuMemcpy2DAsync_v2(&copy, stream)) }
    }

    /// Makes unrelated copies in one call, which CUDA 12.8 brought.
    ///
    /// # Safety
    /// As for [`Driver::copy`], and the lists are equally long.
    pub unsafe fn copy_many(&self, to: &[usize], from: &[usize], lens: &[usize], stream: RawStream) -> Result {
        let attributes = CopyAttributes {
            source_access_order: SOURCE_ACCESS_IN_STREAM_ORDER,
            location_hints: [[0; 2]; 2],
            flags: 0,
        };
        let ([to, from, sizes], count) = ([to, from, lens].map(<[_]>::as_ptr), lens.len());
        // SAFETY: the caller's promise. The one set of attributes applies from the first copy on.
        unsafe { call!(self.cuMemcpyBatchAsync(to, from, sizes, count, &attributes, &0, 1, &mut 0, stream)) }
    }

    /// Pins host memory for all contexts.
    ///
    /// # Safety
    /// It stays mapped until it has been unregistered.
    pub unsafe fn register(&self, start: *mut u8, len: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe { call!(self.cuMemHostRegister_v2(start, len, HOST_REGISTER_PORTABLE)) }
    }

    /// # Safety
    /// No copy uses the memory.
    pub unsafe fn unregister(&self, start: *mut u8) -> Result {
        // SAFETY: the caller's promise.
        unsafe { call!(self.cuMemHostUnregister(start)) }
    }

    /// Has the program's synchronous copies to an allocation land before they return, as RDMA needs.
    pub fn make_copies_synchronous(&self, start: usize) -> Result {
        const SYNC_MEMOPS: c_int = 6;
        // SAFETY: it reads one value.
        unsafe { call!(self.cuPointerSetAttribute(&1, SYNC_MEMOPS, start)) }
    }

    /// `start` is that of an allocation.
    pub fn export(&self, start: usize) -> Result<Handle> {
        let mut handle = Handle([0; 64]);
        // SAFETY: it writes one value.
        unsafe { call!(self.cuIpcGetMemHandle(&mut handle, start)) }.and(Ok(handle))
    }

    /// Maps another process's allocation, and gives its start here.
    pub fn open(&self, handle: Handle) -> Result<usize> {
        let mut start = 0;
        // SAFETY: it writes one value.
        unsafe { call!(self.cuIpcOpenMemHandle_v2(&mut start, handle, IPC_LAZY_ENABLE_PEER_ACCESS)) }.and(Ok(start))
    }

    /// # Safety
    /// No copy uses the mapping.
    pub unsafe fn close(&self, start: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe { call!(self.cuIpcCloseMemHandle(start)) }
    }
}
