//! Making a window (MPI 4.1 §12.2.1 to §12.2.4), and choosing the path to each of its members.
//!
//! It takes a few collectives on the parent team, and no communicator, file or descriptor. A member that fails goes on
//! through all of them, so that every member returns an error of the same class.

use std::sync::{Arc, Mutex, OnceLock};

use skein_settings::RmaPath;

use super::attached::Attached;
use super::epoch::Epochs;
use super::exchange::Exchange;
use super::head_start;
use super::header::Header;
use super::helper::Lease;
use super::hints;
use super::memory::{self, Allocation};
use super::remote::{Link, Remote, Way};
use super::window::{Flavor, Holdings, Target, Window};
use crate::base::attribute::Attributes;
use crate::base::errhandler::ErrhandlerCell;
use crate::base::error::{Class, Error, Result};
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::plain;
use crate::error;
use crate::object::{Context, Members, Team};
use crate::op::Builtin;
use crate::progress;
use crate::sys;
use crate::transport::arena;

/// A rank that wants less does not look up the free memory, which takes several files.
const UNCHECKED_BYTES: usize = 8 << 20;

/// What a member asks of the library's memory.
#[derive(Clone, Copy)]
struct Wish {
    size: usize,
    /// What the node had left before any member allocated.
    available: u64,
    is_apart: bool,
}

/// Where a member's memory is.
#[derive(Clone, Copy, Default)]
struct Placement {
    /// In the member's process.
    address: usize,
    size: usize,
    disp_unit: usize,
    /// In the member's arena, if it lies there.
    offset: Option<u64>,
}

/// What each member tells the others, unless it has failed.
#[derive(Clone, Copy)]
struct Record {
    context: u32,
    header: u64,
    serial: u64,
    memory: Placement,
}

/// A window before its members have met.
struct Plan<'a> {
    parent: &'a Arc<Team>,
    flavor: Flavor,
    info: &'a Info,
    /// The memory of all members lies end to end in rank 0's placement.
    is_contiguous: bool,
}

impl Placement {
    fn new(address: usize, size: usize, disp_unit: usize) -> Self {
        Self { address, size, disp_unit, offset: memory::arena_offset(address, size) }
    }

    fn is_private(&self) -> bool {
        self.size > 0 && self.offset.is_none()
    }
}

impl Window {
    /// `MPI_Win_create`
    ///
    /// # Safety
    /// The memory stays valid until the window is freed.
    pub unsafe fn create(
        parent: &Arc<Team>,
        base: *mut u8,
        size: usize,
        disp_unit: usize,
        info: &Info,
    ) -> Result<Ref<Self>> {
        Plan::new(parent, Flavor::Create, info).build(Ok((Placement::new(base as usize, size, disp_unit), None)))
    }

    /// `MPI_Win_create_dynamic`
    pub fn create_dynamic(parent: &Arc<Team>, info: &Info) -> Result<Ref<Self>> {
        Plan::new(parent, Flavor::Dynamic, info).build(Ok((Placement { disp_unit: 1, ..Placement::default() }, None)))
    }

    /// `MPI_Win_allocate`. The memory begins as zeros.
    pub fn allocate(parent: &Arc<Team>, size: usize, disp_unit: usize, info: &Info) -> Result<Ref<Self>> {
        Plan::new(parent, Flavor::Allocate, info).allocate(size, disp_unit)
    }

    /// `MPI_Win_allocate_shared`. The memory begins as zeros.
    pub fn allocate_shared(parent: &Arc<Team>, size: usize, disp_unit: usize, info: &Info) -> Result<Ref<Self>> {
        Plan::new(parent, Flavor::Shared, info).allocate(size, disp_unit)
    }
}

impl<'a> Plan<'a> {
    /// `parent` is not an intercommunicator's team.
    fn new(parent: &'a Arc<Team>, flavor: Flavor, info: &'a Info) -> Self {
        Self { parent, flavor, info, is_contiguous: false }
    }

    fn allocate(mut self, size: usize, disp_unit: usize) -> Result<Ref<Window>> {
        let available = if size < UNCHECKED_BYTES { u64::MAX } else { sys::memory::available() };
        let is_apart = self.flavor != Flavor::Shared || self.info.flag(hints::NONCONTIGUOUS) == Some(true);
        let wishes = plain::allgather(self.parent, Wish { size, available, is_apart })?;
        // Each member's own part might fit although all together do not.
        let total: u128 = wishes.iter().map(|wish| wish.size as u128).sum();
        let available = wishes.iter().fold(isize::MAX as u64, |least, wish| least.min(wish.available));
        if total > available.into() {
            return Err(error!(NoMem, "the ranks' sizes come to {total} bytes, but only {available} are left"));
        }
        self.is_contiguous = wishes.iter().any(|wish| !wish.is_apart);
        let bytes = match (self.is_contiguous, self.parent.rank()) {
            (false, _) => size,
            (true, 0) => total as usize,
            (true, _) => 0,
        };
        let allocate = if self.flavor == Flavor::Shared { Allocation::shared } else { Allocation::any };
        let allocation = (bytes > 0).then(|| allocate(bytes, memory::alignment(self.info))).transpose();
        let place =
            |it: Option<Allocation>| (Placement::new(it.as_ref().map_or(0, Allocation::address), size, disp_unit), it);
        self.build(allocation.map(place)).inspect(|window| window.begin_head_start())
    }

