//! A GPU's memory: telling it from the host's, and copying it.
//!
//! The driver is looked for whenever a library has been loaded, since programs often load it after `MPI_Init`. Only
//! [`cuda`] knows whose driver it is. Any thread may call here, so every use pushes a context and pops it again.

mod cuda;
mod mappings;
mod stage;

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cuda::{Attributes, Driver, RawContext, RawStream};
pub use cuda::{Fault, Handle, Result, Rows, installed_version};
pub use mappings::{Export, Key as MappingKey, Mappings};
pub use stage::Stage;

use super::sync::Mutex;
use super::{cma, loader};

/// The table of allocations starts afresh when it has so many, as nothing tells of those that are freed.
const MOST_ALLOCATIONS: usize = 4096;

static DRIVER: OnceLock<Driver> = OnceLock::new();
static KNOWN: Mutex<Known> = Mutex::new(Known { allocations: BTreeMap::new(), contexts: vec![], primaries: vec![] });

struct Known {
    /// By their starts: what [`locate`] has last found there. None overlap.
    allocations: BTreeMap<usize, Allocation>,
    contexts: Vec<&'static Context>,
    /// With their devices' ordinals.
    primaries: Vec<(i32, RawContext)>,
}

/// Where an address leads.
#[derive(Clone, Copy)]
pub enum Location {
    Host,
    /// Pinned or managed memory. The CPU may touch it, but the kernel may refuse to lend it to another process.
    Shared,
    Device(Allocation),
}

/// A range of addresses on a GPU.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub start: usize,
    pub end: usize,
    /// No other allocation of this process ever has it.
    pub id: u64,
    pub is_exportable: bool,
    pub context: &'static Context,
}

/// One of the program's contexts, and our streams in it.
pub struct Context {
    raw: RawContext,
    id: Option<u64>,
    /// The number of its GPU.
    pub device: i32,
    /// By [`Stream`].
    streams: [once_cell::sync::OnceCell<RawStream>; 2],
    /// Another has its handle now, as after a reset of the device. All that it held has gone with it.
    is_gone: AtomicBool,
}

/// Copies are waited for by the stream, so those that are only polled have their own.
#[derive(Clone, Copy)]
pub enum Stream {
    Staging,
    Peers,
}

/// A copy of `height` rows of `width` bytes.
#[derive(Clone, Copy)]
pub struct Rectangle {
    pub to: Rows,
    pub from: Rows,
    pub width: usize,
    pub height: usize,
}

/// A context that is the thread's current one until this is dropped, and a stream of it.
pub struct Queue {
    driver: &'static Driver,
    stream: RawStream,
    _current: Current,
}

/// Gives the thread its context and its capture mode back.
struct Current {
    driver: &'static Driver,
    earlier_mode: Option<cuda::CaptureMode>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

/// False only if the process has no memory on a GPU. It takes three instructions.
#[inline(always)]
pub fn may_be_in_use() -> bool {
    loader::has_news()
}

/// Runs the library's start, and then makes [`may_be_in_use`] false if it can.
pub fn watch_after<R>(start: impl FnOnce() -> R) -> R {
    let earlier = loader::List::now();
    let result = start();
    if may_be_in_use() {
        look(Some(&earlier));
    }
    result
}

/// Whether the process has loaded a driver that we use.
#[inline]
pub fn has_driver() -> bool {
    if may_be_in_use() && DRIVER.get().is_none() && !loader::is_unchanged() {
        look(None);
    }
    DRIVER.get().is_some()
}

/// Looks for the driver. What has been loaded since `earlier` is ours.
#[cold]
fn look(earlier: Option<&loader::List>) {
    static WATCHING: Mutex<()> = Mutex::new(());
    if !skein_settings::get().gpu.gpu {
        return loader::stop_watching(false);
    }
    // A driver that comes after this list was taken lies behind its last library.
    let list = loader::List::now();
    let found = Driver::find().map(|driver| DRIVER.get_or_init(|| driver));
    let stays = list.ends_with_system_library() || earlier.is_some_and(|earlier| list.ends_with_ours(earlier));
    let last = (found.is_none() && stays).then(|| list.keep_last()).flatten();
    // The loader is not called with this held: a thread may come here from a constructor, with the loader's lock.
    let _turn = WATCHING.lock();
    match (DRIVER.get(), last) {
        (Some(_), _) => loader::stop_watching(true),
        (None, Some(last)) => last.watch(),
        (None, None) => {}
    }
    list.accept();
}

fn driver() -> &'static Driver {
    DRIVER.get().expect("it has told of a GPU's memory")
}

