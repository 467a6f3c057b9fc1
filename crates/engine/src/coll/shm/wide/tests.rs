//! Runs the wide board's own code with a thread for each member, on pretend machines.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use proptest::prelude::*;

use super::board::{Outcome, Part, Port, RING, WideBoard};
use super::movement::Work;
use super::recipe::Ranked;
use super::reduction::Reduction;
use super::seat::Seat;
use super::shape::Tree;
use super::{CROWDED_FAN_IN, FAN_IN, SLOTS, flow};
use crate::base::error::Result;
use crate::coll::algorithm::Sizes;
use crate::coll::algorithm::tree::halves;
use crate::coll::call::Blocks;
use crate::coll::select::Collective::{self, *};
use crate::coll::shm::reduction::TILE;
use crate::coll::shm::stream::pieces;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::op::{Builtin, Op};
use crate::progress::Awaited;
use crate::runtime::Locality;
use crate::sys::copy::LINE;
use crate::sys::membarrier;
use crate::transport::Doorbell;

thread_local! {
    static DOORBELL: Cell<Option<&'static Doorbell>> = const { Cell::new(None) };
    /// The lines of the board that the thread has read.
    static LINES: RefCell<HashSet<usize>> = RefCell::default();
}

pub fn note_read(address: *const u8) {
    LINES.with_borrow_mut(|lines| lines.insert(address.addr() / LINE));
}

pub fn note_reads(start: *const u8, len: usize) {
    (0..len).step_by(LINE).chain(len.checked_sub(1)).for_each(|offset| note_read(start.wrapping_add(offset)));
}

/// It sleeps at once, so a ring that is left out shows.
pub fn wait_for(_: impl Fn() -> Awaited, mut done: impl FnMut() -> bool) -> Result {
    let doorbell = DOORBELL.get().unwrap();
    loop {
        let armed = doorbell.arm();
        // A ring has no fence, for which the library makes up with timeouts. They would hide a missing one.
        membarrier::fence_all_threads();
        if done() {
            return Ok(());
        }
        assert!(doorbell.sleep(armed, Duration::from_secs(100)), "a member was never woken");
    }
}

struct Machine {
    places: Vec<Locality>,
    fan_in: usize,
}

impl Machine {
    /// Two sockets, with 8 cores to a cache and 2 caches to a NUMA node. `core` says where a rank runs.
    fn of(cores: usize, core: impl Fn(usize) -> usize) -> Self {
        let place = |core: u32| Locality { package: core / (cores as u32 / 2), numa: core / 16, l3: core / 8 };
        Self { places: (0..cores).map(|rank| place(core(rank) as u32)).collect(), fan_in: FAN_IN }
    }

    fn unknown(cores: usize, fan_in: usize) -> Self {
        let nowhere = Locality { package: Locality::UNKNOWN, numa: Locality::UNKNOWN, l3: Locality::UNKNOWN };
        Self { places: vec![nowhere; cores], fan_in }
    }

