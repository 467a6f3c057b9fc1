//! Making a window (MPI 4.1 §12.2.1 to §12.2.4), and choosing the path to each of its members.
//!
//! It takes a few collectives on the parent team, and no communicator, file or descriptor. A member that fails goes on
//! through all of them, so that every member returns an error of the same class.

use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, Zeroable};
use skein_settings::RmaPath;

use super::attached::Attached;
use super::hints;
use super::memory::{self, Allocation};
use super::{Flavor, Holdings, Target, Window};
use crate::base::attribute::Attributes;
use crate::base::errhandler::ErrhandlerCell;
use crate::base::error::{Class, Error, Result};
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::coll::plain;
use crate::construct;
use crate::error;
use crate::object::{Members, Team};
use crate::op::Builtin;
use crate::progress;
use crate::rma::head_start::{self, Gate};
use crate::rma::header::Header;
use crate::rma::messages::remote::{Remote, Way};
use crate::rma::messages::server::Server;
use crate::rma::sync::epoch::Epochs;
use crate::runtime::topology;
use crate::sys;
use crate::sys::sync::Mutex;
use crate::transport::{Peer, arena, peer};

/// A rank that wants less does not look up the free memory, which takes several files.
const UNCHECKED_BYTES: usize = 8 << 20;

/// A member says that its part may lie apart, or else whether the host may have several NUMA nodes.
const APART: u64 = 1;
const NUMA: u64 = 2;

/// A contiguous window up to this size is backed by rank 0 alone. It may get the pages of one that was freed.
const SMALL_WINDOW: u128 = 4 << 20;

/// What a member asks of the library's memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Wish {
    size: usize,
    /// What the node had left before any member allocated.
    available: u64,
    layout: u64,
    host: u64,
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
    host: u64,
    memory: Placement,
}

impl Record {
    /// The form in which it travels.
    fn to_words(self) -> [u64; 8] {
        let Self { context, header, serial, host, memory: Placement { address, size, disp_unit, offset } } = self;
        let offset = offset.unwrap_or(u64::MAX);
        [context.into(), header, serial, host, address as u64, size as u64, disp_unit as u64, offset]
    }

    fn from_words([context, header, serial, host, address, size, disp_unit, offset]: [u64; 8]) -> Self {
        let [address, size, disp_unit] = [address, size, disp_unit].map(|word| word as usize);
        let memory = Placement { address, size, disp_unit, offset: Some(offset).filter(|&it| it != u64::MAX) };
        Self { context: context as u32, header, serial, host, memory }
    }
}

/// A member's summary of a step, or the class of its error.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Report<S> {
    summary: plain::Maybe<S>,
    class: u8,
}

/// A window before its members have met.
struct Plan<'a> {
    parent: &'a Arc<Team>,
    flavor: Flavor,
    info: &'a Info,
    /// The memory of all members lies end to end in rank 0's placement.
    is_contiguous: bool,
    /// Each member backs its own part of that.
    is_spread: bool,
    /// Whether members may be locked. If not, only those that have memory are ever asked for anything.
    has_locks: bool,
    /// Whether operations on other ranks may use mappings and CMA.
    uses_mappings: bool,
    /// This process's node.
    host: u64,
}

impl Placement {
    fn new(address: usize, size: usize, disp_unit: usize) -> Self {
        Self { address, size, disp_unit, offset: memory::arena_offset(address, size) }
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
        crate::sys::valgrind::note_exposed(base as usize, size);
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

    /// The same for the library's own use, with no lock but under `MPI_MODE_NOCHECK`.
    pub fn allocate_without_locks(parent: &Arc<Team>, size: usize) -> Result<Ref<Self>> {
        Plan { has_locks: false, ..Plan::new(parent, Flavor::Allocate, &Info::new()) }.allocate(size, 1)
    }

    /// The same for `skein selftest`, as if `SKEIN_RMA_PATH` were `messages`.
    pub fn allocate_for_messages(parent: &Arc<Team>, size: usize) -> Result<Ref<Self>> {
        Plan { uses_mappings: false, ..Plan::new(parent, Flavor::Allocate, &Info::new()) }.allocate(size, 1)
    }

    /// `MPI_Win_allocate_shared`. The memory begins as zeros.
    pub fn allocate_shared(parent: &Arc<Team>, size: usize, disp_unit: usize, info: &Info) -> Result<Ref<Self>> {
        Plan::new(parent, Flavor::Shared, info).allocate(size, disp_unit)
    }
}

impl<'a> Plan<'a> {
    /// `parent` is not an intercommunicator's team.
    fn new(parent: &'a Arc<Team>, flavor: Flavor, info: &'a Info) -> Self {
        let host = peer::node_names(parent.group().peers())(Peer::me());
        let uses_mappings = skein_settings::get().rma.rma_path != RmaPath::Messages;
        Self { parent, flavor, info, is_contiguous: false, is_spread: false, has_locks: true, uses_mappings, host }
    }

