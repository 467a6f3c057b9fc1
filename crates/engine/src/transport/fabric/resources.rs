//! libfabric's objects behind one endpoint, and memory that is registered with them. They are never closed.

use std::ops::Range;
use std::os::fd::RawFd;
use std::ptr::null_mut;

use bytemuck::{Pod, Zeroable};

use super::api::{self, Av, AvAttr, Cntr, Cq, CqAttr, Domain, Ep, Fabric, Fid, Info, Mr, MrAttr, Opaque};
use super::library::{Library, check};
use super::provider::Choice;
use super::sizing;
use crate::base::error::Result;
use crate::error;
use crate::runtime::digest;
use crate::transport::peer::NetworkName;

/// A name starts with a hash of its provider and format, so that one of another provider is never misread.
const BRAND: usize = size_of::<u32>();

/// These accept `FI_WAIT_FD`, but their progress is what signals it, and that runs by itself only inside `fi_wait`.
const SILENT: [&str; 2] = ["psm2", "psm3"];

pub struct Resources {
    fabric: *mut Fabric,
    pub domain: *mut Domain,
    av: *mut Av,
    pub cq: *mut Cq,
    pub ep: *mut Ep,
    pub info: &'static Info,
    /// Becomes readable when the provider needs attention. Not all providers have one.
    pub descriptor: Option<RawFd>,
    brand: [u8; BRAND],
    mr_mode: i32,
    last_key: u64,
}

// SAFETY: the domain was opened for one thread at a time, which is any thread that has `&mut`.
unsafe impl Send for Resources {}

/// Registered memory. It is dropped only by who has the [`Resources`].
pub struct Region {
    mr: *mut Mr,
    address: usize,
    /// How a peer names the first byte.
    start: u64,
}

// SAFETY: as for `Resources`.
unsafe impl Send for Region {}
// SAFETY: a shared region is only read.
unsafe impl Sync for Region {}

/// What a peer needs in order to reach a [`Region`].
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Remote {
    pub address: u64,
    pub key: u64,
}

impl Resources {
    /// Opens an endpoint with room for that many `completions`.
    pub fn open(library: &Library, choice: &Choice, info: &'static mut Info, completions: usize) -> Result<Self> {
        let (mut fabric, mut domain, mut av, mut cq, mut ep) =
            (null_mut(), null_mut(), null_mut(), null_mut(), null_mut());
        let mut descriptor: RawFd = -1;
        // SAFETY: these are the steps of fi_endpoint(3), and each object is used only once it is open.
        let mr_mode = unsafe {
            check("fi_fabric", (library.fabric)(info.fabric_attr, &mut fabric, null_mut()))?;
            check("fi_domain", ((*fabric).ops.domain)(fabric, info, &mut domain, null_mut()))?;
            let ops = (*domain).ops;
            let mut attr =
                AvAttr { kind: (*info.domain_attr).av_type, count: sizing::addresses(), ..AvAttr::default() };
            check("fi_av_open", (ops.av_open)(domain, &mut attr, &mut av, null_mut()))?;
            let mut open_cq = |wait_obj| {
                let mut attr = CqAttr { size: completions, format: api::CQ_FORMAT_MSG, wait_obj, ..CqAttr::default() };
                check("fi_cq_open", (ops.cq_open)(domain, &mut attr, &mut cq, null_mut()))
            };
            let has_descriptor = !SILENT.contains(&choice.core()) && open_cq(api::WAIT_FD).is_ok();
            if !has_descriptor {
                open_cq(api::WAIT_NONE)?;
            }
            check("fi_endpoint", (ops.endpoint)(domain, info, &mut ep, null_mut()))?;
            bind(ep.cast(), av.cast(), 0)?;
            bind(ep.cast(), cq.cast(), api::SEND | api::RECV)?;
            control(ep.cast(), api::ENABLE, null_mut()).map_err(|why| sizing::advise(choice, why))?;
            if has_descriptor && control(cq.cast(), api::GETWAIT, (&raw mut descriptor).cast()).is_err() {
                descriptor = -1;
            }
            (*info.domain_attr).mr_mode
        };
        let brand = digest(&[choice.provider.as_bytes(), &info.addr_format.to_le_bytes()]) as u32;
        let last_key = getrandom::u64().map_err(|why| error!(Other, "cannot get a random number: {why}"))?;
        let descriptor = (descriptor >= 0).then_some(descriptor);
        Ok(Self { fabric, domain, av, cq, ep, info, descriptor, brand: brand.to_le_bytes(), mr_mode, last_key })
    }

    pub fn name(&mut self) -> Result<NetworkName> {
        let mut name = NetworkName::zeroed();
        let (brand, rest) = name.bytes.split_at_mut(BRAND);
        brand.copy_from_slice(&self.brand);
        let mut len = rest.len();
        // SAFETY: there is room for `len` bytes.
        check("fi_getname", unsafe { ((*self.ep).cm.getname)(self.ep, rest.as_mut_ptr(), &mut len) })?;
        name.len = (BRAND + len) as _;
        Ok(name)
    }

    /// The provider's number for another endpoint. It connects when something is first sent there.
    pub fn insert(&mut self, name: &NetworkName) -> Result<u64> {
        let Some(name) = name.bytes.strip_prefix(&self.brand) else {
            return Err(error!(Other, "it uses another libfabric provider; SKEIN_NETWORK_PROVIDER names one for all"));
        };
        let mut number = api::ADDR_UNSPEC;
        // SAFETY: the name is in this provider's format.
        let inserted = unsafe { ((*self.av).ops.insert)(self.av, name.as_ptr(), 1, &mut number, 0, null_mut()) };
        check("fi_av_insert", if inserted == 0 { -libc::EADDRNOTAVAIL } else { inserted }).map(|()| number)
    }

