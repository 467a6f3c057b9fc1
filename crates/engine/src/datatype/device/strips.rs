//! Scattered data on a GPU. A call of the driver costs as much as moving many kilobytes, so there is none per block.
//!
//! The data is described as *strips* of evenly spaced rows. Reading takes in small gaps along with the data. Writing
//! never may, so each long strip is one two-dimensional copy, and all short ones together are one list of copies.

use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;
use std::ptr;

use super::{Direction, chunk, new_stage};
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::datatype::cursor::Visitor;
use crate::datatype::layout::{Layout, Shape};
use crate::sys::gpu::{self, Allocation, Context, Queue, Rectangle, Rows, Stage};

/// The longest gap between two strips that is read with them. It is far shorter than the 2 MiB in which a GPU maps
/// memory, so it cannot hold a hole. No GPU has been timed for this or the next.
const GAP_WORTH_A_CALL: usize = 32 << 10;

/// The same between the rows of one strip.
const GAP_WORTH_A_ROW: usize = 256;

/// A strip of fewer rows than this goes in the list of copies, unless there are only a few strips.
const LEAST_ROWS: usize = 64;
const FEW_STRIPS: usize = 4;

/// The turns of a loop: `stride` apart in memory, and `pitch` apart in the packed stream.
#[derive(Clone, Copy, Debug)]
struct Turns {
    count: usize,
    stride: isize,
    pitch: usize,
}

/// Rows of `width` bytes, of which the first is at `address`, and at `packed` in the stream.
#[derive(Clone, Copy, Debug)]
struct Strip {
    address: usize,
    packed: usize,
    width: usize,
    rows: Turns,
}

const ONCE: Turns = Turns { count: 1, stride: 0, pitch: 0 };

impl Turns {
    /// Where each turn is, in memory and in the stream.
    fn from(self, address: usize, packed: usize) -> impl Iterator<Item = (usize, usize)> {
        let place = move |turn: usize| address.wrapping_add_signed(self.stride.wrapping_mul(turn as isize));
        (0..self.count).map(move |turn| (place(turn), packed + turn * self.pitch))
    }
}

impl Strip {
    fn span(&self) -> Range<usize> {
        let last = self.address.wrapping_add_signed(self.rows.stride.wrapping_mul(self.rows.count as isize - 1));
        self.address.min(last)..self.address.max(last) + self.width
    }

    fn single_rows(self) -> impl Iterator<Item = Self> {
        self.rows.from(self.address, self.packed).map(move |(address, packed)| Self {
            address,
            packed,
            rows: ONCE,
            ..self
        })
    }

    /// The strip of the same rows if they lay end to end from `start` on, in the order of their addresses.
    fn gathered_at(self, start: usize) -> Self {
        let (width, count) = (self.width as isize, self.rows.count);
        let (first, stride) = if self.rows.stride < 0 { ((count - 1) * self.width, -width) } else { (0, width) };
        Self { address: start + first, rows: Turns { stride, ..self.rows }, ..self }
    }

    /// Copies a strip in host memory to or from the packed stream.
    unsafe fn copy(self, direction: Direction, stream: *mut u8) {
        for (address, packed) in self.rows.from(self.address, self.packed) {
            let (row, packed) = (ptr::with_exposed_provenance_mut::<u8>(address), stream.wrapping_add(packed));
            let (from, to) = if direction == Direction::Read { (row, packed) } else { (packed, row) };
            // SAFETY: callers pass a strip and a stream that are valid.
            unsafe { ptr::copy_nonoverlapping(from, to, self.width) };
        }
    }
}

/// Describes what it visits by as few strips as it can: of nested loops, the longest makes the rows.
#[derive(Default)]
struct Collector {
    strips: Vec<Strip>,
    /// The bytes of the stream that have been visited.
    packed: usize,
}

impl Collector {
    fn add(&mut self, layout: &Layout, base: usize, packed: usize, rows: Turns) {
        let address = base.wrapping_add_signed(layout.offset);
        match layout.nest.as_ref().map(|nest| &nest.shape) {
            None => self.strips.push(Strip { address, packed, width: layout.size, rows }),
            Some(&Shape::Loop { count, stride, ref body }) => {
                let turns = Turns { count, stride, pitch: body.size };
                let (rows, rest) = if count > rows.count { (turns, rows) } else { (rows, turns) };
                rest.from(address, packed).for_each(|(address, packed)| self.add(body, address, packed, rows));
            }
            Some(Shape::Indexed { offsets, body }) => {
                for (index, &offset) in offsets.iter().enumerate() {
                    self.add(body, address.wrapping_add_signed(offset), packed + index * body.size, rows);
                }
            }
            Some(Shape::List(parts)) => {
                parts.iter().for_each(|it| self.add(&it.layout, address, packed + it.start, rows))
            }
        }
    }
}

