//! The part of libfabric's ABI 1.3 that we use, as `<rdma/fabric.h>` and its kin lay it out.
//!
//! Nearly every call goes through a table of functions in the object. A table ends here at the last entry that we
//! call, and an entry that we never call is a plain word.

use std::ffi::{c_char, c_int, c_void};

pub const MSG: u64 = 1 << 1;
pub const RMA: u64 = 1 << 2;
pub const READ: u64 = 1 << 8;
pub const WRITE: u64 = 1 << 9;
pub const RECV: u64 = 1 << 10;
pub const SEND: u64 = 1 << 11;
pub const REMOTE_READ: u64 = 1 << 12;
pub const REMOTE_WRITE: u64 = 1 << 13;
pub const REMOTE_CQ_DATA: u64 = 1 << 17;
pub const TRIGGER: u64 = 1 << 20;
pub const COMPLETION: u64 = 1 << 24;
pub const INJECT_COMPLETE: u64 = 1 << 26;
pub const DELIVERY_COMPLETE: u64 = 1 << 28;
pub const HMEM: u64 = 1 << 47;
pub const REMOTE_COMM: u64 = 1 << 52;
pub const RMA_EVENT: u64 = 1 << 56;
pub const SOURCE: u64 = 1 << 57;

pub const CONTEXT2: u64 = 1 << 52;
pub const RX_CQ_DATA: u64 = 1 << 56;
pub const CONTEXT: u64 = 1 << 59;

pub const MR_LOCAL: c_int = 1 << 2;
pub const MR_VIRT_ADDR: c_int = 1 << 4;
pub const MR_ALLOCATED: c_int = 1 << 5;
pub const MR_PROV_KEY: c_int = 1 << 6;
pub const MR_RMA_EVENT: c_int = 1 << 8;
pub const MR_ENDPOINT: c_int = 1 << 9;
pub const MR_HMEM: c_int = 1 << 10;
/// What real fabrics may demand of registered memory.
pub const MR_DEMANDS: c_int = MR_LOCAL | MR_VIRT_ADDR | MR_ALLOCATED | MR_PROV_KEY | MR_ENDPOINT;

pub const HMEM_CUDA: c_int = 1;

pub const EP_RDM: c_int = 3;
pub const THREAD_DOMAIN: c_int = 3;
pub const PROGRESS_AUTO: c_int = 1;
pub const PROGRESS_MANUAL: c_int = 2;
pub const RM_ENABLED: c_int = 2;
pub const CQ_FORMAT_MSG: c_int = 2;
pub const WAIT_NONE: c_int = 0;
pub const WAIT_FD: c_int = 3;

pub const SOCKADDR: u32 = 1;
pub const SOCKADDR_IN6: u32 = 3;
pub const ADDR_UNSPEC: u64 = u64::MAX;

pub const GETWAIT: c_int = 5;
pub const ENABLE: c_int = 6;
pub const OPT_ENDPOINT: c_int = 0;
/// Known from libfabric 1.22 on.
pub const OPT_MAX_MSG_SIZE: c_int = 12;

pub const EAGAIN: isize = libc::EAGAIN as isize;
pub const EAVAIL: isize = 259;

/// The `void *` that comes back with a completion, or a region's descriptor.
pub type Opaque = *mut c_void;

/// `struct fi_context2`, which an operation lends to the provider.
pub type Context = [u64; 8];

/// Whether the provider took an operation, or else wants it again later.
pub fn accepted(status: isize) -> Result<bool, c_int> {
    if status == 0 || status == -EAGAIN { Ok(status == 0) } else { Err(status.unsigned_abs() as c_int) }
}

#[repr(C)]
pub struct Info {
    pub next: *mut Info,
    pub caps: u64,
    pub mode: u64,
    pub addr_format: u32,
    pub src_addrlen: usize,
    dest_addrlen: usize,
    pub src_addr: *const libc::sockaddr,
    dest_addr: Opaque,
    handle: Opaque,
    pub tx_attr: *mut TxAttr,
    pub rx_attr: *mut RxAttr,
    pub ep_attr: *mut EpAttr,
    pub domain_attr: *mut DomainAttr,
    pub fabric_attr: *mut FabricAttr,
    pub nic: Opaque,
}