    /// Runs `member` on a thread for each, and gives their results and the address of the first's part.
    fn run<T: Send>(&self, member: impl Fn(Member) -> T + Sync) -> (Vec<T>, usize) {
        let size = self.places.len();
        let mut memory = vec![0u8; (size + 1) * size_of::<Part>()];
        let start = memory.as_mut_ptr();
        let parts = start.wrapping_add(start.align_offset(align_of::<Part>())).cast::<Part>();
        let port = |member| Port { part: parts.wrapping_add(member), doorbell: Box::leak(Box::default()) };
        let (ports, ranks) = (Vec::from_iter((0..size).map(port)), Vec::from_iter(0..size));
        let tree = Tree::new(&self.places, self.fan_in);
        let run = |rank: usize| {
            let seat = Seat::new(&Ranked { tree: &tree, ranks: &ranks, size }, rank, Some(Vec::new()));
            let own_ports = seat.neighbors.iter().chain([&rank]).map(|&member| ports[member]).collect();
            DOORBELL.set(Some(ports[rank].doorbell));
            // SAFETY: the memory is zeroed, and outlives the threads.
            member(Member { board: unsafe { WideBoard::new(seat, own_ports, SLOTS, 0) }, rank, size })
        };
        let results = thread::scope(|scope| {
            let threads =
                Vec::from_iter((0..size).map(|rank| (rank, &run)).map(|(it, run)| scope.spawn(move || run(it))));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        (results, parts.addr())
    }
}

struct Member {
    board: WideBoard,
    rank: usize,
    size: usize,
}

/// What `rank` gives at an index. Sums of these round differently in different orders.
fn datum(rank: usize, index: usize) -> f64 {
    ((rank * 7919 + index * 104_729 + 1) % 1_000_003) as f64 / (3 + rank) as f64
}

fn sum(ranks: Range<usize>, index: usize) -> f64 {
    if ranks.len() == 1 {
        return datum(ranks.start, index);
    }
    let (lower, upper) = halves(ranks);
    sum(lower, index) + sum(upper, index)
}

fn doubles(values: &mut [f64]) -> Buffer<'static> {
    // SAFETY: the tests keep their vectors until their calls have returned.
    unsafe { Buffer::new(values.as_mut_ptr().cast(), values.len(), Datatype::predefined(Predefined::Double)) }
}

impl Member {
    fn round<T>(&self, collective: Collective, length: usize, body: impl FnOnce(Work) -> Outcome<T>) -> Result<T> {
        self.board.round((collective as usize, length), |round, scratch| body(Work { round, scratch, leaders: None }))
    }

    /// Runs a call on `count` doubles, and checks the result if it succeeds.
    fn call(&self, collective: Collective, count: usize, root: usize) -> Result {
        let (rank, size, bytes) = (self.rank, self.size, count * size_of::<f64>());
        let of = |rank, indices: Range<usize>| indices.map(move |index| datum(rank, index));
        let sums = |ranks, indices: Range<usize>| Vec::from_iter(indices.map(|index| sum(0..ranks, index)));
        let everybody = || Vec::from_iter((0..size).flat_map(|rank| of(rank, 0..count)));
        let share = rank * count..(rank + 1) * count;
        let blocks = |collectives: &[Collective]| if collectives.contains(&collective) { size * count } else { count };
        let mut given = Vec::from_iter(of(rank, 0..blocks(&[Scatter, ReduceScatter])));
        let mut got = vec![0.; blocks(&[Gather, Gatherv, Allgather])];
        let (input, output) = (doubles(&mut given), doubles(&mut got));
        // SAFETY: it is the first block.
        let even = |all: Buffer<'static>| Blocks::Even(unsafe { all.slice(0, count) });
        let reducer = Op::predefined(Builtin::Sum).reducer(input.datatype())?;
        let reduction = Reduction { reducer: &reducer, kernel: reducer.kernel().unwrap(), input, is_pooled: false };
        let is_root = rank == root;
        let expected = match collective {
            Barrier => self.round(collective, 0, |work| flow::meet(work.round, || Ok(()))).map(|()| None)?,
            Bcast => {
                let buffer = if is_root { input } else { output };
                let (length, _) = self.round(collective, 0, |work| work.bcast(buffer, root, |_| true))?;
                (length == bytes && !is_root).then(|| of(root, 0..count).collect())
            }
            Gather => {
                self.round(collective, bytes, |work| work.gather(input, &even(output), root))?;
                is_root.then(everybody)
            }
            Gatherv => {
                let receive = |rank: usize, data: Option<&[u8]>| {
                    let data = data.unwrap();
                    // SAFETY: the block is there, and is cut to its place.
                    unsafe { output.unpack(rank * bytes, data.as_ptr(), data.len().min(bytes)) };
                };
                self.round(collective, 0, |work| work.gather_uneven(Some(input), root, receive))?;
                is_root.then(everybody)
            }
            Allgather => {
                // SAFETY: the block is within the buffer.
                unsafe { output.slice(share.start as isize, count).copy_from(input) };
                self.round(collective, bytes, |work| work.allgather(&even(output), size * bytes, Ok(())))?;
                Some(everybody())
            }
            Scatter => {
                let fits = flow::deal_bytes(size, size * bytes) <= RING;
                let got = self.round(collective, 0, |work| work.scatter(&even(input), Some(output), root, fits))?;
                (got == Some(bytes)).then(|| of(root, share).collect())
            }
            Reduce => {
                self.round(collective, bytes, |work| reduction.reduce(work, is_root.then_some(output), root))?;
                is_root.then(|| sums(size, 0..count))
            }
            Allreduce => {
                self.round(collective, bytes, |work| reduction.allreduce(work, output))?;
                Some(sums(size, 0..count))
            }
            ReduceScatter => {
                self.round(collective, size * bytes, |work| reduction.scatter(work, output, &Sizes::Even(bytes)))?;
                Some(sums(size, share))
            }
            _ => {
                let ranks = rank + usize::from(collective == Scan);
                for tile in pieces(bytes, TILE) {
                    self.round(collective, bytes, |work| reduction.scan(work, Some(output), ranks > rank, tile))?;
                }
                (ranks > 0).then(|| sums(ranks, 0..count))
            }
        };
        assert!(expected.is_none_or(|expected| expected == got), "{collective:?} of {count} on rank {rank} of {size}");
        Ok(())
    }

