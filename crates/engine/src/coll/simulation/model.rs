//! Sets up one collective on simulated ranks, and checks the outcome against the standard's definition.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use super::machine::{self, ELEMENT, Process, Random, operate};
use crate::coll::algorithm::layout::Layout;
use crate::coll::algorithm::{self, Neighbors, Root, Shape, Sizes};
use crate::coll::schedule::Place;
use crate::coll::select::{Algorithm, Collective};

/// One call.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub collective: Collective,
    pub algorithm: Algorithm,
    /// The size of the first group, which has the root.
    pub size: usize,
    /// The size of the second group, or 0.
    pub other_size: usize,
    /// In each block; at most that, where blocks differ.
    pub elements: usize,
    pub in_place: bool,
    pub seed: u64,
}

/// Combines neighbors level by level; an odd one out moves up unchanged.
fn reduction<'a>(inputs: impl Iterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    let join = |pair: &[Vec<u8>]| if let [left, right] = pair { operate(left, right) } else { pair[0].clone() };
    let mut level: Vec<_> = inputs.cloned().collect();
    while level.len() > 1 {
        level = level.chunks(2).map(join).collect();
    }
    level.remove(0)
}

/// Processes are numbered through both groups.
struct Model {
    case: Case,
    root: usize,
    /// Each process's input, with its blocks one after another.
    inputs: Vec<Vec<u8>>,
    layout: Option<Arc<Layout>>,
}

impl Model {
    fn group(&self, process: usize) -> Range<usize> {
        let Case { size, other_size, .. } = self.case;
        if process < size { 0..size } else { size..size + other_size }
    }

    fn partners(&self, process: usize) -> Range<usize> {
        match self.case.other_size {
            0 => 0..self.case.size,
            _ => self.group(if process < self.case.size { self.case.size } else { 0 }),
        }
    }

    /// The bytes that go from one process to another.
    fn block(&self, from: usize, to: usize) -> usize {
        let key = match self.case.collective {
            Collective::Gatherv | Collective::Allgatherv => from,
            Collective::Scatterv => to,
            Collective::Alltoallv if self.case.in_place => from * to + from + to,
            Collective::Alltoallv => from * 31 + to,
            _ => return self.case.elements * ELEMENT,
        };
        Random(self.case.seed ^ key as u64).below(self.case.elements + 1) * ELEMENT
    }

    /// The shares of a reduce-scatter among `ranks` ranks, which are uneven and may be empty.
    fn shares(&self, ranks: usize) -> Vec<usize> {
        let mut random = Random(self.case.seed);
        let mut cuts: Vec<_> = (1..ranks).map(|_| random.below(self.case.elements + 1)).collect();
        cuts.extend([0, self.case.elements]);
        cuts.sort();
        cuts.windows(2).map(|pair| (pair[1] - pair[0]) * ELEMENT).collect()
    }

    fn outgoing(&self, process: usize) -> Vec<usize> {
        use Collective::*;
        match self.case.collective {
            Scatter | Scatterv if process != self.root => vec![],
            Scatter | Scatterv | Alltoall | Alltoallv => {
                self.partners(process).map(|to| self.block(process, to)).collect()
            }
            _ => vec![self.block(process, process)],
        }
    }

    fn incoming(&self, process: usize) -> Vec<usize> {
        use Collective::*;
        match self.case.collective {
            Gather | Gatherv | Reduce if process != self.root => vec![],
            Gather | Gatherv | Allgather | Allgatherv | Alltoall | Alltoallv => {
                self.partners(process).map(|from| self.block(from, process)).collect()
            }
            ReduceScatter => vec![self.shares(self.group(process).len())[process - self.group(process).start]],
            _ => vec![self.block(process, process)],
        }
    }

    /// The block of `from`'s input that is meant for `to`.
    fn addressed(&self, from: usize, to: usize) -> &[u8] {
        let first = self.partners(from).start;
        let offset = match self.case.collective {
            Collective::Scatter | Collective::Alltoall => (to - first) * self.block(from, to),
            _ => (first..to).map(|before| self.block(from, before)).sum(),
        };
        &self.inputs[from][offset..][..self.block(from, to)]
    }

