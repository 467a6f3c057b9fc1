//! Writes that the provider makes by itself when a counter of arrivals reaches a threshold (fi_trigger(3)).
//!
//! They have an endpoint of their own, opened at first use, which asks for automatic progress and for capabilities that
//! would narrow the choice of a provider for messages. A [`Counter`] is a registered word with a count of the writes to
//! it. The count tells what has happened; completions only wake a sleeper and give back memory.

use std::ffi::CString;
use std::net::IpAddr;
use std::os::fd::RawFd;
use std::ptr::null_mut;
use std::sync::LazyLock;

use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;

use super::api::{self, Cntr, CqEntry, CqError, Fid, Info, MsgRma, RmaIov, TriggeredContext};
use super::library::{Library, check};
use super::network::network;
use super::provider::Choice;
use super::resources::{Region, Remote, Resources};
use crate::base::error::{Error, Result};
use crate::error;
use crate::sys::sync::{Mutex, MutexGuard};
use crate::transport::peer::NetworkName;

const COMPLETIONS: usize = 1024;

/// What every write carries. Nobody reads it.
type Word = u64;

static ENDPOINT: OnceCell<Mutex<Endpoint>> = OnceCell::new();

struct Endpoint {
    resources: Resources,
    name: NetworkName,
    /// The provider's numbers for other endpoints, by name.
    numbers: FxHashMap<Vec<u8>, u64>,
    /// Those that are not over, oldest first.
    #[expect(clippy::vec_box, reason = "the provider keeps the address of each")]
    signals: Vec<Box<Signal>>,
}

// SAFETY: the pointers in the signals name the provider's objects, which only the holder of the lock uses.
unsafe impl Send for Endpoint {}

/// One triggered write.
#[repr(C)]
struct Signal {
    /// First, so that a completion's context is the signal's address. The provider may overwrite it.
    context: TriggeredContext,
    cntr: *mut Cntr,
    threshold: u64,
    source: (*mut Word, api::Opaque),
    to: RemoteCounter,
    stage: Stage,
}

enum Stage {
    Unposted,
    Posted,
    Failed(Error),
}

/// All that another process needs in order to signal a counter.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct CounterAddress(NetworkName, Remote);

/// A counter, as this process's endpoint names it.
#[derive(Clone, Copy)]
pub struct RemoteCounter(u64, Remote);

/// A counter of the signals that have arrived.
pub struct Counter {
    cntr: *mut Cntr,
    /// Present while the counter is open.
    region: Option<Region>,
    word: *mut Word,
}

// SAFETY: its objects are used only under the endpoint's lock, and only the provider touches the word.
unsafe impl Send for Counter {}
// SAFETY: as for `Send`.
unsafe impl Sync for Counter {}

/// libfabric's description of the network's provider and interface with triggers, if they have them.
fn offer() -> Option<(&'static Library, Choice, &'static mut Info)> {
    let choice = network()?.lock().choice.clone();
    let (library, provider) = (Library::load().ok()?, CString::new(&*choice.provider).ok()?);
    // SAFETY: `dupinfo` gives zeroed hints with all their parts. The name is taken back before they are freed, and the
    // chosen entry is copied before the list is.
    unsafe {
        let hints = &mut *(library.dupinfo)(std::ptr::null());
        hints.caps = api::RMA | api::WRITE | api::REMOTE_WRITE | api::REMOTE_COMM | api::TRIGGER | api::RMA_EVENT;
        hints.mode = api::CONTEXT | api::CONTEXT2;
        (*hints.ep_attr).kind = api::EP_RDM;
        let domain = &mut *hints.domain_attr;
        domain.mr_mode = api::MR_DEMANDS | api::MR_RMA_EVENT;
        domain.data_progress = api::PROGRESS_AUTO;
        (*hints.fabric_attr).prov_name = provider.as_ptr();
        let list = library.offers(hints, choice.address.filter(IpAddr::is_loopback));
        (*hints.fabric_attr).prov_name = std::ptr::null();
        (library.freeinfo)(hints);
        let mut entries = std::iter::successors(list.as_ref(), |info| info.next.as_ref());
        let info = entries.find(|info| Choice::of(info) == choice).map(|info| &mut *(library.dupinfo)(info));
        (library.freeinfo)(list);
        Some((library, choice, info?))
    }
}