    /// Sums `count` integers on all members in place, in any order, and checks the result.
    fn pool(&self, count: usize) -> Result {
        let mut values = Vec::from_iter((0..count).map(|index| self.rank * self.rank + index));
        // SAFETY: the vector outlives the call.
        let input = unsafe { Buffer::new(values.as_mut_ptr().cast(), count, Datatype::predefined(Predefined::Uint64)) };
        let reducer = Op::predefined(Builtin::Sum).reducer(input.datatype())?;
        let (kernel, is_pooled) = (reducer.kernel().unwrap(), reducer.ignores_order());
        let reduction = Reduction { reducer: &reducer, kernel, input, is_pooled };
        self.round(Allreduce, input.bytes(), |work| reduction.allreduce(work, input))?;
        let squares: usize = (0..self.size).map(|rank| rank * rank).sum();
        assert!(values.into_iter().eq((0..count).map(|index| squares + self.size * index)));
        Ok(())
    }
}

const COLLECTIVES: [Collective; 11] =
    [Barrier, Bcast, Gather, Gatherv, Allgather, Scatter, Reduce, Allreduce, ReduceScatter, Scan, Exscan];

/// Any placement at all, on a small machine.
fn machines() -> impl Strategy<Value = Machine> {
    let place = (0..12u32).prop_map(|l3| Locality { package: l3 / 6, numa: l3 / 2, l3 });
    (prop::collection::vec(place, 2..24), any::<bool>(), 2..5usize).prop_map(|(mut places, is_sorted, fan_in)| {
        if is_sorted {
            places.sort_by_key(|place| place.l3);
        }
        Machine { places, fan_in }
    })
}

impl std::fmt::Debug for Machine {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?} by {}", Vec::from_iter(self.places.iter().map(|place| place.l3)), self.fan_in)
    }
}

