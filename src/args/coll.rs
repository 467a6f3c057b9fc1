//! The arguments of collectives. Which are significant depends on the root, on `MPI_IN_PLACE` and on the kind of
//! communicator, so they arrive unchecked, and one function for each collective checks them and builds its [`Call`].

use std::ffi::{c_int, c_void};

use skein_engine::base::error::{Error, Result};
use skein_engine::base::handle::Ref;
use skein_engine::base::leniency;
use skein_engine::coll::{Blocks, Call, Collective, Neighbors, Root, Sizes};
use skein_engine::datatype::{Buffer, Datatype, Memory};
use skein_engine::error;
use skein_engine::object::{Comm, Topology};
use skein_engine::op::Op;
use skein_engine::sys::gpu;

use super::array::{self, Pointer};
use super::scalar::{self, Int};
use super::{Lazy, buffer};
use crate::flavor::*;

/// The address of a buffer.
pub type Address = Lazy<*const c_void>;

#[inline(always)]
pub fn address(name: &'static str, address: impl Pointer<Element = c_void>) -> Result<Address> {
    Lazy::new(name, address.constant())
}

#[inline(always)]
fn is_in_place(address: Address) -> bool {
    address.raw.addr() == MPI_IN_PLACE
}

#[inline(always)]
pub fn root(name: &str, root: c_int, comm: &Comm) -> Result<Root> {
    match root {
        0.. if (root as usize) < comm.team.remote_size() => Ok(Root::Rank(root as usize)),
        MPI_ROOT if comm.team.is_inter() => Ok(Root::Caller),
        MPI_PROC_NULL if comm.team.is_inter() => Ok(Root::Bystander),
        _ => Err(bad_root(name, root, comm)),
    }
}

#[cold]
fn bad_root(name: &str, root: c_int, comm: &Comm) -> Error {
    let last = comm.team.remote_size() - 1;
    if comm.team.is_inter() {
        error!(Root, "{name} is {root}, but must be MPI_ROOT, MPI_PROC_NULL or a remote rank of {comm}, 0 to {last}")
    } else {
        error!(Root, "{name} is {root}, but {comm} has ranks 0 to {last}")
    }
}

/// A buffer's arguments, in one of the three ways in which they describe its blocks.
pub trait Layout: Copy {
    /// Whether its blocks are all alike.
    const IS_EVEN: bool = false;

    fn address(self) -> Address;

    /// Checks the arguments of a buffer with so many blocks.
    unsafe fn blocks<'call>(self, blocks: usize) -> Result<Blocks<'call>>;
}

/// Equal blocks: the address, count and datatype.
#[derive(Clone, Copy)]
pub struct Even<C>(pub Address, pub Lazy<C>, pub Lazy<MPI_Datatype>);

/// The address, counts, displacements in elements, and datatype.
#[derive(Clone, Copy)]
pub struct Varied<C, D>(pub Address, pub Lazy<*const C>, pub Lazy<*const D>, pub Lazy<MPI_Datatype>);

/// The address, counts, displacements in bytes, and datatypes.
#[derive(Clone, Copy)]
pub struct Typed<C, D>(pub Address, pub Lazy<*const C>, pub Lazy<*const D>, pub Lazy<*const MPI_Datatype>);

impl<C: Int> Layout for Even<C> {
    const IS_EVEN: bool = true;

    #[inline(always)]
    fn address(self) -> Address {
        self.0
    }

    #[inline(always)]
    unsafe fn blocks<'call>(self, blocks: usize) -> Result<Blocks<'call>> {
        let Self(address, count, datatype) = self;
        let count = scalar::count(count.name, count.raw)?;
        let datatype = buffer::committed(datatype.name, datatype.raw)?;
        // SAFETY: the caller's promise.
        let all = unsafe { buffer::buffer(address.name, address.raw, count.saturating_mul(blocks), datatype)? };
        // SAFETY: it is the first of those blocks, and is not used if there is none.
        Ok(Blocks::Even(unsafe { all.slice(0, count) }))
    }
}

impl<C: Int, D: Int> Layout for Varied<C, D> {
    fn address(self) -> Address {
        self.0
    }