/// Whether the provider has triggered operations. The network must be open.
pub fn is_offered() -> bool {
    // SAFETY: the description is a copy that nothing else has.
    static IS_OFFERED: LazyLock<bool> =
        LazyLock::new(|| offer().map(|(library, _, info)| unsafe { (library.freeinfo)(info) }).is_some());
    *IS_OFFERED
}

fn endpoint() -> Option<MutexGuard<'static, Endpoint>> {
    ENDPOINT.get().map(|endpoint| endpoint.lock())
}

/// For the network's thread: takes in what has happened. Says whether anything has, and whether [`descriptor`] will
/// announce what happens next.
pub(super) fn attend() -> (bool, bool) {
    endpoint().map_or((false, true), |mut endpoint| (endpoint.pump(), endpoint.resources.may_sleep()))
}

pub(super) fn descriptor() -> Option<RawFd> {
    endpoint()?.resources.descriptor
}

impl Endpoint {
    fn open() -> Result<Mutex<Self>> {
        let (library, choice, info) = offer().ok_or_else(|| error!(Other, "the provider has no triggered writes"))?;
        let mut resources = skein_pmi::undisturbed(|| Resources::open(library, &choice, info, COMPLETIONS))?;
        let name = resources.name()?;
        Ok(Mutex::new(Self { resources, name, numbers: FxHashMap::default(), signals: Vec::new() }))
    }

    /// Posts what waits, and reads the completions. Says whether there were any.
    fn pump(&mut self) -> bool {
        for signal in self.signals.iter_mut().filter(|signal| matches!(signal.stage, Stage::Unposted)) {
            signal.post(&self.resources);
        }
        let (cq, mut moved) = (self.resources.cq, false);
        loop {
            let mut event = CqError::default();
            // SAFETY: the queue is open, and there is room for one entry of either kind.
            let count = unsafe {
                match ((*cq).ops.read)(cq, &mut event.entry, 1) {
                    status if status == -api::EAVAIL => ((*cq).ops.readerr)(cq, &mut event, 0),
                    count => count,
                }
            };
            if count <= 0 {
                return moved;
            }
            self.complete(event.entry, check("triggered write", -event.err.abs()));
            moved = true;
        }
    }

    /// An entry for another process's write has no context of ours.
    fn complete(&mut self, entry: CqEntry, outcome: Result) {
        let index = self.signals.iter().position(|signal| (&raw const **signal).addr() == entry.context);
        match (index, outcome) {
            (None, _) => {}
            (Some(index), Ok(())) => _ = self.signals.remove(index),
            (Some(index), Err(error)) => self.signals[index].stage = Stage::Failed(error),
        }
    }
}

impl Signal {
    fn post(&mut self, resources: &Resources) {
        let ((word, mut descriptor), RemoteCounter(number, remote), len) = (self.source, self.to, size_of::<Word>());
        self.context = TriggeredContext::at(self.cntr, self.threshold);
        let message = MsgRma {
            msg_iov: &libc::iovec { iov_base: word.cast(), iov_len: len },
            desc: &mut descriptor,
            iov_count: 1,
            addr: number,
            rma_iov: &RmaIov { addr: remote.address, len, key: remote.key },
            rma_iov_count: 1,
            context: (&raw mut self.context).cast(),
            data: 0,
        };
        // The data is there only to make an entry at the other end, which wakes it.
        let flags = api::TRIGGER | api::COMPLETION | api::INJECT_COMPLETE | api::REMOTE_CQ_DATA;
        // SAFETY: the provider copies the message. The signal stays until it completes, and so does its counter.
        let status = unsafe { ((*resources.ep).rma.writemsg)(resources.ep, &message, flags) };
        if status != -api::EAGAIN {
            self.stage = check("fi_writemsg", status as i32).map_or_else(Stage::Failed, |()| Stage::Posted);
        }
    }
}