/// A collective, a count and a root. The counts lie around a slot, a tile and a chunk, and some outgrow the ring.
fn calls() -> impl Strategy<Value = (Collective, usize, usize)> {
    let counts = prop::sample::select(&[0, 1, 1, 7, 8, 100, 241, 1030, 20_000][..]);
    (prop::sample::select(&COLLECTIVES[..]), counts, any::<usize>()).prop_map(|(collective, count, root)| {
        (collective, if matches!(collective, Bcast | Reduce | Allreduce) { count } else { count.min(1030) }, root)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn results_have_the_bits_of_the_one_tree_wherever_ranks_run(
        machine in machines(),
        calls in prop::collection::vec(calls(), 50),
    ) {
        machine.run(|member| {
            calls.iter().for_each(|&(collective, count, root)| member.call(collective, count, root % member.size).unwrap());
            [0, 1, 1030].into_iter().for_each(|count| member.pool(count).unwrap());
        });
    }

    /// Members that succeed have the right result, since `call` checks that.
    #[test]
    fn a_member_with_another_call_causes_errors_and_nothing_else(
        machine in machines(),
        pairs in prop::collection::vec((calls(), calls(), any::<usize>()), 20),
    ) {
        machine.run(|member| {
            for &(usual, odd, culprit) in &pairs {
                let (collective, count, _) = if member.rank == culprit % member.size { odd } else { usual };
                // A scan of several tiles takes several rounds, and blocks with counts of their own may be shorter.
                let count = match collective { Scan | Exscan => count.min(100), Gatherv => 1, _ => count.min(1030) };
                let outcome = member.call(collective, count, usual.2 % member.size);
                let differs = usual.0 != odd.0 || usual.1.min(1030) != odd.1.min(1030);
                assert!(!(differs && matches!(collective, Allreduce | Allgather) && outcome.is_ok()));
                member.call(Allreduce, 1, 0).unwrap();
            }
        });
    }
}

/// The most lines of other members that one reads in a call of 8 bytes, and the most that cross the sockets in one.
fn count_lines(machine: &Machine, call: impl Fn(&Member) -> Result + Sync) -> (usize, usize) {
    // Enough for a root to run out of slots.
    const CALLS: usize = SLOTS + 4;
    let call = |member: &Member| call(member).map(|()| LINES.take()).unwrap();
    let (lines, first) = machine.run(|member| Vec::from_iter((0..CALLS).map(|_| call(&member))));
    let owner = |line: usize| (line * LINE - first) / size_of::<Part>();
    let (mut most, mut crossing) = (0, vec![HashSet::new(); CALLS]);
    for (reader, calls) in lines.iter().enumerate() {
        for (call, lines) in calls.iter().enumerate() {
            most = most.max(lines.iter().filter(|&&line| owner(line) != reader).count());
            let is_far = |&&line: &&usize| machine.places[owner(line)].package != machine.places[reader].package;
            crossing[call].extend(lines.iter().filter(is_far).map(|line| (reader, line)));
        }
    }
    (most, crossing.iter().map(HashSet::len).max().unwrap())
}

#[test]
fn short_calls_read_few_lines_and_few_of_those_cross_the_sockets() {
    for cores in [128, 256, 512] {
        for (collective, root) in [(Barrier, 0), (Allreduce, 0), (Bcast, 0), (Bcast, cores - 3)] {
            let (most, crossing) = count_lines(&Machine::of(cores, |rank| rank), |it| it.call(collective, 1, root));
            println!("{collective:?} on {cores} cores from {root}: {most} lines, and {crossing} cross");
            assert!((1..=24).contains(&most) && (1..=4).contains(&crossing));
        }
    }
}

#[test]
fn the_fan_in_is_bounded_where_the_machine_is_unknown() {
    for cores in [100, 200, 400] {
        let (most, _) = count_lines(&Machine::unknown(cores, FAN_IN), |it| it.call(Allreduce, 1, 0));
        assert!(most <= 24, "a member reads {most} lines on {cores} cores");
    }
}

/// The first additions of the combining tree then each have an operand on either socket. So half of all doubles must
/// cross, and their lines are all that does besides one announcement and the result.
#[test]
fn ranks_dealt_round_the_sockets_send_only_floating_point_operands_across() {
    assert!(!Op::predefined(Builtin::Sum).reducer(doubles(&mut []).datatype()).unwrap().ignores_order());
    for cores in [32, 64, 128] {
        let machine = Machine::of(cores, |rank| rank % 2 * cores / 2 + rank / 2);
        let (most, crossing) = count_lines(&machine, |it| it.call(Allreduce, 1, 0));
        let others = [
            count_lines(&machine, |it| it.pool(1)),
            count_lines(&machine, |it| it.call(Barrier, 1, 0)),
            count_lines(&machine, |it| it.call(Bcast, 1, cores - 3)),
        ];
        println!("Dealt round {cores} cores: doubles {most} and {crossing}; integers, Barrier and Bcast {others:?}");
        assert!(most <= 24 && crossing == cores / 2 * size_of::<f64>() / LINE + 2);
        assert!(others.iter().all(|&(most, crossing)| most <= 24 && crossing <= 4));
    }
}

#[test]
fn a_crowd_has_one_level() {
    let machine = Machine::unknown(200, CROWDED_FAN_IN);
    assert_eq!(Tree::new(&machine.places, machine.fan_in).children[0].len(), 199);
    machine.run(|member| COLLECTIVES.into_iter().for_each(|collective| member.call(collective, 1, 77).unwrap()));
}