    unsafe fn blocks<'call>(self, blocks: usize) -> Result<Blocks<'call>> {
        let Self(address, counts, displacements, datatype) = self;
        let datatype = buffer::committed(datatype.name, datatype.raw)?;
        // SAFETY: the caller's promise.
        unsafe {
            displaced(address, counts, displacements, blocks, !address.raw.is_null(), |_, _| {
                Ok((datatype, datatype.extent()))
            })
        }
    }
}

impl<C: Int, D: Int> Layout for Typed<C, D> {
    fn address(self) -> Address {
        self.0
    }

    unsafe fn blocks<'call>(self, blocks: usize) -> Result<Blocks<'call>> {
        let Self(address, counts, displacements, datatypes) = self;
        // SAFETY: the caller's promise.
        let handles = unsafe { array::read(datatypes.name, datatypes.raw, blocks)? };
        // Programs pass MPI_DATATYPE_NULL for empty blocks.
        let datatype = |block: usize, count| match count {
            0 => Ok((Buffer::empty().datatype(), 1)),
            _ => Ok((indexed(datatypes.name, block, |name| buffer::committed(name, handles[block]))?, 1)),
        };
        // SAFETY: the caller's promise.
        unsafe { displaced(address, counts, displacements, blocks, false, datatype) }
    }
}

/// Runs the check of an array's element, and again under a name such as `counts[3]` if it fails.
fn indexed<T>(array: &str, index: usize, check: impl Fn(&str) -> Result<T>) -> Result<T> {
    check(array).or_else(|_| check(&format!("{array}[{index}]")))
}

unsafe fn read_counts<C: Int>(counts: Lazy<*const C>, len: usize) -> Result<impl Iterator<Item = Result<usize>>> {
    // SAFETY: the caller's promise.
    let values = unsafe { array::read(counts.name, counts.raw, len)? };
    let check = move |(index, &count): (usize, &C)| indexed(counts.name, index, |name| scalar::count(name, count));
    Ok(values.iter().enumerate().map(check))
}

/// `datatype` takes a block's index and count, and gives its datatype and the unit of its displacement. Unless the blocks
/// are `in_one_array`, each may lie in another kind of memory.
unsafe fn displaced<'call, C: Int, D: Int>(
    address: Address,
    counts: Lazy<*const C>,
    displacements: Lazy<*const D>,
    blocks: usize,
    in_one_array: bool,
    datatype: impl Fn(usize, usize) -> Result<(&'call Ref<Datatype>, isize)>,
) -> Result<Blocks<'call>> {
    // SAFETY: the caller's promise.
    let (counts, displacements) =
        unsafe { (read_counts(counts, blocks)?, array::read(displacements.name, displacements.raw, blocks)?) };
    let (mut buffers, mut first, has_driver) = (Vec::with_capacity(blocks), None::<Buffer>, gpu::has_driver());
    for (block, (count, displacement)) in counts.zip(displacements).enumerate() {
        let count = count?;
        let (datatype, unit) = datatype(block, count)?;
        let start = address.raw.wrapping_byte_offset((displacement.wide() as isize).wrapping_mul(unit));
        // With MPI_BOTTOM, the displacement may be the address.
        let is_absolute = address.raw.is_null() && start.addr() as isize >= buffer::FIRST_ADDRESS;
        buffer::check(address.name, if is_absolute { start } else { address.raw }.addr(), count, datatype)?;
        // SAFETY: the caller's promise, and the kind of memory is put right below.
        let buffer = unsafe { Buffer::new(start.cast_mut().cast(), count, datatype) };
        let memory = match first {
            _ if !has_driver || buffer.bytes() == 0 => Memory::Host,
            Some(first) if !first.is_on_device() => Memory::Host,
            Some(first) if first.shares_allocation_with(buffer.footprint()) => Memory::Device,
            _ => buffer::memory(address.name, address.raw.addr(), buffer.footprint())?,
        };
        // SAFETY: the driver has said so.
        let buffer = unsafe { buffer.in_kind(memory) };
        if has_driver && in_one_array && first.is_none() && buffer.bytes() > 0 {
            first = Some(buffer);
        }
        buffers.push(buffer);
    }
    Ok(Blocks::Uneven(buffers))
}