/// Asks the driver, if there is one. An address may be reused at any time, so no answer serves for another buffer.
pub fn locate(address: usize) -> Result<Location> {
    if !has_driver() {
        return Ok(Location::Host);
    }
    let attributes = match driver().attributes(address) {
        Err(fault) if fault.means_no_gpu() => return Ok(Location::Host),
        Err(fault) => ask_again(address, fault)?,
        Ok(attributes) => attributes,
    };
    let Attributes::Device { context, ordinal, start, len, id, is_exportable } = attributes else {
        return Ok(if matches!(attributes, Attributes::Shared) { Location::Shared } else { Location::Host });
    };
    let known = &mut *KNOWN.lock();
    if let Some(same) = known.at(address).filter(|known| known.id == id) {
        return Ok(Location::Device(same));
    }
    let context = context.map_or_else(|| known.primary(ordinal), Ok)?;
    let context = known.context(context, ordinal);
    if !(start..start.saturating_add(len)).contains(&address) {
        // Where it ends is not known, so it is neither remembered nor a reason to cut a copy.
        return Ok(Location::Device(Allocation { start: 0, end: usize::MAX, id, is_exportable: false, context }));
    }
    let allocation = Allocation { start, end: start + len, id, is_exportable, context };
    known.insert(allocation);
    Ok(Location::Device(allocation))
}

/// The query may have failed only because this thread has no context. If not, what the CPU can read is the host's.
#[cold]
fn ask_again(address: usize, fault: Fault) -> Result<Attributes> {
    let context = KNOWN.lock().contexts.last().copied();
    let again = context.and_then(|context| context.enter().and_then(|_current| driver().attributes(address)).ok());
    let mut byte = 0u8;
    let (local, remote) = (cma::piece(&raw mut byte as usize, 1), cma::piece(address, 1));
    // SAFETY: the local piece is `byte`.
    let probe = || unsafe { cma::read(std::process::id() as libc::pid_t, &mut [local], &mut [remote]) };
    let is_out_of_reach = || probe().is_err_and(|why| why.raw_os_error() == Some(libc::EFAULT));
    again.map_or_else(|| if is_out_of_reach() { Err(fault) } else { Ok(Attributes::Unknown) }, Ok)
}

/// The allocation at an address of a buffer that is still in use since [`locate`] put it on a GPU.
pub fn recall(address: usize) -> Result<Option<Allocation>> {
    let known = KNOWN.lock().at(address);
    known.map_or_else(|| locate(address).map(Location::allocation), |known| Ok(Some(known)))
}

impl Location {
    pub fn allocation(self) -> Option<Allocation> {
        if let Self::Device(allocation) = self { Some(allocation) } else { None }
    }
}

impl Known {
    fn at(&self, address: usize) -> Option<Allocation> {
        self.allocations.range(..=address).next_back().map(|(_, &it)| it).filter(|it| address < it.end)
    }

    fn insert(&mut self, new: Allocation) {
        if self.allocations.len() == MOST_ALLOCATIONS {
            self.allocations.clear();
        }
        while let Some((&start, _)) =
            self.allocations.range(..new.end).next_back().filter(|(_, old)| old.end > new.start)
        {
            self.allocations.remove(&start);
        }
        self.allocations.insert(new.start, new);
    }

    fn primary(&mut self, ordinal: i32) -> Result<RawContext> {
        match self.primaries.iter().find(|known| known.0 == ordinal) {
            Some(&(_, context)) => Ok(context),
            None => driver().retain_primary(ordinal).inspect(|&context| self.primaries.push((ordinal, context))),
        }
    }

