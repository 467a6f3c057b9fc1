//! The paths of point-to-point messages. Each check sends what, under the usual settings, only its path can carry.

use std::thread;
use std::time::Duration;

use skein_engine::progress::{self, Counters, Mode, Source};
use skein_engine::pt2pt;
use skein_engine::transport::packet::INLINE;
use skein_settings::Rendezvous;

use crate::data::{self, Data, Shape};
use crate::page::{Finding, Page};
use crate::site::{Member, NO_MATE, ONE_NODE, Ring, Site};
use crate::watch::{self, OrEnd, Wait};

const GO: i32 = 0;
const ENOUGH: i32 = 1;
const MESSAGE: i32 = 2;

/// The repeated length gets memory at an address that was registered before.
const LONG: [usize; 4] = [70_000, 1 << 20, 1 << 20, (1 << 20) + 6];

/// Runs that never end together, and lengths that are whole numbers of both.
const SCATTERED: [Shape; 2] = [Shape::Runs(24), Shape::Runs(40)];
const SCATTERED_LENGTHS: [usize; 3] = [120, 12_000, 480_000];

/// How long a sender stays out of MPI. It doubles while its receiver, which may lack a CPU, has missed the chance.
const FIRST_ABSENCE: Duration = Duration::from_millis(5);
const MOST_ATTEMPTS: usize = 9;

/// An MPI_T variable.
type Counter = (&'static str, fn(Counters) -> u64);

const SELF: Counter = ("self_bytes", |all| all.self_bytes);
const IN_PACKETS: Counter = ("inline_bytes", |all| all.inline_bytes);
const EAGER: Counter = ("eager_bytes", |all| all.eager_bytes);
const PIPELINE: Counter = ("pipeline_bytes", |all| all.pipeline_bytes);
const CMA: Counter = ("cma_bytes", |all| all.cma_bytes);
const RDMA: Counter = ("rdma_bytes", |all| all.rdma_bytes);

#[derive(Clone, Copy)]
struct Path<'a> {
    ring: &'a Ring,
    lengths: &'a [usize],
    mode: Mode,
    /// At the sender, and at the receiver.
    shapes: [Shape; 2],
    /// Whether the sender makes no MPI call for a while.
    sender_leaves: bool,
    counter: Counter,
    /// Why the path cannot be taken, if that is known beforehand.
    obstacle: Option<&'a str>,
    /// The likely reason otherwise.
    suspicion: &'a str,
}

/// Why this rank cannot read or write the memory of a member of its node.
pub fn cma_obstacle(member: &Member) -> Option<&'static str> {
    match member.peer.neighbor().or_end().cma() {
        Some(_) => None,
        None if skein_settings::get().transport.cma => {
            Some("process_vm_readv is denied, as by Yama, seccomp or separate namespaces")
        }
        None => Some("SKEIN_CMA is off"),
    }
}

pub fn check(page: &mut Page, site: &Site) {
    let (transport, network) = (&skein_settings::get().transport, &skein_settings::get().network);
    // A sender gets a ring of its own after a few packets.
    let short = [0, 1, 8, INLINE].repeat(8);
    let medium = [INLINE + 1, 4097, 20_001, 64 << 10].map(|len| len.min(transport.eager_limit));
    let eager = |ring| Path {
        ring,
        lengths: &medium,
        mode: Mode::Standard,
        shapes: [Shape::Whole; 2],
        sender_leaves: false,
        counter: EAGER,
        obstacle: None,
        suspicion: "the receiver wanted offers; see SKEIN_UNEXPECTED_LIMIT",
    };
    let inline = |ring| Path { lengths: &short, counter: IN_PACKETS, ..eager(ring) };
    let long = |ring, counter| Path { lengths: &LONG, mode: Mode::Synchronous, counter, ..eager(ring) };
    let streamed = |ring| Path {
        shapes: [Shape::Whole, Shape::Halves],
        suspicion: "the receiver read the data; see SKEIN_RENDEZVOUS",
        ..long(ring, PIPELINE)
    };
    let scattered =
        |ring| Path { lengths: &SCATTERED_LENGTHS, shapes: SCATTERED, mode: Mode::Standard, ..streamed(ring) };
    let by_pipeline = (transport.rendezvous == Rendezvous::Pipeline).then_some("SKEIN_RENDEZVOUS is pipeline");
    let cma = Path {
        lengths: &LONG[1..2],
        sender_leaves: true,
        obstacle: cma_obstacle(&site.node.previous).or(by_pipeline),
        suspicion: "the receiver never ran while its sender was away",
        ..long(&site.node, CMA)
    };
    let rdma = Path {
        obstacle: (!network.network_rdma).then_some("SKEIN_NETWORK_RDMA is off"),
        suspicion: "the provider did not register the buffers; see `ulimit -l`",
        ..long(&site.across, RDMA)
    };

    let to_self = Path { lengths: &[8, 4097, 1 << 20], counter: SELF, ..eager(&site.own) };
    page.check("self", "", || to_self.check_alone());
    for (name, path) in [
        ("node: inline", inline(&site.node)),
        ("node: eager", eager(&site.node)),
        ("node: pipelined", streamed(&site.node)),
        ("node: CMA", cma),
        ("node: scattered", scattered(&site.node)),
    ] {
        page.check(name, NO_MATE, || path.check());
    }
    for (name, path) in [
        ("network: short frames", inline(&site.across)),
        ("network: eager frames", eager(&site.across)),
        ("network: streamed frames", streamed(&site.across)),
        ("network: RDMA", rdma),
        ("network: scattered", scattered(&site.across)),
    ] {
        page.check(name, ONE_NODE, || path.check());
    }
}

