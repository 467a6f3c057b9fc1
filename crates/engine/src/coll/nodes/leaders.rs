//! The part of a blocking collective that a node's leader runs by messages, on data that it holds for its node.
//!
//! A leader whose node has met an error is *spoilt*. It runs its part all the same, and passes on the error.

use std::ops::Range;
use std::sync::Arc;

use crate::base::error::Result;
use crate::coll::algorithm::layout::Layout;
use crate::coll::algorithm::{Root, Shape, Sizes};
use crate::coll::call::Blocks;
use crate::coll::messages::execution::{Channel, Execution, Operands};
use crate::coll::messages::operation::Operation;
use crate::coll::select::{Algorithm, Collective};
use crate::datatype::Buffer;
use crate::error;
use crate::op::Reducer;

/// Where a leader's data is, and its length.
type Held = (*mut u8, usize);

/// With the length, this fills the part of a message that shares a cache line with its envelope.
const SHORT: usize = 40;

const WORD: usize = size_of::<usize>();

/// What a broadcast starts with.
#[repr(C)]
struct Header {
    length: usize,
    data: [u8; SHORT],
}

/// The leaders of one call, as a rank of `node` knows them.
pub struct Leaders<'a> {
    channel: Channel,
    layout: &'a Arc<Layout>,
    node: usize,
}

impl<'a> Leaders<'a> {
    pub fn new(channel: Channel, layout: &'a Arc<Layout>, node: usize) -> Self {
        Self { channel, layout, node }
    }

    /// All ranks, in node order.
    pub fn runs(&self) -> &[Range<usize>] {
        self.layout.runs(0..self.layout.nodes())
    }

    pub fn nodes(&self) -> usize {
        self.layout.nodes()
    }

    pub fn runs_on(&self, node: usize) -> &[Range<usize>] {
        self.layout.runs(node..node + 1)
    }

    /// How many ranks the lower nodes have.
    pub fn ranks_before(&self) -> usize {
        self.layout.ranks_before(self.node)
    }

    /// The bytes of the blocks of the lower nodes' ranks.
    pub fn bytes_before(&self, all: &Blocks) -> usize {
        self.bytes_on(0..self.node, all)
    }

    fn bytes_on(&self, nodes: Range<usize>, all: &Blocks) -> usize {
        match all {
            Blocks::Absent => 0,
            Blocks::Even(first) => first.bytes() * self.layout.runs(nodes).iter().map(Range::len).sum::<usize>(),
            Blocks::Uneven(each) => {
                self.layout.runs(nodes).iter().flat_map(|run| &each[run.clone()]).map(|block| block.bytes()).sum()
            }
        }
    }

    /// # Safety
    /// The held bytes are writable. The same goes for the functions that call this.
    unsafe fn run(
        &self,
        (collective, root): (Collective, usize),
        (blocks, reducer): (Sizes, Option<Reducer>),
        (start, len): Held,
        is_spoilt: bool,
    ) -> Result {
        let (root, layout) = (Root::Rank(root), Some(self.layout.clone()));
        let shape = Shape { root, layout, in_place: true, ..Shape::new(collective, Sizes::Even(len), blocks) };
        // SAFETY: the caller's promise, and the call blocks.
        let operands = Operands::new(&Blocks::Absent, &Blocks::Even(unsafe { Buffer::bytes_at(start, len) }), reducer);
        let mut channel = self.channel.clone();
        channel.pace(collective);
        let mut execution = Execution::new(channel, shape, Algorithm::Shared, operands)?;
        if is_spoilt {
            execution.spoil();
        }
        Operation::Scheduled(execution).finish()
    }

    /// Gives all leaders the `length` that the one on the root's node knows. `room` says for that length where the data
    /// is or goes, and how much of it there is to move.
    pub unsafe fn bcast(
        &self,
        root: usize,
        length: usize,
        mut room: impl FnMut(usize) -> Held,
        is_spoilt: bool,
    ) -> Result<usize> {
        // SAFETY: the promise made to `run`, and the header has room for short data.
        unsafe {
            let spread = |held| self.run((Collective::Bcast, root), (Sizes::Even(0), None), held, is_spoilt);
            let mut header = Header { length, data: [0; SHORT] };
            if let (start, len @ ..=SHORT) = room(length) {
                start.copy_to_nonoverlapping(header.data.as_mut_ptr(), len);
            }
            spread(((&raw mut header).cast(), size_of::<Header>()))?;
            match room(header.length) {
                (start, len @ ..=SHORT) => start.copy_from_nonoverlapping(header.data.as_ptr(), len),
                held => spread(held)?,
            }
            Ok(header.length)
        }
    }

    /// The leader on the root's node holds room for all blocks, with its node's in their place. Any other has only its
    /// node's.
    pub unsafe fn gather(&self, root: usize, block: usize, held: Held, is_spoilt: bool) -> Result {
        // SAFETY: the promise made to `run`.
        unsafe { self.run((Collective::Gather, root), (Sizes::Even(block), None), held, is_spoilt) }
    }