    fn build(&self, memory: Result<(Placement, Option<Allocation>)>) -> Result<Ref<Window>> {
        let prepared = memory.and_then(|(placement, memory)| {
            let (context, header) = (Context::reserve()?, arena::allocate(Header::bytes(self.parent.size()))?);
            let holdings = Holdings { header, _memory: memory, attached: Attached::default(), helper: None };
            Ok((
                Record {
                    context: context.id(),
                    header: holdings.header.offset(),
                    serial: head_start::next_serial(),
                    memory: placement,
                },
                context,
                holdings,
            ))
        });
        let (records, (_, context, holdings)) = self.share(prepared, |prepared| prepared.0)?;
        let contexts = records.iter().map(|record| record.context).collect();
        let team = Team::new(context, Members::new(self.parent.group().clone(), contexts));
        // Orders carry addresses, and only now does a member of a contiguous window learn its own.
        let (addresses, mut targets) = self.share(self.map(&records), |targets| targets[team.rank()].mapped)?;
        targets.iter_mut().zip(addresses).for_each(|(target, address)| target.address = address);
        let has_private = !self.is_contiguous && records.iter().any(|record| record.memory.is_private());
        let window = self.assemble(team, targets, has_private, holdings);
        self.engage_helpers(&window).inspect_err(|_| window.withdraw())?;
        Ok(window)
    }

    /// Gives all members' `summary` of their results, and this one's result, unless any has failed.
    fn share<T, S: plain::Plain>(&self, mine: Result<T>, summary: impl FnOnce(&T) -> S) -> Result<(Vec<S>, T)> {
        let all = plain::allgather(self.parent, mine.as_ref().map(summary).map_err(Error::class))?;
        let mine = mine?;
        let failed =
            |rank, class: Class| Error::new(class, format_args!("rank {rank} could not set up its part of the window"));
        let all = all.into_iter().enumerate().map(|(rank, summary)| summary.map_err(|class| failed(rank, class)));
        Ok((all.collect::<Result<_>>()?, mine))
    }

    /// Chooses the paths, and starts to listen if any member may send messages. All members agree on that.
    fn assemble(
        &self,
        team: Arc<Team>,
        mut targets: Box<[Target]>,
        has_private: bool,
        holdings: Holdings,
    ) -> Ref<Window> {
        let uses_mappings = skein_settings::get().rma.rma_path != RmaPath::Messages;
        for (rank, target) in targets.iter_mut().enumerate() {
            let is_direct = (target.mapped != 0 && uses_mappings) || rank == team.rank();
            target.direct = if is_direct { target.size } else { 0 };
        }
        let is_remote = team.size() > 1 && (self.flavor == Flavor::Dynamic || has_private || !uses_mappings);
        let remote = is_remote.then(|| {
            let link = |(rank, target): (usize, &Target)| {
                let Target { neighbor, header, .. } = *target;
                let is_mapped = self.flavor != Flavor::Dynamic && target.direct == target.size;
                let way = if is_mapped || rank == team.rank() {
                    Way::Unneeded
                } else if let Some(pid) = uses_mappings.then(|| neighbor.cma()).flatten() {
                    Way::Cma(pid, Box::default())
                } else {
                    Way::Messages(Arc::new(Exchange::new(&neighbor.control().signals.helper_doorbell)))
                };
                Link { neighbor, header, way }
            };
            let remote = Arc::new(Remote::new(team.clone(), targets.iter().enumerate().map(link).collect()));
            progress::with(|lane| lane.listen(&team, remote.clone()));
            remote
        });
        let window = Window {
            targets,
            remote,
            epochs: Epochs::default(),
            head_start: OnceLock::new(),
            flavor: self.flavor,
            uses_mappings,
            holdings: Mutex::new(holdings),
            given_hints: Mutex::default(),
            team,
            errhandler: ErrhandlerCell::default(),
            attributes: Attributes::new(),
            name: Mutex::default(),
        };
        window.set_info(self.info);
        Ref::new(window)
    }

    fn map(&self, records: &[Record]) -> Result<Box<[Target]>> {
        let mut end = 0;
        let members = self.parent.group().peers().zip(records).enumerate();
        let targets = members.map(|(rank, (peer, record))| {
            let (neighbor, Placement { address, size, disp_unit, offset }) = (peer.neighbor()?, record.memory);
            let mapped = match offset {
                _ if self.is_contiguous && rank > 0 => end,
                _ if rank == self.parent.rank() => address,
                Some(offset) => neighbor.address(offset)? as usize,
                None => 0,
            };
            end = mapped.wrapping_add(size);
            // SAFETY: the member made its header there, and keeps it until all have freed the window.
            let header = unsafe { Header::at(neighbor.address(record.header)?) };
            Ok(Target {
                mapped,
                direct: 0,
                disp_unit,
                header,
                access: 0.into(),
                address,
                size,
                neighbor,
                serial: record.serial,
            })
        });
        targets.collect()
    }

    /// Gives a helper thread to each member that some other can reach only by messages. Nobody gets past this
    /// before everybody listens.
    fn engage_helpers(&self, window: &Window) -> Result {
        let Some(remote) = &window.remote else { return Ok(()) };
        let mut is_needed: Vec<u8> = (0..window.ranks()).map(|rank| remote.needs_help_of(rank).into()).collect();
        plain::allreduce(self.parent, &mut is_needed, Builtin::Bor)?;
        if is_needed.contains(&1) {
            let lease = (is_needed[window.team.rank()] == 1).then(Lease::take).transpose();
            window.holdings.lock().unwrap().helper = self.share(lease, |_| ())?.1;
        }
        Ok(())
    }
}