impl Path<'_> {
    fn count(&self) -> u64 {
        self.counter.1(progress::counters())
    }

    fn check(&self) -> Finding {
        if self.ring.size == 1 {
            return Finding::Absent;
        }
        let before = self.count();
        self.finding(self.ring.in_turn(|| self.send(), || self.receive()).1, before)
    }

    fn check_alone(&self) -> Finding {
        let before = self.count();
        let received = self.lengths.iter().enumerate().try_for_each(|(serial, &len)| {
            let mut data = Data::new([0, serial], len, self.shapes[0]);
            let sending = pt2pt::isend(data.buffer(), Some(0), MESSAGE, &self.ring.comm, self.mode).or_end();
            let received = self.receive_one(serial, len);
            sending.wait().1.or_end();
            received
        });
        self.finding(received, before)
    }

    fn finding(&self, received: Result<(), String>, before: u64) -> Finding {
        match (received, self.count() - before) {
            (Err(how), _) => Finding::Wrong(how),
            (Ok(()), 0) => Finding::Unavailable(self.obstacle.unwrap_or(self.suspicion).into()),
            (Ok(()), bytes) => Finding::Taken(format!("{} +{bytes}", self.counter.0)),
        }
    }

    /// The messages of an attempt, each with its number and length.
    fn messages(&self, attempt: usize) -> impl Iterator<Item = (usize, usize)> {
        (attempt * self.lengths.len()..).zip(self.lengths.iter().copied())
    }

    fn send(&self) {
        let Ring { comm, rank, next, .. } = self.ring;
        for attempt in (0..).take_while(|_| self.ring.await_signal(next) == Some(GO)) {
            for (serial, len) in self.messages(attempt) {
                let mut data = Data::new([*rank, serial], len, self.shapes[0]);
                watch::note(Wait::Transfer, format_args!("sending {len} bytes to {}", next.name));
                if self.sender_leaves {
                    let sending = pt2pt::isend(data.buffer(), Some(next.rank), MESSAGE, comm, self.mode).or_end();
                    thread::sleep(FIRST_ABSENCE * (1 << attempt));
                    sending.wait().1.or_end();
                } else {
                    pt2pt::send(data.buffer(), Some(next.rank), MESSAGE, comm, self.mode).or_end();
                }
            }
        }
    }

    /// It goes on after wrong data, so that the sender ends too.
    fn receive(&self) -> Result<(), String> {
        let (previous, before, mut outcome) = (&self.ring.previous, self.count(), Ok(()));
        let attempts = if self.sender_leaves && self.obstacle.is_none() { MOST_ATTEMPTS } else { 1 };
        for attempt in (0..attempts).take_while(|&attempt| attempt == 0 || self.count() == before) {
            self.ring.signal(previous, GO);
            for (serial, len) in self.messages(attempt) {
                outcome = outcome.and(self.receive_one(serial, len));
            }
        }
        self.ring.signal(previous, ENOUGH);
        outcome
    }

    fn receive_one(&self, serial: usize, len: usize) -> Result<(), String> {
        let (from, shape) = (&self.ring.previous, self.shapes[1]);
        let mut room = Data::room_for([from.rank, serial], len, shape);
        // The sender of the first may still be at work with its other neighbour.
        let wait = if serial == 0 { Wait::Partner } else { Wait::Transfer };
        watch::note(wait, format_args!("receiving {len} bytes from {}", from.name));
        let (status, outcome) = pt2pt::recv(room.buffer(), Source::Rank(from.rank), Some(MESSAGE), &self.ring.comm);
        outcome.or_end();
        let compared = match status.bytes == len {
            true => data::compare(&room.bytes, &Data::new([from.rank, serial], len, shape).bytes),
            false => Err(format!("it has {}", status.bytes)),
        };
        compared.map_err(|how| format!("wrong data in a message of {len} bytes from {}: {how}", from.name))
    }
}
