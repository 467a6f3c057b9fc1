//! A window (MPI 4.1 §12.2): its members' memory as this process sees it, and all that the user can hang on it.

pub mod attached;
mod census;
pub mod create;
pub mod hints;
pub mod memory;
pub mod regions;
pub mod snapshot;
mod wreck;

use std::fmt;
use std::sync::atomic::AtomicU8;
use std::sync::{Arc, OnceLock};

use bytemuck::Zeroable;

use self::attached::Attached;
use self::census::Column;
use self::memory::Allocation;
use super::head_start::HeadStart;
use super::header::Header;
use super::messages::remote::Remote;
use super::sync::epoch::Epochs;
use crate::base::attribute::Attributes;
use crate::base::errhandler::ErrhandlerCell;
use crate::base::error::Result;
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::coll::plain;
use crate::construct::memory_kinds;
use crate::error;
use crate::object::Team;
use crate::progress;
use crate::runtime::deaths;
use crate::sys::sparse::Sparse;
use crate::sys::sync::Mutex;
use crate::transport::Neighbor;
use crate::transport::arena::Block;
use crate::transport::remains::Pin;

/// Which call made a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// How operations reach a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Direct,
    Cma,
    Messages,
}

/// One member's memory, at its address in this process.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub base: *mut u8,
    pub size: usize,
    pub disp_unit: usize,
}

/// One member, as the target of this process's operations. For one on another node all but `access` stays zero, and
/// [`Window::extent`] has the rest.
#[repr(C)]
pub(super) struct Target {
    /// Where its memory is mapped here, or zero.
    pub mapped: usize,
    /// One more than its size if operations access it directly at `mapped`, or else zero.
    pub direct_bound: usize,
    pub disp_unit: usize,
    pub header: Header,
    /// An [`Access`](super::sync::epoch::Access).
    pub access: AtomicU8,
    /// See [`memory::is_guarded`].
    pub is_guarded: bool,
    /// Where its memory is in its own process.
    pub address: usize,
    pub size: usize,
    /// A member on another node has none, nor has one that is never asked for anything.
    pub neighbor: Option<&'static Neighbor>,
    /// The window's number in its process.
    pub serial: u64,
}

// SAFETY: its fields are numbers, a flag, a raw pointer and an optional reference.
unsafe impl Zeroable for Target {}

/// A member's memory, at its address in the member's own process.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Extent {
    pub address: usize,
    pub size: usize,
    pub disp_unit: usize,
}

/// The extents of all members of a window that spans nodes.
struct Extents {
    addresses: Column,
    sizes: Column,
    disp_units: Column,
}

/// What a window holds of this process.
pub(super) struct Holdings {
    pub header: Block,
    pub memory: Option<Allocation>,
    pub attached: Attached,
    pub helper: Option<progress::Demand>,
    /// On the memory of this node's members, until this process has left the window.
    pub pin: Option<Pin>,
}

/// A window. It has a team of its own and no communicator, so no receive of the user's can see its messages.
#[repr(C)]
pub struct Window {
    /// By rank.
    pub(super) targets: Sparse<Target>,
    pub(super) remote: Option<Arc<Remote>>,
    pub(super) epochs: Epochs,
    /// Only an allocated window has one.
    pub(super) head_start: OnceLock<HeadStart>,
    pub(super) flavor: Flavor,
    /// Whether operations on other ranks may use memory that is mapped here.
    pub(super) uses_mappings: bool,
    pub(super) spans_nodes: bool,
    /// The ranks on this node.
    near: Vec<usize>,
    extents: Option<Box<Extents>>,
    pub(super) holdings: Mutex<Holdings>,
    pub(super) given_hints: Mutex<Info>,
    pub team: Arc<Team>,
    pub errhandler: ErrhandlerCell,
    pub attributes: Attributes<Window>,
    pub name: Mutex<Vec<u8>>,
}

impl Object for Window {
    const KIND: Kind = Kind::Win;

    #[inline]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<Window> = Table::new();
        &TABLE
    }
}

/// What messages call the window.
impl fmt::Display for Window {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name.lock();
        out.write_str(&if name.is_empty() { "the window".into() } else { String::from_utf8_lossy(&name) })
    }
}

impl Target {
    fn part(&self) -> Part {
        let size = if self.mapped == 0 { 0 } else { self.size };
        Part { base: self.mapped as *mut u8, size, disp_unit: self.disp_unit }
    }
}

impl Extents {
    fn get(&self, rank: usize) -> Extent {
        let [address, size, disp_unit] =
            [&self.addresses, &self.sizes, &self.disp_units].map(|it| it.get(rank) as usize);
        Extent { address, size, disp_unit }
    }
}

impl Window {
    /// How many ranks it has.
    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.targets.len()
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// The path to a member's memory, in a window that is not dynamic.
    pub fn path_to(&self, rank: usize) -> Path {
        match self.remote.as_ref().filter(|_| self.targets[rank].direct_bound == 0) {
            None => Path::Direct,
            Some(remote) if remote.needs_help_of(rank) => Path::Messages,
            Some(_) => Path::Cma,
        }
    }

