//! Timing the program's calls for the profile and the trace.

pub(super) mod clock;
pub(super) mod journal;
pub(super) mod meeting;
pub(super) mod site;

use std::cell::Cell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use std::{env, io};

use rustc_hash::{FxHashMap, FxHashSet};

use self::journal::{Arrival, Arrow, Capacities, Event, Flow, Journal, Named, Open, Site, Tally, Wait};
use self::meeting::{Counts, Meeting, Series, Side};
use self::site::{Anchor, Paths};
use super::observer::{Way, Work};
use crate::base::error::Result;
use crate::construct::dynamic::spawn;
use crate::diagnosis::{self, Frame};
use crate::object::{Comm, Team};
use crate::progress::{Status, check};
use crate::runtime::{self, Job};
use crate::sys::sync::Mutex;

/// Programs may give every communicator a new name. Those beyond this many are counted together.
const MOST_NAMES: usize = 256;

/// Beyond this many, a function's further places are counted together, for which there is room after them.
const MOST_SITES: usize = 1 << 14;
const MOST_FUNCTIONS: usize = 1 << 11;

const MOST_THREADS: usize = 1 << 12;
const TEXT_BYTES: usize = 8 << 20;

/// Tests and probes that follow each other within so many nanoseconds become one event.
const POLLING_GAP: u64 = 50_000;

/// Finding the line of a script takes tens of microseconds, so it is done only after a call of so many nanoseconds.
const LONG_CALL: u64 = 200_000;

/// Times are nanoseconds since this.
static ORIGIN: OnceLock<Instant> = OnceLock::new();
static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

thread_local! {
    /// The time of this thread's calls that have ended. A call that a callback makes is not counted twice.
    static SPENT: Cell<u64> = const { Cell::new(0) };
    static THREAD: Cell<Option<u32>> = const { Cell::new(None) };
    static LATEST_EVENT: Cell<u32> = const { Cell::new(u32::MAX) };
}

/// The journal, and indices into its lists.
struct Recorder {
    journal: Journal,
    paths: Paths,
    /// By a call's number and the serialised frame.
    sites: FxHashMap<(u32, Vec<u8>), u32>,
    /// The sites in a scripting language's binding.
    scripted: FxHashSet<u32>,
    /// By name and sizes.
    comms: FxHashMap<Vec<u8>, u32>,
    comm_key: Vec<u8>,
    flows: FxHashMap<(u32, u32), u32>,
    counts: Counts,
    threads: u32,
}

/// The start of a call.
#[derive(Clone, Copy)]
pub struct Began {
    number: u32,
    site: u32,
    thread: u32,
    at: u64,
    spent: u64,
    /// The call whose callback makes this one.
    outer: Open,
}

/// A call that is being written down.
pub struct Entry<'a> {
    recorder: &'a mut Recorder,
    began: Began,
    end: u64,
    is_paused: bool,
    bytes: Option<usize>,
    /// Its place in the trace, if it gets one of its own.
    event: Option<u32>,
    has_arrows: bool,
}

/// It is never zero.
pub fn now() -> Option<u64> {
    ORIGIN.get().map(|origin| origin.elapsed().as_nanos() as u64 + 1)
}

pub fn is_on() -> bool {
    ORIGIN.get().is_some()
}

/// Starts the clock, unless it runs already.
pub fn start(job: &Job) {
    if ORIGIN.set(Instant::now()).is_ok() {
        let failed = |why: &io::Error| runtime::report(format_args!("there is no room for a profile or trace: {why}"));
        *RECORDER.lock() = Recorder::new(job).inspect_err(failed).ok();
    }
}

/// All ranks call this once they have a world.
pub fn line_up(world: &Arc<Team>, job: &Job) -> Result {
    let correction = clock::correction(world, job.layout())?;
    if let Some(header) = RECORDER.lock().as_mut().map(|recorder| recorder.journal.header_mut()) {
        (header.node, header.correction) = (job.layout().node(job.rank), correction);
    }
    Ok(())
}

/// Whether the launcher will write the files if `MPI_Finalize` does not.
pub fn is_with_launcher() -> bool {
    RECORDER.lock().as_ref().is_some_and(|recorder| recorder.journal.is_with_launcher())
}