/// The blocks of a buffer, which are absent if it is `MPI_IN_PLACE` on an intracommunicator.
#[inline(always)]
unsafe fn unless_in_place<'call>(layout: impl Layout, blocks: usize, comm: &Comm) -> Result<Blocks<'call>> {
    if is_in_place(layout.address()) && !comm.team.is_inter() {
        return Ok(Blocks::Absent);
    }
    // SAFETY: the caller's promise.
    unsafe { layout.blocks(blocks) }
}

/// Refuses data that is both sent and received. Only blocks of one datatype that start at one address are sure to
/// overlap, since datatypes may interleave.
#[inline(always)]
fn check_distinct(send: Option<Buffer>, receive: Option<Buffer>) -> Result {
    match send.zip(receive) {
        Some((send, receive)) if overlap(send, receive) => Err(aliased(send.address())),
        _ => Ok(()),
    }
}

#[inline(always)]
pub(super) fn overlap(one: Buffer, other: Buffer) -> bool {
    one.address() == other.address()
        && one.bytes().min(other.bytes()) > 0
        && std::ptr::eq::<Datatype>(&**one.datatype(), &**other.datatype())
}

/// Whether the two are the same data, which Open MPI's programs may name twice where they mean `MPI_IN_PLACE`.
#[inline(always)]
fn means_in_place(one: Option<Buffer>, other: Option<Buffer>) -> bool {
    cfg!(flavor = "openmpi")
        && one.zip(other).is_some_and(|(one, other)| {
            overlap(one, other) && one.count() == other.count() && leniency::forgives(|| aliased(one.address()))
        })
}

#[cold]
pub(super) fn aliased(address: usize) -> Error {
    error!(Buffer, "sendbuf and recvbuf both use the memory at {address:#x}; pass MPI_IN_PLACE instead")
}

/// Whether the caller is the root, and whether it has a block of its own.
#[inline(always)]
fn roles(root: Root, comm: &Comm) -> (bool, bool) {
    match root {
        Root::Rank(rank) => (rank == comm.team.rank() && !comm.team.is_inter(), true),
        Root::Caller => (true, false),
        Root::Bystander => (false, false),
    }
}

#[inline(always)]
pub unsafe fn bcast<'call>(buffer: impl Layout, root: Root) -> Result<Call<'call>> {
    // SAFETY: the caller's promise.
    let buffer = if root == Root::Bystander { Blocks::Absent } else { unsafe { buffer.blocks(1)? } };
    Ok(Call::new(Collective::Bcast, Blocks::Absent, buffer).with_root(root))
}

/// The caller's own block, and the root's buffer for all blocks.
unsafe fn rooted<'call>(own: impl Layout, all: impl Layout, root: Root, comm: &Comm) -> Result<[Blocks<'call>; 2]> {
    // SAFETY: the caller's promise.
    unsafe {
        match roles(root, comm) {
            (false, false) => Ok([Blocks::Absent, Blocks::Absent]),
            (false, true) => Ok([own.blocks(1)?, Blocks::Absent]),
            (true, false) => Ok([Blocks::Absent, all.blocks(comm.team.remote_size())?]),
            (true, true) => own_and_all(own, all, comm),
        }
    }
}

#[inline(always)]
unsafe fn own_and_all<'call>(own: impl Layout, all: impl Layout, comm: &Comm) -> Result<[Blocks<'call>; 2]> {
    // SAFETY: the caller's promise.
    let (own, all) = unsafe { (unless_in_place(own, 1, comm)?, all.blocks(comm.team.remote_size())?) };
    if !comm.team.is_inter() {
        // SAFETY: they were made with these blocks.
        let (mine, its_place) = unsafe { (own.block(0), all.block(comm.team.rank())) };
        if means_in_place(mine, its_place) {
            return Ok([Blocks::Absent, all]);
        }
        check_distinct(mine, its_place)?;
    }
    Ok([own, all])
}

pub unsafe fn gather<'call, L: Layout>(send: impl Layout, receive: L, root: Root, comm: &Comm) -> Result<Call<'call>> {
    // SAFETY: the caller's promise.
    let [send, receive] = unsafe { rooted(send, receive, root, comm)? };
    Ok(Call::new(if L::IS_EVEN { Collective::Gather } else { Collective::Gatherv }, send, receive).with_root(root))
}