    pub(super) fn own(&self) -> &Target {
        &self.targets[self.team.rank()]
    }

    pub(super) fn on_node_targets(&self) -> impl Iterator<Item = &Target> + Clone {
        self.near.iter().map(|&rank| &self.targets[rank])
    }

    #[inline]
    pub(super) fn extent(&self, rank: usize) -> Extent {
        let Target { address, size, disp_unit, neighbor, .. } = self.targets[rank];
        match &self.extents {
            Some(extents) if neighbor.is_none() => extents.get(rank),
            _ => Extent { address, size, disp_unit },
        }
    }

    /// The remote part of a window that spans nodes.
    pub(super) fn off_node(&self) -> &Remote {
        self.remote.as_ref().expect("off-node members are reached by messages")
    }

    /// This process's memory.
    pub fn part(&self) -> Part {
        self.own().part()
    }

    /// `MPI_Win_shared_query`. Without a rank it is the first part that is not empty. One that this process cannot
    /// load from and store to counts as empty.
    pub fn shared_part(&self, rank: Option<usize>) -> Result<Part> {
        if self.flavor == Flavor::Dynamic {
            return Err(error!(RmaFlavor, "{self} is dynamic, so it has no memory to query"));
        }
        let first = || self.near.iter().copied().find(|&rank| self.targets[rank].part().size > 0);
        let rank = rank.or_else(first).unwrap_or(0);
        Ok(Part { disp_unit: self.extent(rank).disp_unit, ..self.targets[rank].part() })
    }

    fn check_dynamic(&self) -> Result {
        match self.flavor {
            Flavor::Dynamic => Ok(()),
            _ => Err(error!(RmaFlavor, "{self} was not made by MPI_Win_create_dynamic")),
        }
    }

    /// `MPI_Win_attach`
    ///
    /// # Safety
    /// The memory stays valid until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result {
        self.check_dynamic()?;
        let is_guarded = memory::is_guarded(base as usize, size)?;
        // Even the origins on this node will send messages for it.
        let helper =
            (is_guarded && self.remote.is_some()).then(|| progress::demand_background(self.spans_nodes)).transpose()?;
        let holdings = &mut *self.holdings.lock();
        holdings.helper = holdings.helper.take().or(helper);
        holdings.attached.attach(self.own().header.listing(), base as usize, size, is_guarded)
    }

    /// `MPI_Win_detach`
    pub fn detach(&self, base: *const u8) -> Result {
        self.check_dynamic()?;
        self.holdings.lock().attached.detach(self.own().header.listing(), base as usize)
    }

    /// `MPI_Win_set_info`
    pub fn set_info(&self, info: &Info) {
        hints::merge(&mut self.given_hints.lock(), info);
    }

    /// `MPI_Win_get_info`
    pub fn info(&self) -> Info {
        let mut info = hints::in_use(&self.given_hints.lock());
        info.set(memory_kinds::KEY, memory_kinds::of(self.team.group()));
        info
    }

    /// Ends this process's part in the window's messages.
    pub(super) fn withdraw(&self) {
        if let Some(remote) = &self.remote {
            remote.server.close();
            self.team.lane().with(|lane| lane.stop_listening(&self.team));
        }
        let helper = self.holdings.lock().helper.take();
        drop(helper);
    }

    /// The program may have sent from other members' memory, whose owners are about to replace its pages.
    fn forget_registrations(&self) {
        if crate::transport::fabric::network().is_none() {
            return;
        }
        for &rank in &self.near {
            let Part { base, size, .. } = self.targets[rank].part();
            if size > 0 && (rank != self.team.rank() || self.flavor == Flavor::Shared) {
                // SAFETY: such a part lies in an arena.
                unsafe { crate::sys::memfd::forget_pages(base, size) };
            }
        }
    }
}

impl Ref<Window> {
    /// `MPI_Win_free`, which is collective. The memory goes with the last reference. A
    /// [fault](crate::base::error::Error::is_fault) frees it too, whatever its epoch.
    pub fn free(&self) -> Result {
        if self.team.check().is_ok() {
            self.check_no_epoch()?;
        }
        self.attributes.clear(self)?;
        let _pursuit = Purpose::WindowFree.pursue();
        let drained = self.remote.as_ref().map_or(Ok(()), |remote| remote.drain());
        if deaths::are_expected() {
            self.depart();
        }
        // Others may be in a passive-target epoch here until they arrive.
        match drained.and_then(|()| plain::barrier(&self.team)) {
            Ok(()) => self.withdraw(),
            Err(error) if error.is_fault() => {
                self.abandon();
                return Err(error);
            }
            Err(error) => return Err(error),
        }
        self.forget_registrations();
        wreck::clear_away();
        Ok(())
    }
}