/// Ends the recording.
pub fn stop() -> Option<Journal> {
    RECORDER.lock().take().map(|recorder| recorder.journal)
}

/// `MPI_Pcontrol`: level 0 stops the recording, and any other resumes it.
pub fn control(level: i32) {
    if let Some((recorder, now)) = RECORDER.lock().as_mut().zip(now()) {
        let header = recorder.journal.header_mut();
        header.paused_for += if header.paused_at > 0 { now - header.paused_at } else { 0 };
        header.paused_at = if level == 0 { now } else { 0 };
    }
}

/// `number` is the call's number in [`runtime::call`].
pub fn begin(number: u32, call: &str, anchor: Anchor) -> Option<Began> {
    ORIGIN.get()?;
    let mut guard = RECORDER.lock();
    let site = match guard.as_ref()?.paths.find(number, anchor) {
        Some(site) => site,
        None => {
            // A library's constructor may call MPI while it holds the loader's lock.
            drop(guard);
            let path = site::Path::unwind(anchor);
            guard = RECORDER.lock();
            let recorder = guard.as_mut()?;
            let site = recorder.site_of(number, call, path.frame.as_ref());
            recorder.paths.learn(number, &path, site);
            site
        }
    };
    let recorder = guard.as_mut()?;
    let thread = THREAD.get().unwrap_or_else(|| recorder.number_thread());
    let at = now()?;
    let open = recorder.journal.list_mut::<Open>().get_mut(thread as usize);
    let outer = open.map(|open| std::mem::replace(open, Open { start: at, site: site.into() })).unwrap_or_default();
    Some(Began { number, site, thread, at, spent: SPENT.get(), outer })
}

/// Records a call. `work` is what its arguments say, and `transfers` tells which it has started and finished.
pub fn end(mut began: Began, call: &str, work: &mut Work, transfers: impl FnOnce(&mut Entry, &mut Work)) {
    let end = now().expect("the clock runs");
    let within = SPENT.replace(began.spent + (end - began.at)) - began.spent;
    let mut recorder = RECORDER.lock();
    let Some(recorder) = &mut *recorder else { return };
    if end - began.at > LONG_CALL
        && recorder.scripted.contains(&began.site)
        && let Some(line) = Frame::of_script()
    {
        began.site = recorder.site_of(began.number, call, Some(&line));
    }
    let journal = &mut recorder.journal;
    journal.list_mut::<Open>().get_mut(began.thread as usize).into_iter().for_each(|open| *open = began.outer);
    let is_paused = journal.header().paused_at > 0;
    let has_room = journal.room::<Event>() > 0 && journal.room::<Arrow>() > 0;
    let event = (!is_paused && has_room).then(|| journal.list::<Event>().len() as u32);
    let mut entry = Entry { recorder, began, end, is_paused, bytes: None, event, has_arrows: false };
    transfers(&mut entry, work);
    if !is_paused {
        entry.close(call, work, (end - began.at).saturating_sub(within));
    }
}

/// Whether programs make this call in loops until something has happened.
pub fn polls(call: &str) -> bool {
    const STEMS: [&str; 6] = ["Test", "Iprobe", "Improbe", "Request_get_status", "Win_test", "Parrived"];
    STEMS.iter().any(|stem| call.trim_start_matches("MPI_").starts_with(stem))
}

impl Recorder {
    fn new(job: &Job) -> io::Result<Self> {
        let (settings, origin) = (&skein_settings::get().tools, clock::calendar());
        let events = if settings.trace { settings.trace_events.div_ceil(job.size) } else { 0 };
        let samples = if settings.profile { (meeting::MOST_RECORDS / job.size).clamp(1 << 12, 1 << 16) } else { 0 };
        let capacities = Capacities::default()
            .with::<u8>(TEXT_BYTES)
            .with::<Site>(MOST_SITES + MOST_FUNCTIONS)
            .with::<Named>(MOST_NAMES + 1)
            .with::<Flow>(2 * job.size)
            .with::<Open>(MOST_THREADS)
            .with::<Arrival>(samples)
            .with::<Wait>(samples)
            .with::<Event>(events)
            .with::<Arrow>(events.saturating_mul(4));
        let mut journal = Journal::new(&capacities)?;
        let words = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
        let [host, program] = [runtime::host_name(), words.join(" ")].map(|text| journal.write(text.as_bytes()));
        let [profile_file, trace_file] =
            [(settings.profile, &settings.profile_file), (settings.trace, &settings.trace_file)]
                .map(|(is_on, path)| journal.write(&if is_on { destination(path) } else { Vec::new() }));
        let threshold = if settings.profile { meeting::FIRST_THRESHOLD } else { u64::MAX };
        let header = journal.header_mut();
        (header.rank, header.size, header.origin, header.threshold) =
            (job.rank as u64, job.size as u64, origin, threshold);
        (header.host, header.program, header.profile_file, header.trace_file) =
            (host, program, profile_file, trace_file);
        let (paths, sites, scripted, comms, comm_key, flows, counts, threads) = Default::default();
        Ok(Self { journal, paths, sites, scripted, comms, comm_key, flows, counts, threads })
    }

