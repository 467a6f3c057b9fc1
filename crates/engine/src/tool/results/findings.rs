//! What one rank has recorded, in the form in which it travels to whoever writes the files.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::diagnosis::Frame;
use crate::tool::record::clock;
use crate::tool::record::journal::{self, Arrival, Arrow, Event, Flow, Journal, Journals, Named, Open, Tally, Wait};

/// The most rows and columns of the traffic matrix. In larger jobs a cell stands for several ranks.
pub const MATRIX_SIDE: usize = 128;

/// How many of the pairs of ranks with the most traffic are listed.
pub const PAIRS: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Findings {
    pub(super) rank: usize,
    pub(super) size: usize,
    pub(super) host: String,
    pub(super) program: String,
    /// Empty for a file that is not wanted.
    pub(super) profile_file: Vec<u8>,
    pub(super) trace_file: Vec<u8>,
    /// These are the journal's.
    pub(super) origin: u64,
    pub(super) node: u64,
    pub(super) correction: i64,
    pub(super) threshold: u64,
    pub(super) dropped: u64,
    /// The time without the pauses.
    pub(super) elapsed: u64,
    pub(super) sites: Vec<Site>,
    pub(super) comms: Vec<(String, Tally)>,
    /// By channel, and then by the bits of the size.
    pub(super) sizes: [Vec<u64>; 4],
    /// Between cells of the matrix.
    pub(super) cells: Vec<Flow>,
    /// Between ranks.
    pub(super) pairs: Vec<Flow>,
    pub(super) arrivals: Vec<Arrival>,
    pub(super) waits: Vec<Wait>,
    pub(super) events: Vec<Event>,
    pub(super) arrows: Vec<Arrow>,
}

/// A place in the program that calls one function.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Site {
    pub call: String,
    pub frame: Option<Frame>,
    /// The source line, once it has been looked up.
    pub place: String,
    pub tally: Tally,
    /// The part of its time in calls that never returned.
    pub unfinished: u64,
}

/// Adds up the flows that have the same ends, and puts the heaviest first.
pub fn merged(flows: impl IntoIterator<Item = Flow>) -> Vec<Flow> {
    let mut sums: BTreeMap<_, Flow> = BTreeMap::new();
    for [from, to, count, bytes] in flows {
        let sum = sums.entry((from, to)).or_default();
        *sum = [from, to, sum[2].saturating_add(count), sum[3].saturating_add(bytes)];
    }
    let mut flows: Vec<_> = sums.into_values().collect();
    flows.sort_by_key(|flow| Reverse(flow[3]));
    flows
}

impl Findings {
    /// Those of a process that has just ended without handing them over at `MPI_Finalize`.
    pub fn left_by(journals: &Journals, index: usize) -> Option<Self> {
        let journal = journals.orphan(index)?;
        let header = journal.header();
        let is_sound = header.rank < header.size && header.size <= i32::MAX as u64;
        is_sound.then(|| Self::of(&journal, clock::calendar().saturating_sub(header.origin), true))
    }

    /// With `is_cut_short`, the calls that have not returned count until `now`.
    pub(in crate::tool) fn of(journal: &Journal, now: u64, is_cut_short: bool) -> Self {
        let header = journal.header();
        let text = |text| String::from_utf8_lossy(journal.read(text)).into_owned();
        let site = |&journal::Site { call, frame, tally }: &_| Site {
            call: text(call),
            frame: postcard::from_bytes(journal.read(frame)).ok(),
            tally,
            ..Site::default()
        };
        let (mut sites, mut events) = (Vec::from_iter(journal.list().iter().map(site)), journal.list().to_vec());
        let open = journal.list::<Open>().iter().zip(0..).filter(|(open, _)| (1..now).contains(&open.start));
        for (&Open { start, site }, thread) in open.filter(|_| is_cut_short && header.paused_at == 0) {
            let Some(Site { tally, unfinished, .. }) = sites.get_mut(site as usize) else { continue };
            tally.add(Tally { calls: 1, nanos: now - start, bytes: 0 });
            *unfinished += now - start;
            let site = site as u32;
            events.push(Event { start, end: now, bytes: -1, site, repeats: 0, thread, comm: -1, peer: -1, tag: -1 });
        }
        let mut pairs = merged(journal.list().iter().copied());
        let group = header.size.div_ceil(MATRIX_SIDE as u64);
        let cells = merged(pairs.iter().map(|&[from, to, count, bytes]| [from / group, to / group, count, bytes]));
        pairs.truncate(PAIRS);
        let used =
            |counts: [u64; 65]| counts[..counts.iter().rposition(|&count| count > 0).map_or(0, |last| last + 1)].into();
        Self {
            rank: header.rank as usize,
            size: header.size as usize,
            host: text(header.host),
            program: text(header.program),
            profile_file: journal.read(header.profile_file).into(),
            trace_file: journal.read(header.trace_file).into(),
            origin: header.origin,
            node: header.node,
            correction: header.correction,
            threshold: header.threshold,
            dropped: header.dropped,
            elapsed: (if header.paused_at > 0 { header.paused_at } else { now }).saturating_sub(header.paused_for),
            sites,
            comms: journal.list().iter().map(|comm: &Named| (text(comm.name), comm.tally)).collect(),
            sizes: header.sizes.map(used),
            cells,
            pairs,
            arrivals: journal.list().into(),
            waits: journal.list().into(),
            events,
            arrows: journal.list().into(),
        }
    }
}