#[repr(C)]
pub struct TxAttr {
    caps_to_comp_order: [u64; 5],
    pub inject_size: usize,
}

#[repr(C)]
pub struct RxAttr {
    caps_to_total_buffered_recv: [u64; 6],
    pub size: usize,
}

#[repr(C)]
pub struct EpAttr {
    pub kind: c_int,
    pub protocol: u32,
    protocol_version: u32,
    pub max_msg_size: usize,
}

#[repr(C)]
pub struct DomainAttr {
    domain: Opaque,
    pub name: *const c_char,
    pub threading: c_int,
    control_progress: c_int,
    pub data_progress: c_int,
    pub resource_mgmt: c_int,
    pub av_type: c_int,
    pub mr_mode: c_int,
    pub mr_key_size: usize,
}

#[repr(C)]
pub struct FabricAttr {
    fabric: Opaque,
    pub name: *const c_char,
    pub prov_name: *const c_char,
}

#[derive(Default)]
#[repr(C)]
pub struct AvAttr {
    pub kind: c_int,
    pub rx_ctx_bits: c_int,
    pub count: usize,
    pub ep_per_node_to_flags: [u64; 4],
}

#[derive(Default)]
#[repr(C)]
pub struct CqAttr {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub wait_obj: c_int,
    pub signaling_vector_to_wait_set: [u64; 2],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct CqEntry {
    pub context: usize,
    pub flags: u64,
    pub len: usize,
}

#[derive(Default)]
#[repr(C)]
pub struct CqError {
    pub entry: CqEntry,
    buf_to_olen: [u64; 4],
    pub err: c_int,
    prov_errno: c_int,
    err_data_to_src_addr: [u64; 3],
}

/// The start of every object.
#[repr(C)]
pub struct Fid {
    class: usize,
    context: Opaque,
    pub ops: &'static FidOps,
}

#[repr(C)]
pub struct FidOps {
    size: usize,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, other: *mut Fid, flags: u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, command: c_int, argument: Opaque) -> c_int,
}

#[repr(C)]
pub struct Fabric {
    fid: Fid,
    pub ops: &'static FabricOps,
}

#[repr(C)]
pub struct FabricOps {
    size: usize,
    pub domain: unsafe extern "C" fn(*mut Fabric, *mut Info, *mut *mut Domain, Opaque) -> c_int,
    passive_ep_to_wait_open: [usize; 3],
    pub trywait: unsafe extern "C" fn(*mut Fabric, *mut *mut Fid, count: c_int) -> c_int,
}

#[repr(C)]
pub struct Domain {
    fid: Fid,
    pub ops: &'static DomainOps,
    pub mr: &'static MrOps,
}

#[repr(C)]
pub struct DomainOps {
    size: usize,
    pub av_open: unsafe extern "C" fn(*mut Domain, *mut AvAttr, *mut *mut Av, Opaque) -> c_int,
    pub cq_open: unsafe extern "C" fn(*mut Domain, *mut CqAttr, *mut *mut Cq, Opaque) -> c_int,
    pub endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, *mut *mut Ep, Opaque) -> c_int,
    scalable_ep: usize,
    pub cntr_open: unsafe extern "C" fn(*mut Domain, *mut CntrAttr, *mut *mut Cntr, Opaque) -> c_int,
}

#[repr(C)]
pub struct MrOps {
    size: usize,
    pub reg: unsafe extern "C" fn(
        *mut Domain,
        *const u8,
        len: usize,
        access: u64,
        offset: u64,
        key: u64,
        flags: u64,
        *mut *mut Mr,
        Opaque,
    ) -> c_int,
    regv: usize,
    pub regattr: unsafe extern "C" fn(*mut Domain, *const MrAttr, flags: u64, *mut *mut Mr) -> c_int,
}

#[repr(C)]
pub struct MrAttr {
    pub mr_iov: *const libc::iovec,
    pub iov_count: usize,
    pub access: u64,
    pub offset: u64,
    pub requested_key: u64,
    pub context: usize,
    pub auth_key: [usize; 2],
    pub iface: c_int,
    /// A union, of which the low half is CUDA's device.
    pub device: u64,
    /// Room for the fields of later versions, which some copy whatever the interface.
    pub later: [usize; 8],
}

