//! The trace, in the JSON form of the Trace Event Format, which Perfetto opens.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::Site;
use crate::tool::record::journal::{Arrow, Event};

/// One rank's part.
pub struct Track {
    pub rank: usize,
    pub host: String,
    /// From the origin of the job's earliest rank to this one's.
    pub delay: u64,
    /// The index in the job's list of each of its sites.
    pub sites: Vec<u32>,
    pub comms: Vec<String>,
    pub events: Vec<Event>,
    pub arrows: Vec<Arrow>,
}

/// An end of an arrow: the ids of its process and thread, and its time.
type End = (u64, u64, u64);

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn micros(nanos: u64) -> String {
    format!("{}.{:03}", nanos / 1000, nanos % 1000)
}

pub fn write(path: &Path, tracks: &[Track], sites: &[Site]) -> io::Result<()> {
    let mut out = BufWriter::new(File::create(path)?);
    let sites = Vec::from_iter(sites.iter().map(|site| [&site.call, &site.place].map(|text| quoted(text))));
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    // Viewers want every process and thread to have an id of its own, and treat 0 as the kernel's.
    let (mut pid, mut ends) = (1, [HashMap::new(), HashMap::new()]);
    for track in tracks {
        let threads = track.write(&mut out, pid, &sites)?;
        for arrow in &track.arrows {
            let Some(event) = track.events.get(arrow.event as usize) else { continue };
            // The head is just inside its slice, which the viewer finds by the time.
            let time = if arrow.is_head != 0 { event.end.saturating_sub(1).max(event.start) } else { event.start };
            let end: End = (pid, pid + u64::from(event.thread), track.delay.wrapping_add(time));
            ends[usize::from(arrow.is_head != 0)].insert(arrow.meeting, end);
        }
        pid += threads;
    }
    let [tails, heads] = ends;
    let pairs = tails.into_iter().filter_map(|(meeting, tail)| Some((tail, *heads.get(&meeting)?)));
    for (id, (tail, head)) in BTreeSet::from_iter(pairs.filter(|(tail, head)| tail.2 <= head.2)).into_iter().enumerate()
    {
        for (phase, (pid, tid, time)) in [(r#""s""#, tail), (r#""f","bp":"e""#, head)] {
            let place = format!(r#""pid":{pid},"tid":{tid},"ts":{}"#, micros(time));
            write!(out, ",\n{{\"ph\":{phase},\"name\":\"message\",\"cat\":\"message\",\"id\":{},{place}}}", id + 1)?;
        }
    }
    writeln!(out, "\n]}}").and_then(|()| out.flush())
}

impl Track {
    /// `sites` has each one's call and place, quoted. Gives the number of ids that the track has taken.
    fn write(&self, out: &mut impl Write, pid: u64, sites: &[[String; 2]]) -> io::Result<u64> {
        let (comma, name) = (if pid == 1 { "" } else { "," }, quoted(&format!("rank {} on {}", self.rank, self.host)));
        write!(out, "{comma}\n{{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{pid},\"args\":{{\"name\":{name}}}}}")?;
        let threads = BTreeSet::from_iter(self.events.iter().map(|event| u64::from(event.thread)));
        for thread in &threads {
            let ids = format!("\"pid\":{pid},\"tid\":{}", pid + thread);
            write!(
                out,
                ",\n{{\"ph\":\"M\",\"name\":\"thread_name\",{ids},\"args\":{{\"name\":\"thread {thread}\"}}}}"
            )?;
        }
        let comms = Vec::from_iter(self.comms.iter().map(|comm| quoted(comm)));
        for event in &self.events {
            let Some([call, place]) = self.sites.get(event.site as usize).map(|&site| &sites[site as usize]) else {
                continue;
            };
            let repeats = if event.repeats > 1 { event.repeats.into() } else { -1 };
            let numbers =
                [("peer", event.peer.into()), ("tag", event.tag.into()), ("bytes", event.bytes), ("calls", repeats)];
            let numbers =
                numbers.iter().filter(|number| number.1 >= 0).map(|(key, value)| format!("\"{key}\":{value},"));
            let comm = comms.get(event.comm as usize).map(|comm| format!("\"comm\":{comm},"));
            let unfinished = (event.repeats == 0).then(|| "\"unfinished\":true,".into());
            write!(
                out,
                ",\n{{\"ph\":\"X\",\"name\":{call},\"pid\":{pid},\"tid\":{},\"ts\":{},\"dur\":{},\"args\":{{{}\"at\":{place}}}}}",
                pid + u64::from(event.thread),
                micros(self.delay.wrapping_add(event.start)),
                micros(event.end.saturating_sub(event.start)),
                String::from_iter(numbers.chain(comm).chain(unfinished)),
            )?;
        }
        Ok(threads.last().map_or(1, |last| last + 1))
    }
}