impl Visitor for Collector {
    fn strided(&mut self, address: *mut u8, len: usize, count: usize, stride: isize) -> ControlFlow<()> {
        let (width, rows) =
            if stride == len as isize { (len * count, ONCE) } else { (len, Turns { count, stride, pitch: len }) };
        self.strips.push(Strip { address: address.expose_provenance(), packed: self.packed, width, rows });
        self.packed += len * count;
        Continue(())
    }

    fn takes_loop(&mut self, body: &Layout, base: *mut u8, count: usize, stride: isize) -> bool {
        self.add(body, base.expose_provenance(), self.packed, Turns { count, stride, pitch: body.size });
        self.packed += body.size * count;
        true
    }
}

fn strips_of(buffer: Buffer, range: Range<usize>) -> Vec<Strip> {
    let mut collector = Collector::default();
    buffer.elements().visit(range.start, range.len(), &mut collector);
    collector.strips
}

/// Moves a range of the packed stream, no longer than a chunk, to or from `stream`.
///
/// # Safety
/// As for [`Buffer::pack`] or [`Buffer::unpack`].
pub(super) unsafe fn exchange(buffer: Buffer, direction: Direction, range: Range<usize>, stream: *mut u8) -> Result {
    let (len, mut strips) = (range.len(), strips_of(buffer, range));
    strips.sort_unstable_by_key(|strip| strip.span().start);
    let room = if direction == Direction::Read { chunk().min(len.saturating_mul(GAP_WORTH_A_ROW)) } else { len };
    let mut stage = new_stage(room)?;
    // SAFETY: the caller's promise, and the stage has room for all the data.
    let outcome = unsafe {
        sort_out(buffer, strips, |strip| strip.copy(direction, stream)).and_then(|strips| match strips.first() {
            None => Ok(()),
            Some((_, first)) if direction == Direction::Read => read(&strips, first.context, &mut stage, room, stream),
            Some((_, first)) => write(&strips, first.context, &mut stage, stream),
        })
    };
    outcome.map_err(|fault| buffer.failure(direction, fault))
}

/// Finds each strip's allocation. With absolute addresses there may be several, and rows `on_host` among them.
fn sort_out(buffer: Buffer, strips: Vec<Strip>, on_host: impl Fn(Strip)) -> gpu::Result<Vec<(Strip, Allocation)>> {
    let first = (buffer.address() != 0).then(|| gpu::recall(buffer.footprint().first_byte()));
    let (mut last, mut found) = (first.transpose()?.flatten(), Vec::with_capacity(strips.len()));
    let mut allocation_at = |address: usize| {
        if !last.is_some_and(|it| it.holds(address, address + 1)) {
            last = gpu::locate(address)?.allocation();
        }
        gpu::Result::Ok(last)
    };
    for strip in strips {
        let Range { start, end } = strip.span();
        if let Some(allocation) = allocation_at(start)?.filter(|it| it.holds(start, end)) {
            found.push((strip, allocation));
            continue;
        }
        for mut row in strip.single_rows() {
            let Some(mut allocation) = allocation_at(row.address)? else {
                on_host(row);
                continue;
            };
            // Blocks in allocations that touch have become one row. One that runs into nothing is left for the driver to refuse.
            while allocation.end < row.span().end
                && let Some(next) = allocation_at(allocation.end)?
            {
                let width = allocation.end - row.address;
                found.push((Strip { width, ..row }, allocation));
                (row, allocation) = (
                    Strip { address: allocation.end, packed: row.packed + width, width: row.width - width, ..row },
                    next,
                );
            }
            found.push((row, allocation));
        }
    }
    Ok(found)
}

/// The strips are in the order of their addresses, and each fits the `room` of the stage.
unsafe fn read(
    mut strips: &[(Strip, Allocation)],
    context: &'static Context,
    stage: &mut Stage,
    room: usize,
    stream: *mut u8,
) -> gpu::Result {
    while !strips.is_empty() {
        let (queue, start, mut staged) = (stage.queue(context)?, stage.as_ptr().expose_provenance(), Vec::new());
        // SAFETY: passed on from `exchange`. The CPU reads the stage only once the copies have landed.
        unsafe {
            fill_stage(&queue, strips, start..start + room, &mut staged)?;
            stage.wait_in(queue)?;
            staged.iter().for_each(|strip| strip.copy(Direction::Read, stream));
        }
        strips = &strips[staged.len()..];
    }
    Ok(())
}

