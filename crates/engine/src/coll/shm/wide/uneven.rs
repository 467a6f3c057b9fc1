//! `MPI_Gatherv` on a wide board, and `MPI_Scatterv` across nodes. Only the root knows all counts, so each block travels
//! with its length, and those of a node cross the network in one *bundle*.

use std::ops::Range;

use super::board::Direction::{Down, Up};
use super::board::{Outcome, Round, Scratch};
use super::flow::{self, between};
use super::movement::{Work, block, keep, lift};
use super::seat::Way;
use crate::coll::call::Blocks;
use crate::coll::nodes::leaders::Leaders;
use crate::datatype::Buffer;

/// What comes before a block in a gather: its rank and its length.
type Label = [u32; 2];

const LABEL: usize = size_of::<Label>();

/// Stands for the length of a block that the board does not carry.
const NOT_CARRIED: u32 = u32::MAX;

/// The root of a scatter writes the size of each bundle and then the bundles. Each has the lengths of its blocks, and
/// then those.
const WORD: usize = size_of::<usize>();

impl Work<'_, '_> {
    /// `mine` is absent if it is not to be carried, and otherwise short. The root shows `receive` the rank of each
    /// block, and its bytes if they were carried.
    pub fn gather_uneven(
        self,
        mine: Option<Buffer>,
        root: usize,
        mut receive: impl FnMut(usize, Option<&[u8]>),
    ) -> Outcome {
        let leading = self.leading();
        let Self { round, scratch, .. } = self;
        let held = match (bundle(round, scratch, mine), leading) {
            (bundled, None) => bundled?,
            (bundled, Some(leaders)) => {
                let size = *bundled.as_ref().unwrap_or(&0);
                // SAFETY: the scratch is as long as it is asked to be.
                between(bundled.map(drop), |_| unsafe { leaders.gather_bundles(root, size, |len| scratch.room(len)) })?
            }
        };
        let Some(len) = flow::lower(round, scratch, round.seat.way_to(root), held)? else { return Ok(()) };
        // SAFETY: the scratch is that long.
        let mut rest = unsafe { std::slice::from_raw_parts(scratch.room(len), len) };
        while let Some(label) = rest.split_off(..LABEL) {
            let [rank, length]: Label = bytemuck::pod_read_unaligned(label);
            receive(rank as usize, (length != NOT_CARRIED).then(|| rest.split_off(..length as usize)).flatten());
        }
        Ok(())
    }

    /// Like [`Work::scatter`], across nodes and with blocks of any length.
    pub fn scatter_uneven(
        self,
        all: &Blocks,
        into: Option<Buffer>,
        root: usize,
        is_carried: bool,
    ) -> Outcome<Option<usize>> {
        let (leaders, leading) = (self.leaders.expect("the team spans nodes"), self.leading());
        let Self { round, scratch, .. } = self;
        let (seat, way) = (round.seat, round.seat.way_to(root));
        let mut size = if way == Way::Here { write_bundles(scratch, leaders, all, is_carried) } else { 0 };
        if leading.is_none() {
            if way == Way::Here {
                // SAFETY: the scratch is that long.
                unsafe { round.send(Up, scratch.room(size), size) }?;
            }
            lift(round, way)?;
            return flow::take_share_of_parent(round, &mut scratch.bounds, into);
        }
        let lifted = lift(round, way).and_then(|link| {
            let Some(link) = link else { return Ok(()) };
            size = round.ledger.inlets[link].left();
            // SAFETY: the scratch is that long.
            unsafe { round.read(link, scratch.room(size), size) }
        });
        // SAFETY: the scratch is as long as it is asked to be.
        let ours = between(lifted, |spoilt| unsafe { leaders.scatter_bundles(root, |len| scratch.room(len), spoilt) })?;
        if ours.is_empty() {
            round.start(Down, 0);
            return Ok(None);
        }
        let lengths = scratch.room(0).wrapping_add(ours.start).cast::<usize>();
        // SAFETY: the bundle starts with a length for each member.
        let length = |member: usize| unsafe { lengths.add(member).read_unaligned() };
        flow::fill_bounds(&mut scratch.bounds, (0..seat.ranks.len()).map(length));
        let data = lengths.wrapping_add(seat.ranks.len()).cast::<u8>();
        // SAFETY: the bundle has the blocks there.
        let block = |member: usize| unsafe { Buffer::bytes_at(data.add(scratch.bounds[member]), length(member)) };
        flow::deal(round, Down, &seat.order[1..], block)?;
        Ok(Some(keep(block(0), into)))
    }
}

/// Sends up the labelled blocks of the caller's subtree, and gives their bytes. The top puts them in its scratch.
fn bundle(round: &mut Round, scratch: &mut Scratch, mine: Option<Buffer>) -> Outcome<usize> {
    let label: Label = [round.seat.rank() as u32, mine.map_or(NOT_CARRIED, |mine| mine.bytes() as u32)];
    let mine = mine.unwrap_or(Buffer::empty());
    let size = round.readers(Down).try_fold(LABEL + mine.bytes(), |size, link| round.open(link).map(|it| size + it))?;
    round.note_arrival_of_readers(Down);
    if round.seat.parent().is_some() {
        round.start(Up, size);
        // SAFETY: the label is that long.
        unsafe { round.write(Up, label.as_ptr().cast(), LABEL) }?;
        round.write_buffer(Up, mine)?;
        return flow::relay_children(round).map(|()| size);
    }
    let (held, mut end) = (scratch.room(size), LABEL + mine.bytes());
    // SAFETY: the scratch has room for this member's label and block, and for all that the children have.
    unsafe {
        held.cast::<Label>().write_unaligned(label);
        mine.pack(0, held.add(LABEL), mine.bytes());
        for link in round.readers(Down) {
            let len = round.ledger.inlets[link].left();
            round.read(link, held.add(end), len)?;
            end += len;
        }
    }
    Ok(size)
}

/// Puts the root's part of a scatter in its scratch, and gives its bytes. Unless it `is_carried`, all bundles are empty.
fn write_bundles(scratch: &mut Scratch, leaders: &Leaders, all: &Blocks, is_carried: bool) -> usize {
    let blocks =
        |node| leaders.runs_on(node).iter().flat_map(Range::clone).filter(|_| is_carried).map(|it| block(all, it));
    let size = |node| blocks(node).map(|block| WORD + block.bytes()).sum::<usize>();
    let nodes = 0..leaders.nodes();
    let total = nodes.clone().map(|node| WORD + size(node)).sum();
    let mut next = scratch.room(total);
    let mut room = |len: usize| {
        next = next.wrapping_add(len);
        next.wrapping_sub(len)
    };
    // SAFETY: the scratch has room for all that was counted.
    unsafe {
        nodes.clone().for_each(|node| room(WORD).cast::<usize>().write_unaligned(size(node)));
        for node in nodes {
            blocks(node).for_each(|block| room(WORD).cast::<usize>().write_unaligned(block.bytes()));
            blocks(node).for_each(|block| block.pack(0, room(block.bytes()), block.bytes()));
        }
    }
    total
}
