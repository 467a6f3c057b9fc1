//! Making a window (MPI 4.1 §12.2.1 to §12.2.4), and choosing the path to each of its members.
//!
//! It takes a few collectives on the parent team, and no communicator, file or descriptor. A member that fails goes on
//! through all of them, so that every member returns an error of the same class.

use std::sync::{Arc, OnceLock};

use skein_settings::RmaPath;

use super::attached::Attached;
use super::census::Census;
use super::hints;
use super::memory::{self, Allocation};
use super::{Extents, Flavor, Holdings, Target, Window, wreck};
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
use crate::rma::messages::nic::Entrance;
use crate::rma::messages::remote::{Remote, Way};
use crate::rma::messages::server::Server;
use crate::rma::sync::epoch::Epochs;
use crate::runtime::{deaths, topology};
use crate::sys;
use crate::sys::sparse::Sparse;
use crate::sys::sync::Mutex;
use crate::transport::remains::{Pin, Reader};
use crate::transport::{Neighbor, Peer, arena, peer};

/// A rank that wants less does not look up the free memory, which takes several files.
const UNCHECKED_BYTES: usize = 8 << 20;

/// A member says that its part may lie apart, or else whether the host may have several NUMA nodes.
const APART: u64 = 1;
const NUMA: u64 = 2;

/// A contiguous window up to this size is backed by rank 0 alone. It may get the pages of one that was freed.
const SMALL_WINDOW: u128 = 4 << 20;

/// The word of a census in which a member says that it has failed: one more than the class of its error.
const FAILURE: usize = 0;

/// Where a member's memory is.
#[derive(Clone, Copy, Default)]
struct Placement {
    /// In the member's process.
    address: usize,
    size: usize,
    disp_unit: usize,
    /// In the member's arena, if it lies there.
    offset: Option<u64>,
    is_guarded: bool,
}

/// Stand for the offset of memory that is not in the arena.
const PRIVATE: u64 = u64::MAX;
const GUARDED: u64 = u64::MAX - 1;

/// What each member tells the others, unless it has failed.
#[derive(Clone, Copy)]
struct Record {
    context: u32,
    header: u64,
    serial: u64,
    memory: Placement,
}

impl Record {
    /// The word that has the context.
    const CONTEXT: usize = 1;

    /// How many words matter on other nodes. The last two are the size and the unit.
    const COMMON: usize = 4;

    /// The form in which it travels.
    fn to_words(self) -> [u64; 8] {
        let Self { context, header, serial, memory: Placement { address, size, disp_unit, offset, is_guarded } } = self;
        let offset = offset.unwrap_or(if is_guarded { GUARDED } else { PRIVATE });
        [0, context.into(), size as u64, disp_unit as u64, header, serial, address as u64, offset]
    }

    fn from_words(&[_, context, size, disp_unit, header, serial, address, offset]: &[u64; 8]) -> Self {
        let [address, size, disp_unit] = [address, size, disp_unit].map(|word| word as usize);
        let memory = Placement {
            address,
            size,
            disp_unit,
            offset: Some(offset).filter(|&it| it < GUARDED),
            is_guarded: offset == GUARDED,
        };
        Self { context: context as u32, header, serial, memory }
    }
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
    /// The ranks on this node.
    near: Vec<usize>,
}

impl Placement {
    fn new(address: usize, size: usize, disp_unit: usize) -> Self {
        Self { address, size, disp_unit, offset: memory::arena_offset(address, size), is_guarded: false }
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
        let place = |is_guarded| (Placement { is_guarded, ..Placement::new(base as usize, size, disp_unit) }, None);
        Plan::new(parent, Flavor::Create, info).build(memory::is_guarded(base as usize, size).map(place))
    }

    /// `MPI_Win_create_dynamic`
    pub fn create_dynamic(parent: &Arc<Team>, info: &Info) -> Result<Ref<Self>> {
        Plan::new(parent, Flavor::Dynamic, info).build(Ok((Placement { disp_unit: 1, ..Placement::default() }, None)))
    }

    /// `MPI_Win_allocate`. The memory begins as zeros.
    pub fn allocate(parent: &Arc<Team>, size: usize, disp_unit: usize, info: &Info) -> Result<Ref<Self>> {
        Plan::new(parent, Flavor::Allocate, info).allocate(size, disp_unit)
    }