    #[cold]
    fn number_thread(&mut self) -> u32 {
        self.journal.push(Open::default());
        THREAD.set(Some(self.threads));
        self.threads += 1;
        self.threads - 1
    }

    #[cold]
    fn site_of(&mut self, number: u32, call: &str, frame: Option<&Frame>) -> u32 {
        let is_scripted = matches!(frame, Some(Frame::Code { file, .. }) if diagnosis::is_scaffolding(file));
        let frame = frame.filter(|_| self.sites.len() < MOST_SITES);
        let frame = frame.map(|frame| postcard::to_stdvec(frame).expect("a frame is plain data")).unwrap_or_default();
        let site = *self.sites.entry((number, frame)).or_insert_with_key(|(_, frame)| {
            let [call, frame] = [call.trim_end_matches("_c").as_bytes(), frame].map(|text| self.journal.write(text));
            self.journal.push(Site { call, frame, tally: Tally::default() }).expect("there is room for each function")
        });
        self.scripted.extend(is_scripted.then_some(site));
        site
    }

    fn index_of(&mut self, comm: &Comm) -> u32 {
        self.comm_key.clone_from(&comm.name.lock());
        self.comm_key.extend([comm.team.size(), comm.team.remote_size()].iter().flat_map(|size| size.to_ne_bytes()));
        if let Some(&index) = self.comms.get(&self.comm_key) {
            return index;
        }
        let index = self.comms.len();
        if self.journal.room::<Named>() > 0 {
            let name = if index < MOST_NAMES { check::name_of(comm) } else { "other communicators".into() };
            let name = self.journal.write(name.as_bytes());
            self.journal.push(Named { name, tally: Tally::default() });
        }
        if index < MOST_NAMES {
            self.comms.insert(self.comm_key.clone(), index as u32);
        }
        index as u32
    }
}

/// Where this job writes. A spawned one has its parent's settings, so it adds its process id to the name.
fn destination(path: &Path) -> Vec<u8> {
    let extension = path.extension().unwrap_or_default();
    let own = spawn::is_spawned()
        .then(|| path.with_extension(std::process::id().to_string()).with_added_extension(extension));
    own.as_deref().unwrap_or(path).as_os_str().as_bytes().into()
}