    fn context(&mut self, raw: RawContext, device: i32) -> &'static Context {
        let id = driver().context_id(raw);
        if let Some(place) = self.contexts.iter().position(|known| known.raw == raw) {
            if id.is_none_or(|id| self.contexts[place].id.is_none_or(|known| known == id)) {
                return self.contexts[place];
            }
            self.contexts.remove(place).is_gone.store(true, Relaxed);
            self.allocations.retain(|_, allocation| !allocation.context.is_gone());
        }
        let context =
            Box::leak(Box::new(Context { raw, id, device, streams: Default::default(), is_gone: false.into() }));
        self.contexts.push(context);
        context
    }
}

impl Allocation {
    pub fn holds(&self, start: usize, end: usize) -> bool {
        self.start <= start && end <= self.end
    }

    /// Prepares it for a NIC's access, and runs `register` in its context, which libfabric may need.
    pub fn for_rdma<R>(&self, register: impl FnOnce() -> R) -> Result<R> {
        let _current = self.context.enter()?;
        driver().make_copies_synchronous(self.start).map(|()| register())
    }

    /// What another process needs to map it.
    pub fn export(&self) -> Result<Export> {
        let _current = self.context.enter()?;
        Ok(Export { handle: driver().export(self.start)?, start: self.start, end: self.end })
    }
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Context {
    fn is_gone(&self) -> bool {
        self.is_gone.load(Relaxed)
    }

    fn enter(&self) -> Result<Current> {
        driver().push(self.raw)?;
        // In the usual mode, waiting for our own stream would spoil a graph that any thread is capturing.
        let earlier_mode = driver().exchange_capture_mode(cuda::CaptureMode::RELAXED);
        Ok(Current { driver: driver(), earlier_mode, _stays_on_its_thread: PhantomData })
    }

    /// Whether what it once mapped or registered at `address` has gone with it. The program may have destroyed it unseen,
    /// and its handle must then not be used.
    fn has_lost(&self, address: usize) -> bool {
        self.is_gone() || matches!(driver().attributes(address), Ok(Attributes::Unknown))
    }

    pub fn queue(&self, stream: Stream) -> Result<Queue> {
        let (driver, _current) = (driver(), self.enter()?);
        let stream = *self.streams[stream as usize].get_or_try_init(|| driver.new_stream())?;
        Ok(Queue { driver, stream, _current })
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // It fails only if the driver has ended, and then no context matters.
        _ = (self.earlier_mode.and_then(|mode| self.driver.exchange_capture_mode(mode)), self.driver.pop());
    }
}

impl Queue {
    /// Starts a copy.
    ///
    /// # Safety
    /// Both sides stay valid until the queue is idle.
    pub unsafe fn copy(&self, to: usize, from: usize, len: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.driver.copy(to, from, len, self.stream) }
    }

    /// Starts to copy evenly spaced rows. A driver may refuse their pitch, and they then go as a list.
    ///
    /// # Safety
    /// As for [`Queue::copy`].
    pub unsafe fn copy_rows(&self, rows: Rectangle) -> Result {
        let Rectangle { to, from, width, height } = rows;
        // SAFETY: the caller's promise.
        unsafe {
            if height > 1
                && (self.driver.copy_rows(to, from, width, height, self.stream).is_ok() || self.try_list(&[rows]))
            {
                return Ok(());
            }
            (0..height).try_for_each(|row| self.copy(to.start_of(row), from.start_of(row), width))
        }
    }

    /// Starts a list of copies, in one call if the driver can.
    ///
    /// # Safety
    /// As for [`Queue::copy`].
    pub unsafe fn copy_list(&self, list: &[Rectangle]) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            if list.len() > 1 && self.try_list(list) {
                return Ok(());
            }
            list.iter().try_for_each(|&rows| self.copy_rows(rows))
        }
    }

    /// Says whether the driver has taken all the rows in one call.
    unsafe fn try_list(&self, list: &[Rectangle]) -> bool {
        let rows =
            list.iter().flat_map(|it| (0..it.height).map(|row| (it.to.start_of(row), it.from.start_of(row), it.width)));
        let (to, from, lens): (Vec<_>, Vec<_>, Vec<_>) = rows.collect();
        // SAFETY: passed on.
        unsafe { self.driver.copy_many(&to, &from, &lens, self.stream) }.is_ok()
    }

    /// Waits until all copies have landed.
    pub fn wait(&self) -> Result {
        self.driver.wait(self.stream)
    }

    pub fn is_idle(&self) -> Result<bool> {
        self.driver.is_idle(self.stream)
    }
}