pub unsafe fn scatter<'call, L: Layout>(send: L, receive: impl Layout, root: Root, comm: &Comm) -> Result<Call<'call>> {
    // SAFETY: the caller's promise.
    let [receive, send] = unsafe { rooted(receive, send, root, comm)? };
    Ok(Call::new(if L::IS_EVEN { Collective::Scatter } else { Collective::Scatterv }, send, receive).with_root(root))
}

#[inline(always)]
pub unsafe fn allgather<'call, L: Layout>(send: impl Layout, receive: L, comm: &Comm) -> Result<Call<'call>> {
    // SAFETY: the caller's promise.
    let [send, receive] = unsafe { own_and_all(send, receive, comm)? };
    Ok(Call::new(if L::IS_EVEN { Collective::Allgather } else { Collective::Allgatherv }, send, receive))
}

#[inline(always)]
pub unsafe fn alltoall<'call, L: Layout>(send: L, receive: L, comm: &Comm) -> Result<Call<'call>> {
    let blocks = comm.team.remote_size();
    // SAFETY: the caller's promise.
    let (mut send, receive) = unsafe { (unless_in_place(send, blocks, comm)?, receive.blocks(blocks)?) };
    // With more ranks, Open MPI's result depends on timing.
    let is_alone = cfg!(flavor = "openmpi") && blocks == 1 && !comm.team.is_inter();
    // SAFETY: they were made with this block.
    if is_alone && unsafe { means_in_place(send.block(0), receive.block(0)) } {
        send = Blocks::Absent;
    }
    for block in 0..if L::IS_EVEN { 1 } else { blocks } {
        // SAFETY: they were made with these blocks.
        unsafe { check_distinct(send.block(block), receive.block(block)) }?;
    }
    Ok(Call::new(if L::IS_EVEN { Collective::Alltoall } else { Collective::Alltoallv }, send, receive))
}

/// `collective` is `NeighborAllgather` or `NeighborAlltoall`.
pub unsafe fn neighbor<'call>(
    collective: Collective,
    send: impl Layout,
    receive: impl Layout,
    comm: &Comm,
) -> Result<Call<'call>> {
    let topology = comm.topology.as_deref().ok_or_else(|| error!(Topology, "comm is {comm}, which has no topology"))?;
    let found = topology.neighbors(comm.team.rank());
    let cartesian = matches!(topology, Topology::Cartesian(_));
    let neighbors = Neighbors { sources: found.sources, destinations: found.destinations, cartesian };
    let most = if collective == Collective::NeighborAllgather { 1 } else { usize::MAX };
    // SAFETY: the caller's promise.
    let (send, receive) =
        unsafe { (send.blocks(neighbors.destinations.len().min(most))?, receive.blocks(neighbors.sources.len())?) };
    if let ([Some(_), ..], [Some(_), ..]) = (&neighbors.destinations[..], &neighbors.sources[..]) {
        // SAFETY: each has a neighbour, and so a block.
        unsafe { check_distinct(send.block(0), receive.block(0)) }?;
    }
    Ok(Call::new(collective, send, receive).with_neighbors(neighbors))
}

/// The arguments that all reductions have.
#[derive(Clone, Copy)]
pub struct Vectors<'call>(pub Address, pub Address, pub &'call Ref<Datatype>, pub &'call Ref<Op>);

impl<'call> Vectors<'call> {
    /// The send buffer, of `count` elements, unless that may be and is `MPI_IN_PLACE`.
    #[inline(always)]
    unsafe fn send(self, count: usize, may_be_in_place: bool) -> Result<Option<Buffer<'call>>> {
        let Self(send, _, datatype, _) = self;
        if may_be_in_place && is_in_place(send) {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        unsafe { buffer::buffer(send.name, send.raw, count, datatype).map(Some) }
    }