impl Entry<'_> {
    /// The call has set `work` going. Meetings are counted even during a pause, since the other ranks count on.
    pub fn starts(&mut self, work: &mut Work) {
        let at = self.began.at;
        work.started_at = at;
        work.meeting = work.series.map(|series| self.arrive(series, Side::Giving, at, work.is_awaited));
        if let Some(meeting) = work.meeting.filter(|_| work.tag.is_some()) {
            self.draw(meeting, false);
        }
        // Receives match in the order of their starts.
        let series = work.incoming(None).filter(|_| work.receipt.is_some_and(|receipt| receipt.way == Way::Receive));
        work.posted = series.map(|series| self.arrive(series, Side::Taking, at, true));
        let Recorder { journal, flows, .. } = &mut *self.recorder;
        if let Some((channel, bytes)) = work.size.filter(|_| !self.is_paused) {
            self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(bytes));
            journal.header_mut().sizes[channel as usize][(usize::BITS - bytes.leading_zeros()) as usize] += 1;
            // Peers beyond the job's size are in other jobs.
            let size = journal.header().size;
            for &(from, to, bytes) in work.traffic.iter().filter(|flow| u64::from(flow.0.0.max(flow.1.0)) < size) {
                let new = || journal.push([from.0.into(), to.0.into(), 0, 0]).expect("this rank is one of the ends");
                let index = *flows.entry((from.0, to.0)).or_insert_with(new);
                let [_, _, transfers, sum] = &mut journal.list_mut::<Flow>()[index as usize];
                (*transfers, *sum) = (*transfers + 1, sum.saturating_add(bytes as u64));
            }
        }
    }

    /// The call has found `work` complete. `status` is there if the work needs it.
    pub fn finishes(&mut self, work: &Work, status: Option<Status>) {
        if status.is_some_and(|status| status.cancelled) {
            let counted = [(work.series, Side::Giving), (work.posted.and(work.incoming(None)), Side::Taking)];
            return counted.into_iter().for_each(|(series, side)| self.recorder.counts.give_back(series, side));
        }
        let is_probe = work.receipt.is_some_and(|receipt| receipt.way == Way::Probe);
        let received = work.posted.or_else(|| match work.incoming(status)? {
            series if is_probe => Some(self.recorder.counts.peek(series, Side::Taking)),
            series => Some(self.arrive(series, Side::Taking, work.started_at, true)),
        });
        received.into_iter().filter(|_| !is_probe).for_each(|meeting| self.draw(meeting, true));
        let (rank, Began { site, at, .. }) = (self.recorder.journal.header().rank as u32, self.began);
        for meeting in work.meeting.into_iter().chain(received).filter(|_| !self.is_paused) {
            meeting::sample(&mut self.recorder.journal, meeting.wait(rank, site, at, self.end));
        }
    }

    fn arrive(&mut self, series: Series, side: Side, time: u64, is_awaited: bool) -> Meeting {
        let Recorder { journal, counts, .. } = &mut *self.recorder;
        let (meeting, gap) = counts.take(series, side, time);
        if is_awaited {
            meeting::sample(journal, meeting.arrival(journal.header().rank as u32, time, gap));
        }
        meeting
    }

    fn draw(&mut self, meeting: Meeting, is_head: bool) {
        let arrow = self.event.map(|event| Arrow { meeting: meeting.id, event, is_head: is_head.into() });
        self.has_arrows |= arrow.and_then(|arrow| self.recorder.journal.push(arrow)).is_some();
    }

    /// `nanos` is the call's time without that of the calls within it.
    fn close(self, call: &str, work: &Work, nanos: u64) {
        let Self { recorder, began: Began { site, thread, at, .. }, end, bytes, .. } = self;
        let tally = Tally { calls: 1, nanos, bytes: bytes.unwrap_or(0) as u64 };
        let comm = work.comm.as_ref().map(|comm| recorder.index_of(comm));
        let journal = &mut recorder.journal;
        journal.list_mut::<Site>()[site as usize].tally.add(tally);
        comm.into_iter().for_each(|comm| journal.list_mut::<Named>()[comm as usize].tally.add(tally));
        if !skein_settings::get().tools.trace {
            return;
        }
        let event = Event {
            start: at,
            end,
            bytes: bytes.map_or(-1, |bytes| bytes as i64),
            site,
            repeats: 1,
            thread,
            comm: comm.map_or(-1, |comm| comm as i32),
            peer: work.peer.map_or(-1, |peer| peer as i32),
            tag: work.tag.unwrap_or(-1),
        };
        let may_join = !self.has_arrows && journal.header().dropped == 0;
        if let Some(run) = journal.list_mut::<Event>().get_mut(LATEST_EVENT.get() as usize).filter(|_| may_join)
            && *run == (Event { start: run.start, end: run.end, repeats: run.repeats, ..event })
            && event.start.wrapping_sub(run.end) < POLLING_GAP
            && polls(call)
        {
            (run.end, run.repeats) = (event.end, run.repeats.saturating_add(1));
        } else if let Some(index) = self.event.and_then(|_| journal.push(event)) {
            // An arrow ends with its call, so no later one may join that.
            LATEST_EVENT.set(if self.has_arrows { u32::MAX } else { index });
        } else {
            journal.header_mut().dropped += 1;
        }
    }
}