    /// The reverse of [`Leaders::gather`].
    pub unsafe fn scatter(&self, root: usize, block: usize, held: Held, is_spoilt: bool) -> Result {
        // SAFETY: the promise made to `run`.
        unsafe { self.run((Collective::Scatter, root), (Sizes::Even(block), None), held, is_spoilt) }
    }

    /// Moves a word from each leader to the one on the root's node, or the other way. That one has one for each node.
    fn move_words(&self, call: (Collective, usize), words: &mut [usize], is_spoilt: bool) -> Result {
        let (blocks, held) = (Sizes::Uneven(vec![WORD; self.nodes()]), (words.as_mut_ptr().cast(), size_of_val(words)));
        // SAFETY: the words are writable.
        unsafe { self.run(call, (blocks, None), held, is_spoilt) }
    }

    /// Gathers bundles of any size to the root's node, and gives how many bytes the caller then has. Its own is the
    /// first `size` in the memory that `room` extends, and is empty if its node has met an error.
    pub unsafe fn gather_bundles(
        &self,
        root: usize,
        size: usize,
        room: impl FnOnce(usize) -> *mut u8,
    ) -> Result<usize> {
        let is_there = self.layout.node_of(root) == self.node;
        let mut sizes = vec![size; if is_there { self.nodes() } else { 1 }];
        // SAFETY: the promise made to `run`.
        unsafe {
            self.move_words((Collective::Gather, root), &mut sizes, false)?;
            let (total, call) = (sizes.iter().sum(), (Collective::Gatherv, root));
            if !is_there {
                return self.run(call, (Sizes::Even(0), None), (room(size), size), false).map(|()| size);
            }
            let failed = sizes.iter().position(|&size| size == 0);
            sizes[self.node] = 0;
            self.run(call, (Sizes::Uneven(sizes), None), (room(total).add(size), total - size), false)?;
            failed.map_or(Ok(total), |node| {
                Err(error!(
                    NotSame,
                    "on the node of rank {}, ranks are in different calls",
                    self.runs_on(node)[0].start
                ))
            })
        }
    }

    /// Scatters bundles of any size from the root's node, and says where the caller's is in the memory that `room`
    /// extends. There that starts with a word for the size of each, which is followed by the bundles.
    pub unsafe fn scatter_bundles(
        &self,
        root: usize,
        mut room: impl FnMut(usize) -> *mut u8,
        is_spoilt: bool,
    ) -> Result<Range<usize>> {
        let (call, table) = ((Collective::Scatterv, root), self.nodes() * WORD);
        // SAFETY: the promise made to `run`.
        unsafe {
            if self.layout.node_of(root) != self.node {
                let mut size = [0];
                self.move_words((Collective::Scatter, root), &mut size, is_spoilt)?;
                return self.run(call, (Sizes::Even(0), None), (room(size[0]), size[0]), false).map(|()| 0..size[0]);
            }
            let mut sizes: Vec<usize> = bytemuck::pod_collect_to_vec(std::slice::from_raw_parts(room(table), table));
            self.move_words((Collective::Scatter, root), &mut sizes, is_spoilt)?;
            let (start, total) = (table + sizes[..self.node].iter().sum::<usize>(), sizes.iter().sum());
            let ours = start..start + sizes[self.node];
            self.run(call, (Sizes::Uneven(sizes), None), (room(table + total).add(table), total), false).map(|()| ours)
        }
    }

    /// Each leader holds its node's partials of `len` bytes, and behind them gets [those of the lower
    /// nodes](crate::coll::algorithm::leaders::lower_blocks). The operation is a predefined one.
    pub unsafe fn scan(&self, reducer: &Reducer, len: usize, held: Held, is_spoilt: bool) -> Result {
        // SAFETY: the promise made to `run`.
        unsafe { self.run((Collective::Scan, 0), (Sizes::Even(len), Some(reducer.for_packed())), held, is_spoilt) }
    }

    /// Each leader holds room for blocks as long as those of `all`, with its node's in their place.
    pub unsafe fn allgather(&self, all: &Blocks, held: Held, is_spoilt: bool) -> Result {
        let blocks = match all {
            Blocks::Even(first) => Sizes::Even(first.bytes()),
            _ => Sizes::Uneven((0..self.layout.nodes()).map(|node| self.bytes_on(node..node + 1, all)).collect()),
        };
        // SAFETY: the promise made to `run`.
        unsafe { self.run((Collective::Allgather, 0), (blocks, None), held, is_spoilt) }
    }

    /// Each leader holds its node's partials. The result takes the place of the first, on the node of `root` or else on
    /// all. The operation is a predefined one.
    pub unsafe fn reduce(&self, root: Option<usize>, reducer: &Reducer, held: Held, is_spoilt: bool) -> Result {
        let call = root.map_or((Collective::Allreduce, 0), |root| (Collective::Reduce, root));
        // SAFETY: the promise made to `run`.
        unsafe { self.run(call, (Sizes::Even(0), Some(reducer.for_packed())), held, is_spoilt) }
    }
}
