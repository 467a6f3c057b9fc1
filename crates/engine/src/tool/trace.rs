//! The timeline, in the JSON form of the Trace Event Format, which Perfetto opens.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::SystemTime;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::collect;
use super::observer::Work;
use super::recorder::Span;
use crate::base::error::Result;
use crate::coll::plain;
use crate::object::Team;
use crate::op::Builtin;
use crate::runtime;
use crate::sys::heap;

/// Tests and probes that follow each other within so many nanoseconds become one event.
const POLLING_GAP: u64 = 50_000;

thread_local! {
    /// This thread's number, and the index of its latest event.
    static THREAD: Cell<Option<(u32, usize)>> = const { Cell::new(None) };
}

/// A call, or a run of equal ones. What it does not have is negative.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Event {
    start: u64,
    end: u64,
    bytes: i64,
    call: u32,
    repeats: u32,
    thread: u32,
    comm: i32,
    peer: i32,
    tag: i32,
}

pub struct Trace {
    /// When the recorder's clock started, in nanoseconds of the calendar, which hosts have in common.
    origin: u64,
    events: Vec<Event>,
    limit: usize,
    dropped: u64,
    threads: u32,
}

/// What a rank sends ahead of its events.
#[derive(Serialize, Deserialize)]
struct Heading {
    host: String,
    /// From the origin of the job's earliest rank to this one's.
    delay: u64,
    threads: u32,
    dropped: u64,
    calls: Vec<String>,
    comms: Vec<String>,
}

impl Trace {
    pub fn new(origin: SystemTime, limit: usize) -> Self {
        let origin = origin.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Self { origin, events: Vec::new(), limit, dropped: 0, threads: 0 }
    }

    pub fn add(&mut self, span: &Span, call: &str, work: &Work) {
        let (thread, latest) = THREAD.get().unwrap_or((self.threads, usize::MAX));
        let event = Event {
            start: span.start,
            end: span.end,
            bytes: span.bytes.map_or(-1, |bytes| bytes as i64),
            call: span.call,
            repeats: 1,
            thread,
            comm: span.comm.map_or(-1, |comm| comm as i32),
            peer: work.peer.map_or(-1, |peer| peer as i32),
            tag: work.tag.unwrap_or(-1),
        };
        if let Some(run) = self.events.get_mut(latest).filter(|_| self.dropped == 0)
            && *run == (Event { start: run.start, end: run.end, repeats: run.repeats, ..event })
            && event.start.wrapping_sub(run.end) < POLLING_GAP
            && polls(call)
        {
            (run.end, run.repeats) = (event.end, run.repeats.saturating_add(1));
        } else if self.events.len() < self.limit && heap::fallibly(|| self.events.try_reserve(1)).is_ok() {
            THREAD.set(Some((thread, self.events.len())));
            self.threads = self.threads.max(thread + 1);
            self.events.push(event);
        } else {
            self.dropped += 1;
        }
    }

    /// All ranks call this, and rank 0 writes the file.
    pub fn write(self, world: &Arc<Team>, calls: &[&str], comms: &[String]) -> Result {
        let mut earliest = [self.origin];
        plain::allreduce(world, &mut earliest, Builtin::Min)?;
        let Self { origin, events, dropped, threads, .. } = self;
        let (calls, comms) = (calls.iter().map(|&call| call.into()).collect(), comms.into());
        let heading =
            Heading { host: runtime::host_name(), delay: origin - earliest[0], threads, dropped, calls, comms };
        if world.rank() > 0 {
            return collect::send(world, &heading).and_then(|()| collect::send_list(world, &events));
        }
        let path = collect::destination(&skein_settings::get().tools.trace_file);
        let mut file = File::create(&path).and_then(|file| Timeline::start(BufWriter::new(file)));
        let (mut own, mut kept, mut dropped) = (Some((heading, events)), 0, 0);
        // The others are heard out even if the file fails, since they wait for that.
        for rank in 0..world.size() {
            let (heading, events) = match own.take() {
                Some(own) => own,
                None => (collect::receive(world, rank)?, collect::receive_list(world, rank)?),
            };
            (kept, dropped) = (kept + events.len(), dropped + heading.dropped);
            file = file.and_then(|mut file| file.add(rank, &heading, &events).and(Ok(file)));
        }
        let path = path.display();
        runtime::report(match file.and_then(Timeline::finish) {
            Err(why) => format!("cannot write the trace to {path}: {why}"),
            Ok(()) if dropped == 0 => format!("the trace is in {path}: {kept} events"),
            Ok(()) => {
                format!("the trace is in {path}: {kept} events; SKEIN_TRACE_EVENTS left out the last {dropped} calls")
            }
        });
        Ok(())
    }
}

/// Whether programs make this call in loops until something has happened.
fn polls(call: &str) -> bool {
    const STEMS: [&str; 6] = ["Test", "Iprobe", "Improbe", "Request_get_status", "Win_test", "Parrived"];
    STEMS.iter().any(|stem| call.trim_start_matches("MPI_").starts_with(stem))
}

struct Timeline {
    out: BufWriter<File>,
    /// Viewers want every process and thread to have an id of its own, and treat 0 as the kernel's.
    next_id: u32,
}

impl Timeline {
    fn start(mut out: BufWriter<File>) -> io::Result<Self> {
        write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        Ok(Self { out, next_id: 1 })
    }

    fn add(&mut self, rank: usize, heading: &Heading, events: &[Event]) -> io::Result<()> {
        let (out, pid) = (&mut self.out, self.next_id);
        self.next_id += heading.threads.max(1);
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let micros = |nanos: u64| format!("{}.{:03}", nanos / 1000, nanos % 1000);
        let (comma, name) = (if rank == 0 { "" } else { "," }, quoted(&format!("rank {rank} on {}", heading.host)));
        write!(out, "{comma}\n{{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{pid},\"args\":{{\"name\":{name}}}}}")?;
        for thread in 0..heading.threads {
            let ids = format!("\"pid\":{pid},\"tid\":{}", pid + thread);
            write!(
                out,
                ",\n{{\"ph\":\"M\",\"name\":\"thread_name\",{ids},\"args\":{{\"name\":\"thread {thread}\"}}}}"
            )?;
        }
        let comms: Vec<_> = heading.comms.iter().map(|comm| quoted(comm)).collect();
        for event in events {
            let repeats = if event.repeats > 1 { event.repeats.into() } else { -1 };
            let numbers =
                [("peer", event.peer.into()), ("tag", event.tag.into()), ("bytes", event.bytes), ("calls", repeats)];
            let numbers =
                numbers.iter().filter(|number| number.1 >= 0).map(|(key, value)| format!("\"{key}\":{value}"));
            let comm = comms.get(event.comm as usize).map(|comm| format!("\"comm\":{comm}"));
            write!(
                out,
                ",\n{{\"ph\":\"X\",\"name\":\"{}\",\"pid\":{pid},\"tid\":{},\"ts\":{},\"dur\":{},\"args\":{{{}}}}}",
                heading.calls[event.call as usize],
                pid + event.thread,
                micros(heading.delay + event.start),
                micros(event.end - event.start),
                numbers.chain(comm).collect::<Vec<_>>().join(","),
            )?;
        }
        Ok(())
    }

    fn finish(mut self) -> io::Result<()> {
        writeln!(self.out, "\n]}}").and_then(|()| self.out.flush())
    }
}