#[repr(C)]
pub struct Mr {
    fid: Fid,
    pub descriptor: Opaque,
    pub key: u64,
}

#[repr(C)]
pub struct Av {
    fid: Fid,
    pub ops: &'static AvOps,
}

#[repr(C)]
pub struct AvOps {
    size: usize,
    pub insert: unsafe extern "C" fn(*mut Av, name: *const u8, count: usize, *mut u64, flags: u64, Opaque) -> c_int,
}

#[repr(C)]
pub struct Cq {
    fid: Fid,
    pub ops: &'static CqOps,
}

#[repr(C)]
pub struct CqOps {
    size: usize,
    pub read: unsafe extern "C" fn(*mut Cq, *mut CqEntry, count: usize) -> isize,
    readfrom: usize,
    pub readerr: unsafe extern "C" fn(*mut Cq, *mut CqError, flags: u64) -> isize,
}

#[repr(C)]
pub struct Ep {
    fid: Fid,
    pub ops: &'static EpOps,
    pub cm: &'static CmOps,
    pub msg: &'static MsgOps,
    pub rma: &'static RmaOps,
}

#[repr(C)]
pub struct EpOps {
    size: usize,
    cancel: usize,
    pub getopt: unsafe extern "C" fn(*mut Ep, level: c_int, name: c_int, value: *mut usize, len: *mut usize) -> c_int,
}

#[repr(C)]
pub struct CmOps {
    size: usize,
    setname: usize,
    pub getname: unsafe extern "C" fn(*mut Ep, name: *mut u8, len: *mut usize) -> c_int,
}

#[repr(C)]
pub struct MsgOps {
    size: usize,
    pub recv: unsafe extern "C" fn(*mut Ep, *mut u8, len: usize, descriptor: Opaque, from: u64, Opaque) -> isize,
    recvv_and_recvmsg: [usize; 2],
    pub send: unsafe extern "C" fn(*mut Ep, *const u8, len: usize, descriptor: Opaque, to: u64, Opaque) -> isize,
    sendv_and_sendmsg: [usize; 2],
    pub inject: unsafe extern "C" fn(*mut Ep, *const u8, len: usize, to: u64) -> isize,
}

#[repr(C)]
pub struct RmaOps {
    size: usize,
    pub read: unsafe extern "C" fn(
        *mut Ep,
        *mut u8,
        len: usize,
        descriptor: Opaque,
        from: u64,
        address: u64,
        key: u64,
        Opaque,
    ) -> isize,
    readv_to_writev: [usize; 4],
    pub writemsg: unsafe extern "C" fn(*mut Ep, *const MsgRma, flags: u64) -> isize,
}

#[repr(C)]
pub struct MsgRma {
    pub msg_iov: *const libc::iovec,
    pub desc: *mut Opaque,
    pub iov_count: usize,
    pub addr: u64,
    pub rma_iov: *const RmaIov,
    pub rma_iov_count: usize,
    pub context: Opaque,
    pub data: u64,
}

#[repr(C)]
pub struct RmaIov {
    pub addr: u64,
    pub len: usize,
    pub key: u64,
}

/// All zero: it counts completions, and has nothing to sleep on.
#[derive(Default)]
#[repr(C)]
pub struct CntrAttr([u64; 3]);

#[repr(C)]
pub struct Cntr {
    fid: Fid,
    pub ops: &'static CntrOps,
}

#[repr(C)]
pub struct CntrOps {
    size: usize,
    pub read: unsafe extern "C" fn(*mut Cntr) -> u64,
}

/// `struct fi_triggered_context2`, with a threshold.
#[repr(C)]
pub struct TriggeredContext {
    event_type: c_int,
    cntr: *mut Cntr,
    threshold: usize,
    internal: [usize; 5],
}

impl TriggeredContext {
    pub fn at(cntr: *mut Cntr, threshold: u64) -> Self {
        const TRIGGER_THRESHOLD: c_int = 0;
        Self { event_type: TRIGGER_THRESHOLD, cntr, threshold: threshold as usize, internal: [0; 5] }
    }
}