    fn root_argument(&self, process: usize) -> Root {
        use Collective::*;
        match self.case.collective {
            Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce => match self.partners(process).contains(&self.root)
            {
                true => Root::Rank(self.root),
                false if process == self.root => Root::Caller,
                false => Root::Bystander,
            },
            _ => Root::Rank(0),
        }
    }

    fn is_in_place(&self, process: usize) -> bool {
        use Collective::*;
        let only_at_root = matches!(self.case.collective, Gather | Gatherv | Scatter | Scatterv | Reduce);
        self.case.in_place && (process == self.root || !only_at_root)
    }

    fn process(&self, index: usize) -> Process {
        use Collective::*;
        let collective = self.case.collective;
        let (group, partners) = (self.group(index), self.partners(index));
        let (rank, in_place, input) = (index - group.start, self.is_in_place(index), &self.inputs[index]);
        let (outgoing, incoming) = (self.outgoing(index), self.incoming(index));

        let mut output = vec![0x5a; incoming.iter().sum()];
        match collective {
            Bcast if index == self.root => output.clone_from(input),
            Gather | Gatherv | Allgather | Allgatherv if in_place => {
                output[incoming[..rank].iter().sum()..][..input.len()].copy_from_slice(input)
            }
            Barrier | Bcast | Scatter | Scatterv => {}
            _ if in_place => output.clone_from(input),
            _ => {}
        }
        let split = |bytes: Vec<u8>, sizes: Vec<usize>, uneven: bool| match uneven && !sizes.is_empty() {
            true => {
                let mut rest = &bytes[..];
                (sizes.iter().map(|&size| rest.split_off(..size).unwrap().to_vec()).collect(), Sizes::Uneven(sizes))
            }
            false => (vec![bytes], Sizes::Even(sizes.first().copied().unwrap_or(0))),
        };
        let (mut send, mut send_sizes) = split(input.clone(), outgoing, matches!(collective, Scatterv | Alltoallv));
        let (mut receive, mut receive_sizes) =
            split(output, incoming, matches!(collective, Gatherv | Allgatherv | Alltoallv));
        match collective {
            Scatter | Scatterv if in_place => receive.clear(),
            _ if in_place => send.clear(),
            _ => {}
        }
        if collective == ReduceScatter {
            receive_sizes = Sizes::Uneven(self.shares(group.len()));
        }

        if let (Gatherv | Scatterv, Some(layout)) = (collective, &self.layout) {
            let lengths = |ranks: Vec<usize>| Sizes::Uneven(ranks.iter().map(|&it| self.block(it, it)).collect());
            send_sizes = match layout.table_len(rank, self.root) {
                0 => Sizes::Even(self.block(rank, rank)),
                _ if rank == self.root => lengths(group.clone().collect()),
                _ => lengths(layout.members(layout.node_of(rank))),
            };
        }

        let root = self.root_argument(index);
        let layout = self.layout.clone();
        let shape = Shape {
            root,
            in_place,
            layout,
            element_size: ELEMENT,
            ..Shape::new(collective, send_sizes, receive_sizes)
        };
        let remote_size = (self.case.other_size > 0).then_some(partners.len());
        let place = Place { rank, size: group.len(), remote_size };
        let mut process = Process::default();
        (process.send, process.receive, process.groups) = (send, receive, (group.start, partners.start));
        process.schedule = algorithm::plan(place, &shape, self.case.algorithm);
        process
    }

