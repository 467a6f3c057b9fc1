//! This host's topology, and this process's place in it.
//!
//! Our launcher passes the topology on if it has read it. Otherwise the first of a job's ranks on the host to need it
//! asks hwloc, and a thread of that rank gives it to the others. Nobody waits for a rank's MPI calls.

use std::env;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use nix::sys::socket::{MsgFlags, send};
use skein_topology::{
    Cpus, Level, PRETEND_CPUS_VARIABLE, PciAddress, Source, TOPOLOGY_VARIABLE, TURN_VARIABLE, Topology, Turn,
    allowed_cpus, is_wide_host, parse_cpus,
};

use super::digest;
use super::job::Job;
use super::worker::{self, Role};
use crate::sys::socket;

/// So few ranks on a host gain less from its topology than reading it would cost them.
const FEW_RANKS: usize = 8;

/// How long a rank waits for the one that reads, which may be stopped, before it reads for itself.
const PATIENCE: Duration = Duration::from_secs(10);
const GLANCE: Duration = Duration::from_millis(1);

static SOURCE: LazyLock<Source> = LazyLock::new(|| Source::new(|name| env::var_os(name)));

/// A variable of our launcher's. Under another launcher it is left over from an outer job.
fn told(variable: &str) -> Option<String> {
    Job::get()?.client()?.launcher().and_then(|_| env::var(variable).ok())
}

fn told_topology() -> Option<&'static Topology> {
    static TOLD: OnceLock<Option<Topology>> = OnceLock::new();
    Job::get().and_then(|_| TOLD.get_or_init(|| Topology::parse(&told(TOPOLOGY_VARIABLE)?)).as_ref())
}

/// This rank's index among the job's ranks on this host, and their number.
fn place_on_host() -> (usize, usize) {
    let place = |job: &Job| {
        let mates = &job.explored()?.mates;
        Some((mates.binary_search(&job.rank).ok()?, mates.len()))
    };
    Job::get().and_then(place).unwrap_or((0, 1))
}

/// `None` if hwloc cannot be used.
pub fn get() -> Option<&'static Topology> {
    obtain(false)
}

fn obtain(needs_nics: bool) -> Option<&'static Topology> {
    static READ: [OnceLock<Option<Topology>>; 2] = [const { OnceLock::new() }; 2];
    let mut known = told_topology().into_iter().chain(READ.iter().filter_map(|read| read.get()?.as_ref()));
    let known = known.find(|topology| topology.knows_nics() || !needs_nics);
    known.or_else(|| READ[usize::from(needs_nics)].get_or_init(|| read_for_the_host(needs_nics)).as_ref())
}

/// The topology if it costs nothing, or if the host and the job are large enough to need it.
pub(super) fn if_worthwhile() -> Option<&'static Topology> {
    let is_worth_reading = || SOURCE.is_described() || (place_on_host().1 > FEW_RANKS && is_wide_host());
    told_topology().or_else(|| is_worth_reading().then(get)?)
}

/// The CPUs of `topology` on which the calling thread runs. On a pretend machine, ranks that our launcher has not
/// placed divide them evenly.
pub fn binding(topology: &Topology) -> Cpus {
    if !topology.is_pretend {
        return allowed_cpus();
    }
    let (all, (index, ranks)) = (Cpus::from_iter(topology.cpus()), place_on_host());
    match told(PRETEND_CPUS_VARIABLE).and_then(|text| parse_cpus(&text)) {
        Some(cpus) => cpus,
        None if told_topology().is_some() => all,
        None => topology.divide(&all, ranks).swap_remove(index),
    }
}

/// Whether some of this host's memory may be nearer to one rank than to another.
pub fn may_have_numa_nodes() -> bool {
    let has_several = |topology: &Topology| topology.objects(Level::Numa, &topology.cpus().collect()).len() > 1;
    static ANSWER: OnceLock<bool> = OnceLock::new();
    *ANSWER.get_or_init(|| if_worthwhile().map_or_else(is_wide_host, has_several))
}

/// The index of the card that this rank should use, among several that are equal but for their place.
pub fn choose_nic(cards: &[PciAddress]) -> usize {
    let (index, ranks) = place_on_host();
    let turn =
        told(TURN_VARIABLE).and_then(|text| text.parse().ok()).map_or(Turn::Unknown { index, ranks }, Turn::Counted);
    obtain(true).map_or(index % cards.len(), |topology| topology.choose_nic(cards, &binding(topology), turn))
}

/// Whoever gets the name of a socket reads. Those who call meanwhile queue there.
fn read_for_the_host(with_nics: bool) -> Option<Topology> {
    let library = &skein_settings::get().startup.hwloc;
    let read = || skein_pmi::undisturbed(|| SOURCE.read(library, with_nics)).ok();
    let others = place_on_host().1 - 1;
    let Some(job) = Job::get().filter(|_| others > 0).and_then(Job::common_name) else { return read() };
    let question = format!("{:?} {library:?} {with_nics}", *SOURCE);
    let name = format!("skein-topology-{job:016x}-{:016x}", digest(&[question.as_bytes()]));
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        match socket::listen(&name) {
            Ok(listener) => return read().inspect(|topology| serve(listener, topology.to_string(), others)),
            Err(why) if why.kind() != ErrorKind::AddrInUse => break,
            Err(_) => {}
        }
        match socket::connect(&name) {
            // Its owner has yet to listen, or has just gone.
            Err(why) if why.kind() == ErrorKind::ConnectionRefused => std::thread::sleep(GLANCE),
            called => return called.and_then(receive).ok().and_then(|text| Topology::parse(&text)).or_else(read),
        }
    }
    read()
}

/// If anything fails, the socket closes and the callers read for themselves.
fn serve(listener: UnixListener, text: String, callers: usize) {
    let line = text + "\n";
    let answer = move |_: &_| {
        for caller in (0..callers).map_while(|_| socket::accept(&listener).ok()) {
            let _ = send(caller.as_raw_fd(), line.as_bytes(), MsgFlags::MSG_NOSIGNAL);
        }
    };
    drop(worker::spawn("skein-topology", Role::Worker, answer));
}

fn receive(mut socket: UnixStream) -> io::Result<String> {
    let mut text = String::new();
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.read_to_string(&mut text)?;
    if text.pop() == Some('\n') { Ok(text) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