    /// The same for the library's own use, with no epoch but a lock under `MPI_MODE_NOCHECK`.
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
        let (group, node) = (parent.group(), peer::node_names(parent.group().peers()));
        let here = node(Peer::me());
        let near = (0..group.size()).filter(|&rank| node(group.peer(rank)) == here).collect();
        // After a death a member leaves the window alone, and its program may then reuse memory that is its own.
        let may_be_reused = deaths::are_expected() && matches!(flavor, Flavor::Create | Flavor::Dynamic);
        let uses_mappings = skein_settings::get().rma.rma_path != RmaPath::Messages && !may_be_reused;
        wreck::clear_away();
        Self { parent, flavor, info, is_contiguous: false, is_spread: false, has_locks: true, uses_mappings, near }
    }

    fn spans_nodes(&self) -> bool {
        self.near.len() < self.parent.size()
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
        // What is available is what the node had left before any member allocated.
        let wishes = Census::take(self.parent, &self.near, [size as u64, available, layout], 0)?.near;
        if self.flavor == Flavor::Shared && self.spans_nodes() {
            let nodes = peer::nodes(self.parent.group().peers());
            let rank = nodes.iter().take_while(|&&node| node == 0).count();
            return Err(error!(
                RmaShared,
                "ranks 0 and {rank} of comm are on different nodes, so they cannot share memory; MPI_Comm_split_type \
                 with MPI_COMM_TYPE_SHARED gives a communicator whose ranks can"
            ));
        }
        // Each member's own part might fit although all on the node together do not.
        let total: u128 = wishes.iter().map(|&[size, ..]| u128::from(size)).sum();
        let available = wishes.iter().fold(isize::MAX as u64, |least, &[_, available, _]| least.min(available));
        if total > available.into() {
            return self
                .build(Err(error!(NoMem, "the ranks' sizes come to {total} bytes, but only {available} are left")));
        }
        self.is_contiguous = wishes.iter().any(|&[.., layout]| layout != APART);
        self.is_spread = total > SMALL_WINDOW && wishes.iter().any(|&[.., layout]| layout == NUMA);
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
            let pin = Some(Pin::new(Reader::Window, self.near.iter().map(|&rank| self.parent.group().peer(rank))));
            let holdings = Holdings { header, memory, attached: Attached::default(), helper: None, pin };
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
        let (mut records, (_, context, holdings)) =
            self.share(prepared, Record::COMMON, |prepared| prepared.0.to_words())?;
        let contexts = (0..self.parent.size()).map(|rank| records.word(rank, Record::CONTEXT) as u32).collect();
        let team = Team::new(context, Members::new(self.parent.group().clone(), contexts));
        // Orders carry addresses, and only now does a member of a contiguous window learn its own.
        let is_unmapped = |target: &Target| target.size > 0 && target.mapped == 0;
        let view = |targets: &Sparse<Target>| {
            [0, targets[team.rank()].mapped as u64, self.near.iter().any(|&rank| is_unmapped(&targets[rank])).into()]
        };
        let (mut views, mut targets) = match self.share(self.map(&records.near), 2, view) {
            Err(error) if error.is_fault() => {
                holdings.write_off();
                return Err(error);
            }
            shared => shared?,
        };
        self.near
            .iter()
            .zip(&views.near)
            .for_each(|(&rank, &[_, address, _])| targets[rank].address = address as usize);
        let has_unmapped = views.near.iter().any(|&[.., has_unmapped]| has_unmapped != 0);
        let window = self.assemble(team, targets, extents(&mut records, &mut views), has_unmapped, holdings);
        self.engage_helpers(&window)
            .inspect_err(|error| if error.is_fault() { window.abandon() } else { window.withdraw() })?;
        Ok(window)
    }

    /// Gives a census of the members' results, and this one's result, unless any has failed. The first of the `words`
    /// is zero, and the first `common` are wanted on all nodes.
    fn share<T, const WORDS: usize>(
        &self,
        mine: Result<T>,
        common: usize,
        words: impl FnOnce(&T) -> [u64; WORDS],
    ) -> Result<(Census<WORDS>, T)> {
        let words = mine.as_ref().map_or_else(|error| [error.class() as u64 + 1; WORDS], words);
        let (census, mine) = (Census::take(self.parent, &self.near, words, common)?, mine?);
        match (0..self.parent.size()).find_map(|rank| Some((rank, census.word(rank, FAILURE).checked_sub(1)?))) {
            None => Ok((census, mine)),
            Some((rank, class)) => Err(Error::new(
                Class::from_byte(class as u8),
                format_args!("rank {rank} could not set up its part of the window"),
            )),
        }
    }

    /// Chooses the paths, and starts to listen if any member may send messages. All members agree on that.
    fn assemble(
        &self,
        team: Arc<Team>,
        mut targets: Sparse<Target>,
        extents: Option<Box<Extents>>,
        has_unmapped: bool,
        holdings: Holdings,
    ) -> Ref<Window> {
        let uses_mappings = self.uses_mappings;
        for &rank in &self.near {
            let target = &mut targets[rank];
            let is_direct = ((target.mapped != 0 && uses_mappings) || rank == team.rank()) && !target.is_guarded;
            target.direct_bound = if is_direct { target.size + 1 } else { 0 };
        }
        let spans_nodes = self.spans_nodes();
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
            near: self.near.clone(),
            extents,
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
        // Neither CMA nor a NIC could be kept from the memory of a member that has left after a death.
        let is_unaided = uses_mappings && !deaths::are_expected();
        let way = |rank: usize, neighbor: &'static Neighbor| {
            let target = &targets[rank];
            if rank == team.rank() || (self.flavor != Flavor::Dynamic && (target.size == 0 || target.direct_bound > 0))
            {
                return Way::Unneeded(target.header);
            }
            let pid = (is_unaided && !target.is_guarded).then(|| neighbor.cma()).flatten();
            pid.map_or(Way::OnNode(neighbor), |pid| Way::Cma(target.header, pid, Box::default()))
        };
        let own = &targets[team.rank()];
        let server = Server {
            team: team.clone(),
            own: own.neighbor.expect("a process is on its own node"),
            header: own.header,
            neighbors: self.near.iter().filter_map(|&rank| Some((rank, targets[rank].neighbor?))).collect(),
            checks_ranges: spans_nodes && self.flavor == Flavor::Dynamic,
            gate: Gate::new(own, self.flavor == Flavor::Allocate),
            entrance: Entrance::new((!own.is_guarded).then(|| own.address..own.address.saturating_add(own.size)))
                .filter(|_| spans_nodes && is_unaided && self.flavor != Flavor::Dynamic),
            state: Mutex::default(),
        };
        let mut ways = Sparse::zeroed(targets.len());
        server.neighbors.iter().for_each(|&(rank, neighbor)| ways[rank] = way(rank, neighbor));
        Remote::new(server, ways)
    }

    /// `records` are those of this node's members.
    fn map(&self, records: &[[u64; 8]]) -> Result<Sparse<Target>> {
        let (mut targets, mut end) = (Sparse::zeroed(self.parent.size()), 0);
        let records = records.iter().map(Record::from_words);
        let in_arenas = records.clone().filter(|record| record.memory.offset.is_some());
        let has_room = memory::can_map(in_arenas.map(|record| record.memory.size).sum());
        let members = self.near.iter().zip(records);
        let is_target = members.clone().any(|(&rank, record)| rank == self.parent.rank() && record.memory.size > 0);
        for (&rank, record) in members {
            // Two members without memory have only locks to do with each other, so neither maps the other.
            if !self.has_locks && !is_target && record.memory.size == 0 && rank != self.parent.rank() {
                continue;
            }
            let neighbor = self.parent.group().peer(rank).neighbor()?;
            let Placement { address, size, disp_unit, offset, is_guarded } = record.memory;
            let mapped = match offset {
                _ if self.is_contiguous && rank > 0 => end,
                _ if rank == self.parent.rank() => address,
                Some(offset) if self.flavor == Flavor::Shared => neighbor.address(offset)? as usize,
                // What is not mapped is reached like private memory.
                Some(offset) if has_room => neighbor.address(offset).map_or(0, |address| address as usize),
                _ => 0,
            };
            end = mapped.wrapping_add(size);
            if self.is_spread && rank == self.parent.rank() {
                // SAFETY: it lies in rank 0's allocation, and nobody has the window yet.
                unsafe { memory::back(mapped, size)? };
            }
            // SAFETY: a member made its header there, and keeps it until all have freed the window.
            let header = unsafe { Header::at(neighbor.address(record.header)?) };
            let (access, neighbor, serial) = (0.into(), Some(neighbor), record.serial);
            targets[rank] = Target {
                mapped,
                direct_bound: 0,
                disp_unit,
                header,
                access,
                is_guarded,
                address,
                size,
                neighbor,
                serial,
            };
        }
        Ok(targets)
    }

    /// Gives a helper thread to each member that some other can reach only by messages. Nobody gets past this
    /// before everybody listens.
    fn engage_helpers(&self, window: &Window) -> Result {
        let Some(remote) = &window.remote else { return Ok(()) };
        let needs = |rank| remote.needs_help_of(rank) && (self.has_locks || window.extent(rank).size > 0);
        let mut is_needed: Vec<u8> = (0..window.ranks()).map(|rank| needs(rank).into()).collect();
        plain::allreduce(self.parent, &mut is_needed, Builtin::Bor)?;
        if is_needed.contains(&1) {
            let demand = (is_needed[window.team.rank()] == 1)
                .then(|| progress::demand_background(window.spans_nodes))
                .transpose();
            window.holdings.lock().helper = self.share(demand, 1, |_| [0])?.1;
        }
        Ok(())
    }
}

