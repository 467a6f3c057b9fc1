//! One process moving its own data, with a system call for each run of the view.
//!
//! Reads of runs that lie close together are *sieved*: one call reads the whole stretch. Writes never are, since writing
//! the gaps back would need locks in every process.

use std::ops::Range;

use super::hints::{Hints, Switch};
use super::scratch::Scratch;
use super::storage::Storage;
use super::view::View;
use crate::base::error::Result;
use crate::datatype::Buffer;

/// Reading this many unwanted bytes from the page cache takes about as long as another system call.
pub(super) const GAP_WORTH_A_CALL: usize = 4096;

/// Bytes of a scattered buffer that are packed at a time.
const STAGE: usize = 1 << 20;

/// Data in the file's representation, and the positions of a view where it belongs.
#[derive(Clone, Copy)]
pub(super) struct Transfer<'a> {
    pub storage: &'a Storage,
    pub view: &'a View,
    pub start: usize,
    pub data: Buffer<'a>,
}

impl Transfer<'_> {
    pub fn positions(self) -> Range<usize> {
        self.start..self.start + self.data.bytes()
    }

    fn stages(self) -> impl Iterator<Item = Range<usize>> {
        let end = self.positions().end;
        self.positions().step_by(STAGE).map(move |start| start..end.min(start + STAGE))
    }

    pub fn write(self) -> Result {
        // SAFETY: each source holds the bytes of its positions.
        unsafe {
            if let Some(from) = self.data.host_bytes() {
                return self.write_runs(self.positions(), from);
            }
            let mut scratch = Scratch::default();
            self.stages().try_for_each(|positions| {
                let stage = scratch.room(positions.len())?;
                self.data.try_pack(positions.start - self.start, stage, positions.len())?;
                self.write_runs(positions, stage)
            })
        }
    }

    unsafe fn write_runs(self, positions: Range<usize>, mut from: *const u8) -> Result {
        self.view.runs(positions).try_for_each(|run| {
            // SAFETY: the caller has the bytes of all the runs at `from`.
            unsafe { self.storage.write(run.start, from, run.len()) }.map(|()| from = from.wrapping_add(run.len()))
        })
    }

    /// Returns how many bytes there were before the end of the file.
    pub fn read(self, hints: Hints) -> Result<usize> {
        let (mut sieve, mut stage) = (Scratch::default(), Scratch::default());
        // SAFETY: each target has room for the bytes of its positions.
        unsafe {
            if let Some(into) = self.data.host_bytes() {
                return self.read_into(self.positions(), into, hints, &mut sieve);
            }
            for positions in self.stages() {
                let (done, stage) = (positions.start - self.start, stage.room(positions.len())?);
                let found = self.read_into(positions.clone(), stage, hints, &mut sieve)?;
                self.data.try_unpack(done, stage, found)?;
                if found < positions.len() {
                    return Ok(done + found);
                }
            }
        }
        Ok(self.data.bytes())
    }

    unsafe fn read_into(
        self,
        positions: Range<usize>,
        into: *mut u8,
        hints: Hints,
        sieve: &mut Scratch,
    ) -> Result<usize> {
        let view = self.view;
        let may_sieve = hints.sieve != Switch::Disable && view.is_ascending(positions.end);
        if !may_sieve || view.runs_in(positions.clone()) <= 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.read_runs(positions, into) };
        }
        let mut next = positions.start;
        while next < positions.end {
            let end = view.position_from(view.offset(next).saturating_add(hints.sieve_buffer), next..positions.end);
            let (span, into) = (view.span(next..end), into.wrapping_add(next - positions.start));
            let (gaps, calls_saved) = (span.len() - (end - next), view.runs_in(next..end) - 1);
            // SAFETY: the caller's promise; the sieve stands for the span, of which only the part found is packed.
            next += unsafe {
                if gaps > 0 && (hints.sieve == Switch::Enable || gaps <= calls_saved * GAP_WORTH_A_CALL) {
                    let sieve = sieve.room(span.len())?;
                    let file_end = span.start + self.storage.read(span.start, sieve, span.len())?;
                    let found = view.position_from(file_end, next..end) - next;
                    view.at(sieve.expose_provenance().wrapping_sub(span.start))
                        .in_host_memory()
                        .pack(next, into, found);
                    found
                } else {
                    self.read_runs(next..end, into)?
                }
            };
            if next < end {
                break;
            }
        }
        Ok(next - positions.start)
    }

    unsafe fn read_runs(self, positions: Range<usize>, into: *mut u8) -> Result<usize> {
        let mut done = 0;
        for run in self.view.runs(positions) {
            // SAFETY: the caller has room for all the runs at `into`.
            let found = unsafe { self.storage.read(run.start, into.add(done), run.len()) }?;
            done += found;
            if found < run.len() {
                break;
            }
        }
        Ok(done)
    }
}