/// Starts to read as many of the strips as fit in `free`, and lists each as it will lie there.
unsafe fn fill_stage(
    queue: &Queue,
    strips: &[(Strip, Allocation)],
    mut free: Range<usize>,
    staged: &mut Vec<Strip>,
) -> gpu::Result {
    let (room, mut list) = (free.len(), Vec::<Rectangle>::new());
    // The stretch that is read whole and is still growing: it ends where `free` starts, and is the last of the list.
    let mut stretch: Option<(usize, Allocation)> = None;
    for &(strip, allocation) in strips {
        let (span, Turns { count, stride, .. }) = (strip.span(), strip.rows);
        if count > 1 && (stride.unsigned_abs() > strip.width + GAP_WORTH_A_ROW || span.len() > room) {
            if strip.width * count > free.len() {
                break;
            }
            let from = Rows::Device { start: span.start, pitch: stride.unsigned_abs() };
            list.push(Rectangle {
                to: Rows::Host { start: free.start, pitch: strip.width },
                from,
                width: strip.width,
                height: count,
            });
            staged.push(strip.gathered_at(free.start));
            (free.start, stretch) = (free.start + strip.width * count, None);
            continue;
        }
        let joins = |&(end, it): &(usize, Allocation)| {
            let start = list.last().expect("it is listed").from.start_of(0);
            start <= span.start && span.start <= end + GAP_WORTH_A_CALL && it.id == allocation.id
        };
        let joined = stretch.filter(joins).map(|(end, _)| end);
        let (end, more) =
            joined.map_or((span.end, span.len()), |end| (end.max(span.end), span.end.saturating_sub(end)));
        if more > free.len() {
            break;
        }
        match joined {
            Some(_) => list.last_mut().expect("it is listed").width += more,
            None => {
                let (to, from) =
                    (Rows::Host { start: free.start, pitch: 0 }, Rows::Device { start: span.start, pitch: 0 });
                list.push(Rectangle { to, from, width: more, height: 1 });
            }
        }
        (free.start, stretch) = (free.start + more, Some((end, allocation)));
        staged.push(Strip { address: free.start - (end - strip.address), ..strip });
    }
    // SAFETY: passed on from `read`.
    unsafe { start_copies(queue, list) }
}

/// The stage has room for all the strips' data.
unsafe fn write(
    strips: &[(Strip, Allocation)],
    context: &'static Context,
    stage: &mut Stage,
    stream: *mut u8,
) -> gpu::Result {
    let (queue, mut free, mut list) = (stage.queue(context)?, stage.as_ptr().expose_provenance(), Vec::new());
    // SAFETY: passed on from `exchange`. Each part of the stage is filled before its copy starts.
    unsafe {
        for (strip, _) in strips {
            strip.gathered_at(free).copy(Direction::Write, stream);
            let to = Rows::Device { start: strip.span().start, pitch: strip.rows.stride.unsigned_abs() };
            let (width, height) = (strip.width, strip.rows.count);
            list.push(Rectangle { to, from: Rows::Host { start: free, pitch: width }, width, height });
            free += width * height;
        }
        start_copies(&queue, list)?;
    }
    stage.wait_in(queue)
}

unsafe fn start_copies(queue: &Queue, mut list: Vec<Rectangle>) -> gpu::Result {
    let least = if list.len() <= FEW_STRIPS { 2 } else { LEAST_ROWS };
    // SAFETY: callers pass rows that outlast the copies.
    unsafe {
        list.extract_if(.., |rows| rows.height >= least).try_for_each(|rows| queue.copy_rows(rows))?;
        queue.copy_list(&list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::tests::for_random_types;

    #[test]
    fn strips_have_each_byte_of_any_range_once() {
        const ORIGIN: usize = 1 << 40;
        for_random_types(|dice, datatype, count, model| {
            let bytes = model.bytes();
            let start = dice.below(bytes.len() + 1) * dice.below(2);
            let range = start..bytes.len() - dice.below(bytes.len() - start + 1) * dice.below(2);
            // SAFETY: nothing reads or writes it.
            let buffer = unsafe { Buffer::new(ptr::without_provenance_mut(ORIGIN), count, datatype) };
            let mut found = vec![None; range.len()];
            for strip in strips_of(buffer, range.clone()) {
                let gathered = strip.gathered_at(ORIGIN);
                assert_eq!(gathered.span(), ORIGIN..ORIGIN + strip.width * strip.rows.count);
                for row in strip.single_rows() {
                    assert!(strip.span().start <= row.address && row.address + row.width <= strip.span().end);
                    for byte in 0..row.width {
                        let displacement = (row.address + byte).wrapping_sub(ORIGIN) as isize;
                        assert_eq!(found[row.packed + byte].replace(displacement), None);
                    }
                }
            }
            assert!(found.into_iter().eq(bytes[range].iter().copied().map(Some)));
        });
    }
}