/// What is kept of the members on other nodes, if there are any.
fn extents(records: &mut Census<8>, views: &mut Census<3>) -> Option<Box<Extents>> {
    let (disp_units, sizes) = (records.pop_column()?, records.pop_column()?);
    Some(Box::new(Extents { addresses: views.pop_column()?, sizes, disp_units }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rma::window::Extent;
    use crate::testing::memory::{Cost, SIZES, Step, backed_bytes, heap_cost};

    /// The memory that a rank of a node of 128 takes for members whose parts are these, and who agree on nothing else.
    fn cost(size: usize, part: fn(usize) -> Extent) -> Cost {
        let near = Vec::from_iter(size / 2..size / 2 + 128);
        let record = |rank| {
            let Extent { address, size, disp_unit } = part(rank);
            let memory = Placement { address, size, disp_unit, offset: Some(rank as u64), is_guarded: false };
            Record { context: 24, header: rank as u64, serial: rank as u64, memory }.to_words()
        };
        fn census<const WORDS: usize>(
            (size, near): (usize, &[usize]),
            common: usize,
            words: impl Fn(usize) -> [u64; WORDS],
        ) -> Census<WORDS> {
            let gather = |index: usize| Ok(Some((0..size).map(|rank| words(rank)[index]).collect()));
            Census::sift(near, words(near[0]), common, gather).unwrap()
        }
        let (extents, heap) = heap_cost(|| {
            let mut records = census((size, &near), Record::COMMON, record);
            assert!(near.iter().map(|&rank| record(rank)).eq(records.near.iter().copied()));
            extents(&mut records, &mut census((size, &near), 2, |rank| [0, part(rank).address as u64, 0])).unwrap()
        });
        assert!((0..size).all(|rank| extents.get(rank) == part(rank)));

        let (mut targets, mut ways) = (Sparse::<Target>::zeroed(size), Sparse::zeroed(size));
        for &rank in &near {
            (targets[rank].size, ways[rank]) = (1, Way::Unneeded(targets[rank].header));
        }
        let tables = backed_bytes(&targets) + backed_bytes(&ways);
        Cost { kept: heap.kept + tables, peak: heap.peak + tables }
    }

    #[test]
    fn a_member_on_another_node_costs_its_address_and_one_without_memory_nothing() {
        // The budgets are for pages of 4 KiB.
        let slack = 4 * (sys::mapping::page_size() - (4 << 10));
        for size in SIZES {
            let [window, pointer] = [Step::Window, Step::FilePointer].map(|step| step.budget(size) + slack);
            let even = cost(size, |rank| Extent { address: rank << 12, size: 800, disp_unit: 8 });
            assert!(even.kept < window && even.peak < window + 8 * size, "{even:?}");
            let of_file = cost(size, |rank| Extent {
                address: usize::from(rank == 0),
                size: usize::from(rank == 0),
                disp_unit: 1,
            });
            assert!(of_file.kept < pointer && of_file.peak < pointer + 8 * size, "{of_file:?}");
        }
    }
}