    /// What the receive buffer must start with, or `None` if it must not be written.
    fn expected(&self, index: usize, reduced: impl Fn() -> Vec<u8>) -> Option<Vec<u8>> {
        use Collective::*;
        let (group, partners) = (self.group(index), self.partners(index));
        let hears_root = partners.contains(&self.root);
        match self.case.collective {
            Barrier | NeighborAllgather | NeighborAlltoall => None,
            Bcast => (hears_root && index != self.root).then(|| self.inputs[self.root].clone()),
            Gather | Gatherv | Reduce if index != self.root => None,
            Gather | Gatherv | Allgather | Allgatherv => Some(self.inputs[partners].concat()),
            Scatter | Scatterv => {
                (hears_root && !self.is_in_place(index)).then(|| self.addressed(self.root, index).to_vec())
            }
            Alltoall | Alltoallv => Some(partners.map(|from| self.addressed(from, index)).collect::<Vec<_>>().concat()),
            Reduce | Allreduce => Some(reduced()),
            ReduceScatter => {
                let (shares, rank) = (self.shares(group.len()), index - group.start);
                Some(reduced()[shares[..rank].iter().sum()..][..shares[rank]].to_vec())
            }
            Scan => Some(reduction(self.inputs[..=index].iter())),
            Exscan => (index > 0).then(|| reduction(self.inputs[..index].iter())),
        }
    }
}

impl Case {
    /// Runs the call, checks every rank's result and returns the ranks.
    pub fn check(self) -> Vec<Process> {
        self.check_on(&[])
    }

    /// The same with each rank on its node of `nodes`.
    pub fn check_on(self, nodes: &[u32]) -> Vec<Process> {
        let outcome = std::panic::catch_unwind(|| self.run_and_compare(nodes));
        outcome.unwrap_or_else(|_| panic!("in {self:?} on the nodes {nodes:?}"))
    }

    fn run_and_compare(self, nodes: &[u32]) -> Vec<Process> {
        let mut random = Random(self.seed);
        let all = 0..self.size + self.other_size;
        let layout = (!nodes.is_empty()).then(|| Arc::new(Layout::new(nodes)));
        let mut model = Model { case: self, root: random.below(self.size), inputs: Vec::new(), layout };
        model.inputs = all.clone().map(|index| random.bytes(model.outgoing(index).iter().sum())).collect();
        let mut processes: Vec<_> = all.clone().map(|index| model.process(index)).collect();
        processes.iter_mut().zip(nodes).for_each(|(process, &node)| process.node = node);
        machine::run(&mut processes, &mut random);

        let model = &model;
        let reduced =
            [0, all.end - 1].map(|index| LazyCell::new(move || reduction(model.inputs[model.partners(index)].iter())));
        for (index, process) in processes.iter().enumerate() {
            match model.expected(index, || reduced[usize::from(index >= self.size)].clone()) {
                Some(expected) => assert!(process.receive.concat().starts_with(&expected), "wrong result on {index}"),
                None => assert!(!process.has_written, "process {index} wrote its buffer"),
            }
            assert!(self.collective != Collective::Barrier || process.heard_from_last, "process {index} left early");
        }
        processes
    }
}

/// Runs a neighborhood collective with blocks of one byte. `arrivals(rank)` gives, for each block that the rank
/// receives, which block of its source that is.
pub fn check_neighbors(collective: Collective, graph: &[Neighbors], arrivals: impl Fn(usize) -> Vec<usize>, seed: u64) {
    let mut random = Random(seed);
    let gathers = collective == Collective::NeighborAllgather;
    let mut set_up = |(rank, neighbors): (usize, &Neighbors)| {
        let shape = Shape { neighbors: neighbors.clone(), ..Shape::new(collective, Sizes::Even(1), Sizes::Even(1)) };
        let place = Place { rank, size: graph.len(), remote_size: None };
        let mut process = Process::default();
        process.schedule = algorithm::plan(place, &shape, Algorithm::Direct);
        process.send = vec![random.bytes(if gathers { 1 } else { neighbors.destinations.len() })];
        process.receive = vec![vec![0; neighbors.sources.len()]];
        process
    };
    let mut processes: Vec<_> = graph.iter().enumerate().map(&mut set_up).collect();
    machine::run(&mut processes, &mut random);
    for (rank, neighbors) in graph.iter().enumerate() {
        let byte = |(source, block): (&Option<usize>, usize)| {
            source.map_or(0, |source| processes[source].send[0][if gathers { 0 } else { block }])
        };
        let expected: Vec<_> = neighbors.sources.iter().zip(arrivals(rank)).map(byte).collect();
        assert_eq!(processes[rank].receive[0], expected, "rank {rank} of {graph:?}");
    }
}