    fn purpose(&self) -> Purpose {
        match self.flavor {
            Flavor::Create => Purpose::WindowCreate,
            Flavor::Allocate => Purpose::WindowAllocate,
            Flavor::Shared => Purpose::WindowShared,
            Flavor::Dynamic => Purpose::WindowDynamic,
        }
    }

    fn allocate(mut self, size: usize, disp_unit: usize) -> Result<Ref<Window>> {
        let _pursuit = self.purpose().pursue();
        let available = if size < UNCHECKED_BYTES { u64::MAX } else { sys::memory::available() };
        let is_apart = self.flavor != Flavor::Shared || self.info.flag(hints::NONCONTIGUOUS) == Some(true);
        let layout = if is_apart { APART } else { NUMA * u64::from(topology::may_have_numa_nodes()) };
        let wishes = plain::allgather(self.parent, Wish { size, available, layout, host: self.host })?;
        if self.flavor == Flavor::Shared
            && let Some(rank) = wishes.iter().position(|wish| wish.host != wishes[0].host)
        {
            return Err(error!(
                RmaShared,
                "ranks 0 and {rank} of comm are on different nodes, so they cannot share memory; MPI_Comm_split_type \
                 with MPI_COMM_TYPE_SHARED gives a communicator whose ranks can"
            ));
        }
        // Each member's own part might fit although all on the node together do not.
        let on_node = || wishes.iter().filter(|wish| wish.host == self.host);
        let total: u128 = on_node().map(|wish| wish.size as u128).sum();
        let available = on_node().fold(isize::MAX as u64, |least, wish| least.min(wish.available));
        if total > available.into() {
            return self
                .build(Err(error!(NoMem, "the ranks' sizes come to {total} bytes, but only {available} are left")));
        }
        self.is_contiguous = wishes.iter().any(|wish| wish.layout != APART);
        self.is_spread = total > SMALL_WINDOW && wishes.iter().any(|wish| wish.layout == NUMA);
        let bytes = match (self.is_contiguous, self.parent.rank()) {
            (false, _) => size,
            (true, 0) => total as usize,
            (true, _) => 0,
        };
        let allocate = match self.flavor {
            Flavor::Shared if self.is_spread => Allocation::unbacked,
            Flavor::Shared => Allocation::common,
            _ => Allocation::any,
        };
        let allocation = (bytes > 0).then(|| allocate(bytes, memory::alignment(self.info))).transpose();
        let place =
            |it: Option<Allocation>| (Placement::new(it.as_ref().map_or(0, Allocation::address), size, disp_unit), it);
        self.build(allocation.map(place)).inspect(|window| window.begin_head_start())
    }

    fn build(&self, memory: Result<(Placement, Option<Allocation>)>) -> Result<Ref<Window>> {
        let _pursuit = self.purpose().pursue();
        let prepared = memory.and_then(|(placement, memory)| {
            let (context, header) =
                (construct::team::reserve(self.parent)?, arena::allocate(Header::bytes(self.parent.size()))?);
            let holdings = Holdings { header, _memory: memory, attached: Attached::default(), helper: None };
            Ok((
                Record {
                    context: context.id(),
                    header: holdings.header.offset(),
                    serial: head_start::next_serial(),
                    host: self.host,
                    memory: placement,
                },
                context,
                holdings,
            ))
        });
        let (records, (_, context, holdings)) = self.share(prepared, |prepared| prepared.0.to_words())?;
        let records: Vec<_> = records.into_iter().map(Record::from_words).collect();
        let contexts = records.iter().map(|record| record.context).collect();
        let team = Team::new(context, Members::new(self.parent.group().clone(), contexts));
        // Orders carry addresses, and only now does a member of a contiguous window learn its own.
        let is_unmapped = |target: &Target| target.size > 0 && target.mapped == 0;
        let view = |targets: &[Target]| [targets[team.rank()].mapped, targets.iter().any(is_unmapped).into()];
        let (views, mut targets) = self.share(self.map(&records, &holdings), |targets| view(targets))?;
        targets.iter_mut().zip(&views).for_each(|(target, &[address, _])| target.address = address);
        let has_unmapped = views.iter().any(|&[_, has_unmapped]| has_unmapped != 0);
        let window = self.assemble(team, targets, has_unmapped, holdings);
        self.engage_helpers(&window).inspect_err(|_| _ = window.withdraw())?;
        Ok(window)
    }

    /// Gives all members' `summary` of their results, and this one's result, unless any has failed.
    fn share<T, S: plain::Plain>(&self, mine: Result<T>, summary: impl FnOnce(&T) -> S) -> Result<(Vec<S>, T)> {
        let class = mine.as_ref().err().map_or(0, |error| error.class() as u8);
        let report = Report { summary: plain::Maybe::new(mine.as_ref().ok().map(summary)), class };
        let all = plain::allgather(self.parent, report)?;
        let mine = mine?;
        let failed =
            |rank, class: Class| Error::new(class, format_args!("rank {rank} could not set up its part of the window"));
        let all = all
            .into_iter()
            .enumerate()
            .map(|(rank, report)| report.summary.get().ok_or_else(|| failed(rank, Class::from_byte(report.class))));
        Ok((all.collect::<Result<_>>()?, mine))
    }