    /// `send`, unless the receive buffer starts there too, and [that is accepted](means_in_place).
    #[inline(always)]
    fn unless_received(self, send: Option<Buffer<'call>>, comm: &Comm) -> Option<Buffer<'call>> {
        let Self(from, into, ..) = self;
        send.filter(|_| {
            !(cfg!(flavor = "openmpi") && from.raw == into.raw && !comm.team.is_inter() && means_in_place(send, send))
        })
    }

    /// The receive buffer, of `count` elements, which must not be `send`.
    #[inline(always)]
    unsafe fn receive(self, count: usize, send: Option<Buffer>) -> Result<Buffer<'call>> {
        let Self(_, receive, datatype, _) = self;
        // SAFETY: the caller's promise.
        let receive = unsafe { buffer::buffer(receive.name, receive.raw, count, datatype)? };
        check_distinct(send, Some(receive))?;
        Ok(receive)
    }
}

#[inline(always)]
pub unsafe fn reduce<'call>(vectors: Vectors<'call>, count: usize, root: Root, comm: &Comm) -> Result<Call<'call>> {
    let (is_root, contributes) = roles(root, comm);
    // SAFETY: the caller's promise.
    let (send, receive) = unsafe {
        let send = if contributes { vectors.send(count, is_root)? } else { None };
        (send, if is_root { Some(vectors.receive(count, send)?) } else { None })
    };
    Ok(Call::reduction(Collective::Reduce, send, receive, vectors.3).with_root(root))
}

#[inline(always)]
pub unsafe fn allreduce<'call>(vectors: Vectors<'call>, count: usize, comm: &Comm) -> Result<Call<'call>> {
    // SAFETY: the caller's promise.
    unsafe {
        let send = vectors.send(count, !comm.team.is_inter())?;
        // Open MPI refuses it for longer vectors.
        let send = if count == 1 { vectors.unless_received(send, comm) } else { send };
        Ok(Call::reduction(Collective::Allreduce, send, Some(vectors.receive(count, send)?), vectors.3))
    }
}

/// `collective` is `Scan` or `Exscan`.
pub unsafe fn scan<'call>(
    collective: Collective,
    vectors: Vectors<'call>,
    count: usize,
    comm: &Comm,
) -> Result<Call<'call>> {
    if comm.team.is_inter() {
        return Err(error!(Comm, "comm is {comm}, an intercommunicator, on which scans are not defined"));
    }
    // SAFETY: the caller's promise.
    unsafe {
        let send = vectors.unless_received(vectors.send(count, true)?, comm);
        let uses_receive = collective == Collective::Scan || comm.team.rank() > 0 || send.is_none();
        // Rank 0 of an exclusive scan may pass anything, but hears of aliasing as the others do.
        check_distinct(send, send.map(|send| send.moved_to(vectors.1.raw.cast_mut().cast())))?;
        let receive = if uses_receive { Some(vectors.receive(count, None)?) } else { None };
        Ok(Call::reduction(collective, send, receive, vectors.3))
    }
}

/// `counts` are in elements.
unsafe fn scatter_shares<'call>(vectors: Vectors<'call>, counts: Sizes, comm: &Comm) -> Result<Call<'call>> {
    let Vectors(_, _, datatype, op) = vectors;
    let total = (0..comm.team.size()).fold(0, |total: usize, rank| total.saturating_add(counts.of(rank)));
    // SAFETY: the caller's promise.
    let (send, receive) = unsafe {
        let send = vectors.unless_received(vectors.send(total, !comm.team.is_inter())?, comm);
        (send, vectors.receive(if send.is_some() { counts.of(comm.team.rank()) } else { total }, send)?)
    };
    let shares = match counts {
        Sizes::Even(count) => Sizes::Even(count * datatype.size()),
        Sizes::Uneven(counts) => Sizes::Uneven(counts.into_iter().map(|count| count * datatype.size()).collect()),
    };
    Ok(Call::reduce_scatter(send, receive, shares, op))
}

pub unsafe fn reduce_scatter_block<'call>(vectors: Vectors<'call>, count: usize, comm: &Comm) -> Result<Call<'call>> {
    // SAFETY: the caller's promise.
    unsafe { scatter_shares(vectors, Sizes::Even(count), comm) }
}

pub unsafe fn reduce_scatter<'call, C: Int>(
    vectors: Vectors<'call>,
    counts: Lazy<*const C>,
    comm: &Comm,
) -> Result<Call<'call>> {
    // SAFETY: the caller's promise.
    unsafe {
        scatter_shares(vectors, Sizes::Uneven(read_counts(counts, comm.team.size())?.collect::<Result<_>>()?), comm)
    }
}