    /// Whether the descriptor will announce whatever happens next. If not, there is work now.
    pub fn may_sleep(&mut self) -> bool {
        let mut cq = self.cq.cast();
        // SAFETY: it is a list of one open object.
        self.descriptor.is_none()
            || unsafe { ((*self.fabric).ops.trywait)(self.fabric, &mut cq, 1) } as isize != -api::EAGAIN
    }

    /// Whether registering memory fails unless all its pages are there.
    pub fn pins_pages(&self) -> bool {
        self.mr_mode & api::MR_ALLOCATED != 0
    }

    /// Whether the buffers of this process's own operations must be registered.
    pub fn needs_local_regions(&self) -> bool {
        self.mr_mode & api::MR_LOCAL != 0
    }

    /// Registers memory that only this process's own operations use, if the provider demands it.
    pub fn register_locally(&mut self, address: *const u8, len: usize, access: u64) -> Result<Option<Region>> {
        self.needs_local_regions().then(|| self.register(address, len, access)).transpose()
    }

    pub fn register(&mut self, address: *const u8, len: usize, access: u64) -> Result<Region> {
        self.register_counted(address, len, access, null_mut())
    }

    /// The same with a counter, unless that is null, of what peers write there.
    pub fn register_counted(
        &mut self,
        address: *const u8,
        len: usize,
        access: u64,
        counter: *mut Cntr,
    ) -> Result<Region> {
        let (mut mr, flags) = (null_mut(), if counter.is_null() { 0 } else { api::RMA_EVENT });
        let key = self.next_key();
        // SAFETY: registering touches no memory, and the region is used only once it is open.
        unsafe {
            let status = ((*self.domain).mr.reg)(self.domain, address, len, access, 0, key, flags, &mut mr, null_mut());
            check("fi_mr_reg", status).and_then(|()| self.enable(mr, address, counter))
        }
    }

    /// Whether a GPU's memory may be registered.
    pub fn serves_gpus(&self) -> bool {
        self.info.caps & api::HMEM != 0
    }

    pub fn register_on_gpu(&mut self, memory: Range<usize>, device: i32, access: u64) -> Result<Region> {
        let (mut mr, address) = (null_mut(), std::ptr::with_exposed_provenance_mut::<u8>(memory.start));
        let attributes = MrAttr {
            mr_iov: &libc::iovec { iov_base: address.cast(), iov_len: memory.len() },
            iov_count: 1,
            access,
            offset: 0,
            requested_key: self.next_key(),
            context: 0,
            auth_key: [0; 2],
            iface: api::HMEM_CUDA,
            device: device as u64,
            later: [0; 8],
        };
        // SAFETY: as in `register_counted`.
        unsafe {
            check("fi_mr_regattr", ((*self.domain).mr.regattr)(self.domain, &attributes, 0, &mut mr))?;
            self.enable(mr, address, null_mut())
        }
    }

    fn next_key(&mut self) -> u64 {
        self.last_key = self.last_key.wrapping_add(1);
        // SAFETY: the description has all its parts.
        self.last_key & u64::MAX >> (64 - 8 * unsafe { (*self.info.domain_attr).mr_key_size }.clamp(1, 8))
    }

    /// # Safety
    /// `mr` has just been opened, for the memory at `address`.
    unsafe fn enable(&mut self, mr: *mut Mr, address: *const u8, counter: *mut Cntr) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe {
            let start = if self.mr_mode & api::MR_VIRT_ADDR != 0 { address as u64 } else { 0 };
            let region = Region { mr, address: address.addr(), start };
            if !counter.is_null() {
                bind(mr.cast(), counter.cast(), api::REMOTE_WRITE)?;
            }
            if self.mr_mode & api::MR_ENDPOINT != 0 {
                bind(mr.cast(), self.ep.cast(), 0)?;
            }
            if self.mr_mode & (api::MR_ENDPOINT | api::MR_RMA_EVENT) != 0 {
                control(mr.cast(), api::ENABLE, null_mut())?;
            }
            Ok(region)
        }
    }
}

impl Region {
    pub fn descriptor(region: Option<&Self>) -> Opaque {
        // SAFETY: the region is open.
        region.map_or(null_mut(), |region| unsafe { (*region.mr).descriptor })
    }

    pub fn remote(&self) -> Remote {
        // SAFETY: the region is open.
        Remote { address: self.start, key: unsafe { (*self.mr).key } }
    }

    /// The same for one of its bytes.
    pub fn remote_at(&self, address: usize) -> Remote {
        Remote { address: self.start + (address - self.address) as u64, ..self.remote() }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let fid = self.mr.cast::<Fid>();
        // SAFETY: it is open, and no operation uses it any more.
        unsafe { ((*fid).ops.close)(fid) };
    }
}

/// # Safety
/// Both objects are open.
unsafe fn bind(fid: *mut Fid, other: *mut Fid, flags: u64) -> Result {
    // SAFETY: the caller's promise.
    check("fi_bind", unsafe { ((*fid).ops.bind)(fid, other, flags) })
}

/// # Safety
/// The object is open, and the argument suits the command.
unsafe fn control(fid: *mut Fid, command: i32, argument: Opaque) -> Result {
    // SAFETY: the caller's promise.
    check("fi_control", unsafe { ((*fid).ops.control)(fid, command, argument) })
}