    /// Chooses the paths, and starts to listen if any member may send messages. All members agree on that.
    fn assemble(
        &self,
        team: Arc<Team>,
        mut targets: Box<[Target]>,
        has_unmapped: bool,
        holdings: Holdings,
    ) -> Ref<Window> {
        let uses_mappings = self.uses_mappings;
        for (rank, target) in targets.iter_mut().enumerate() {
            let is_direct = (target.mapped != 0 && uses_mappings) || rank == team.rank();
            target.direct = if is_direct { target.size } else { 0 };
        }
        let spans_nodes = targets.iter().any(|target| target.neighbor.is_none());
        let is_remote = spans_nodes || self.flavor == Flavor::Dynamic || has_unmapped || !uses_mappings;
        let remote = (team.size() > 1 && is_remote).then(|| {
            let remote = Arc::new(self.connect(&team, &targets, uses_mappings, spans_nodes));
            team.lane().with(|lane| lane.listen(&team, remote.clone()));
            remote
        });
        let window = Window {
            targets,
            remote,
            epochs: Epochs::default(),
            head_start: OnceLock::new(),
            flavor: self.flavor,
            uses_mappings,
            spans_nodes,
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

    fn connect(&self, team: &Arc<Team>, targets: &[Target], uses_mappings: bool, spans_nodes: bool) -> Remote {
        let way = |(rank, target): (usize, &Target)| {
            let Some(neighbor) = target.neighbor else { return Way::OffNode };
            if rank == team.rank() || (self.flavor != Flavor::Dynamic && target.direct == target.size) {
                return Way::Unneeded(target.header);
            }
            let pid = uses_mappings.then(|| neighbor.cma()).flatten();
            pid.map_or(Way::OnNode(neighbor), |pid| Way::Cma(target.header, pid, Box::default()))
        };
        let own = &targets[team.rank()];
        let server = Server {
            team: team.clone(),
            own: own.neighbor.expect("a process is on its own node"),
            header: own.header,
            neighbors: targets.iter().enumerate().filter_map(|(rank, target)| Some((rank, target.neighbor?))).collect(),
            checks_ranges: spans_nodes && self.flavor == Flavor::Dynamic,
            gate: Gate::new(own, self.flavor == Flavor::Allocate),
            state: Mutex::default(),
        };
        Remote::new(server, targets.iter().enumerate().map(way).collect())
    }

    fn map(&self, records: &[Record], holdings: &Holdings) -> Result<Box<[Target]>> {
        let mut end = 0;
        let on_node = records.iter().filter(|record| record.host == self.host && record.memory.offset.is_some());
        let has_room = memory::can_map(on_node.map(|record| record.memory.size).sum());
        let members = self.parent.group().peers().zip(records).enumerate();
        let targets = members.map(|(rank, (peer, record))| {
            let neighbor = (record.host == self.host).then(|| peer.neighbor()).transpose()?;
            let Placement { address, size, disp_unit, offset } = record.memory;
            let mapped = match neighbor.zip(offset) {
                _ if self.is_contiguous && rank > 0 => end,
                _ if rank == self.parent.rank() => address,
                Some((neighbor, offset)) if self.flavor == Flavor::Shared => neighbor.address(offset)? as usize,
                // What is not mapped is reached like private memory.
                Some((neighbor, offset)) if has_room => neighbor.address(offset).map_or(0, |address| address as usize),
                _ => 0,
            };
            end = mapped.wrapping_add(size);
            if self.is_spread && rank == self.parent.rank() {
                // SAFETY: it lies in rank 0's allocation, and nobody has the window yet.
                unsafe { memory::back(mapped, size)? };
            }
            let header = neighbor.map_or(Ok(holdings.header.as_ptr()), |neighbor| neighbor.address(record.header))?;
            // SAFETY: a member made its header there, and keeps it until all have freed the window.
            let header = unsafe { Header::at(header) };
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
        let needs = |rank| remote.needs_help_of(rank) && (self.has_locks || window.targets[rank].size > 0);
        let mut is_needed: Vec<u8> = (0..window.ranks()).map(|rank| needs(rank).into()).collect();
        plain::allreduce(self.parent, &mut is_needed, Builtin::Bor)?;
        if is_needed.contains(&1) {
            let demand = (is_needed[window.team.rank()] == 1)
                .then(|| progress::demand_background(window.spans_nodes))
                .transpose();
            window.holdings.lock().helper = self.share(demand, |_| ())?.1;
        }
        Ok(())
    }
}