impl Counter {
    /// Fails if the provider has no counter left, or refuses a triggered write although it claims to have them.
    pub fn open() -> Result<Self> {
        static IS_PROVEN: OnceCell<()> = OnceCell::new();
        ENDPOINT.get_or_try_init(Endpoint::open)?;
        IS_PROVEN.get_or_try_init(|| {
            let trial = Self::make()?;
            trial.signal_at(0, trial.reach(&trial.address())?);
            while !trial.has_passed(1)? {
                std::thread::yield_now();
            }
            Result::Ok(())
        })?;
        Self::make()
    }

    fn make() -> Result<Self> {
        let mut counter = Self { cntr: null_mut(), region: None, word: Box::into_raw(Box::new(0)) };
        let resources = &mut Self::endpoint().resources;
        let (domain, mut attr) = (resources.domain, api::CntrAttr::default());
        // SAFETY: the domain is open.
        check("fi_cntr_open", unsafe { ((*domain).ops.cntr_open)(domain, &mut attr, &mut counter.cntr, null_mut()) })?;
        let access = api::WRITE | api::REMOTE_WRITE;
        counter.region =
            Some(resources.register_counted(counter.word.cast(), size_of::<Word>(), access, counter.cntr)?);
        Ok(counter)
    }

    fn endpoint() -> MutexGuard<'static, Endpoint> {
        endpoint().expect("it is opened before any counter")
    }

    pub fn address(&self) -> CounterAddress {
        CounterAddress(Self::endpoint().name, self.region.as_ref().expect("the counter is open").remote())
    }

    pub fn reach(&self, CounterAddress(name, remote): &CounterAddress) -> Result<RemoteCounter> {
        let Endpoint { resources, numbers, .. } = &mut *Self::endpoint();
        let number = numbers.get(&name.bytes[..]).map_or_else(|| resources.insert(name), |&number| Ok(number))?;
        numbers.insert(name.bytes.to_vec(), number);
        Ok(RemoteCounter(number, *remote))
    }

    /// Has the provider signal another counter once this one has counted to `threshold`.
    pub fn signal_at(&self, threshold: u64, to: RemoteCounter) {
        let mut endpoint = Self::endpoint();
        let (cntr, source) = (self.cntr, (self.word, Region::descriptor(self.region.as_ref())));
        let context = TriggeredContext::at(cntr, threshold);
        endpoint.signals.push(Box::new(Signal { context, cntr, threshold, source, to, stage: Stage::Unposted }));
        endpoint.pump();
    }

    /// Whether the counter has counted to `threshold`, and the signals that were due by then have left.
    pub fn has_passed(&self, threshold: u64) -> Result<bool> {
        let mut endpoint = Self::endpoint();
        endpoint.pump();
        let mut has_passed = true;
        for signal in endpoint.signals.iter().filter(|it| it.cntr == self.cntr && it.threshold <= threshold) {
            if let Stage::Failed(error) = &signal.stage {
                return Err(error.clone());
            }
            has_passed = false;
        }
        // SAFETY: the counter is open.
        Ok(has_passed && unsafe { ((*self.cntr).ops.read)(self.cntr) } >= threshold)
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        let endpoint = Self::endpoint();
        // After a failure, signals may be left that the provider still holds. They keep everything.
        if endpoint.signals.iter().any(|signal| signal.cntr == self.cntr) {
            return std::mem::forget(self.region.take());
        }
        self.region = None;
        let fid = self.cntr.cast::<Fid>();
        // SAFETY: no operation and no region uses either any more, and the word came from a box.
        unsafe {
            fid.as_ref().map(|open| (open.ops.close)(fid));
            drop(Box::from_raw(self.word));
        }
    }
}
