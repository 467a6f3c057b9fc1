//! The PMI-1 server: each job's keys and barrier, the published names, and the connections to ranks.
//!
//! A *process* is a rank of any job of this launcher, numbered in the order of starting. The server answers what it
//! can alone, and hands the rest to the supervisor as a [`Demand`]. It never blocks.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::poll::{PollFd, PollFlags};
use nix::unistd::getpid;
use skein_pmi::is_same_user;
use skein_pmi::spawn::Part;
use skein_pmi::wire::{Framer, Message, escape};

/// The most bytes of an unfinished request, or of replies that a rank has not read. A spawn request may be as long as
/// the kernel lets arguments be, three times over.
const BACKLOG: usize = 32 << 20;

/// Where a process stands with MPI.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It has not initialised, and may not be an MPI program at all.
    Outside,
    Initialised,
    Finalised,
}

/// What only the supervisor can do.
pub enum Demand {
    Abort {
        process: usize,
        code: i32,
    },
    /// To be answered with [`Server::answer_spawn`].
    Spawn {
        connection: usize,
        parts: Vec<Part>,
    },
    /// The process sent something that is not PMI-1.
    Nonsense {
        process: usize,
        what: String,
    },
    /// The connection of a process has ended.
    HungUp {
        process: usize,
    },
}

/// Something that the event loop watches for this module.
#[derive(Clone, Copy)]
pub enum Source {
    Listener,
    Connection(usize),
}

pub struct Server {
    /// The abstract name of the listener, which no other launcher has.
    pub address: String,
    listener: Option<UnixListener>,
    cpus: usize,
    universe_size: Option<usize>,
    jobs: Vec<Job>,
    members: Vec<Member>,
    connections: Vec<Option<Connection>>,
    /// The port of each published service.
    names: HashMap<String, String>,
}

struct Job {
    processes: Range<usize>,
    keys: HashMap<String, String>,
    /// How many of its ranks are in the barrier.
    waiting: usize,
}

struct Member {
    job: usize,
    appnum: usize,
    stage: Stage,
    has_ended: bool,
    /// The connection over which it last initialised.
    connection: Option<usize>,
    /// While it is in the barrier: its connection, and what it gives to an allgather.
    arrival: Option<(usize, Option<String>)>,
}

struct Connection {
    socket: UnixStream,
    /// `None` until a connection from the listener has said whose it is.
    process: Option<usize>,
    framer: Framer,
    unsent: Vec<u8>,
    /// The parts of a spawn request that have arrived.
    parts: Vec<Part>,
}

impl Server {
    pub fn new(cpus: usize, universe_size: Option<usize>) -> io::Result<Self> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let address = format!("skein-{}-{:x}", getpid(), now.as_nanos());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&address)?)?;
        listener.set_nonblocking(true)?;
        let (jobs, members, connections, names) = Default::default();
        Ok(Self { address, listener: Some(listener), cpus, universe_size, jobs, members, connections, names })
    }

    /// Adds a job with a rank for each of `appnums`, and gives its processes.
    pub fn add_job(&mut self, appnums: impl Iterator<Item = usize>, mut keys: HashMap<String, String>) -> Range<usize> {
        let (job, first) = (self.jobs.len(), self.members.len());
        let member =
            |appnum| Member { job, appnum, stage: Stage::Outside, has_ended: false, connection: None, arrival: None };
        self.members.extend(appnums.map(member));
        let processes = first..self.members.len();
        keys.insert("PMI_process_mapping".into(), format!("(vector,(0,1,{}))", processes.len()));
        self.jobs.push(Job { processes: processes.clone(), keys, waiting: 0 });
        processes
    }

    pub fn add_connection(&mut self, socket: UnixStream, process: Option<usize>) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let (framer, unsent, parts) = Default::default();
        self.connections.push(Some(Connection { socket, process, framer, unsent, parts }));
        Ok(())
    }

    /// A process's job, counted from 0, and its rank there.
    pub fn place(&self, process: usize) -> (usize, usize) {
        let job = self.members[process].job;
        (job, process - self.jobs[job].processes.start)
    }

    pub fn stage(&self, process: usize) -> Stage {
        self.members[process].stage
    }

    pub fn note_end(&mut self, process: usize) {
        self.members[process].has_ended = true;
    }

    /// How many processes have not ended.
    pub fn living(&self) -> usize {
        self.members.iter().filter(|member| !member.has_ended).count()
    }

    /// A process that has ended, and for which others wait in a barrier.
    pub fn awaited_in_vain(&self) -> Option<usize> {
        let processes = self.jobs.iter().filter(|job| job.waiting > 0).map(|job| job.processes.clone());
        processes
            .filter(|job| {
                job.clone().any(|process| !self.members[process].has_ended && self.members[process].arrival.is_some())
            })
            .flatten()
            .find(|process| self.members[*process].has_ended && self.members[*process].arrival.is_none())
    }

    pub fn watched(&self) -> impl Iterator<Item = (Source, PollFd<'_>)> {
        let connections = self.connections.iter().enumerate().filter_map(|(index, connection)| {
            let connection = connection.as_ref()?;
            let write = if connection.unsent.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
            Some((Source::Connection(index), PollFd::new(connection.socket.as_fd(), PollFlags::POLLIN | write)))
        });
        connections.chain(
            self.listener.iter().map(|listener| (Source::Listener, PollFd::new(listener.as_fd(), PollFlags::POLLIN))),
        )
    }

    pub fn on_ready(&mut self, source: Source) -> Vec<Demand> {
        match source {
            Source::Listener => {
                self.accept();
                Vec::new()
            }
            Source::Connection(index) => self.serve(index),
        }
    }

    /// Reads a process's last requests, such as an abort just before its exit.
    pub fn catch_up(&mut self, process: usize) -> Vec<Demand> {
        self.members[process].connection.map(|index| self.serve(index)).unwrap_or_default()
    }

    pub fn answer_spawn(&mut self, connection: usize, outcome: Result<(), String>) {
        let reply = reply("spawn_result", outcome.is_ok());
        let reply = match outcome {
            Ok(()) => reply,
            Err(reason) => reply.with("skein_reason", escape(reason.as_bytes())),
        };
        self.send(connection, &reply);
    }

    fn accept(&mut self) {
        match self.listener.as_ref().map(UnixListener::accept) {
            // On failure the socket closes, which tells the other end.
            Some(Ok((socket, _))) if is_same_user(&socket) => drop(self.add_connection(socket, None)),
            // Out of descriptors: refuse callers, rather than keep them waiting.
            Some(Err(error)) if error.kind() != ErrorKind::WouldBlock => self.listener = None,
            _ => {}
        }
    }

    fn serve(&mut self, index: usize) -> Vec<Demand> {
        let mut demands = Vec::new();
        let Some(connection) = &mut self.connections[index] else { return demands };
        connection.flush();
        let mut bytes = [0; 16 << 10];
        let mut is_open = true;
        match connection.socket.read(&mut bytes) {
            Ok(length) if length > 0 => connection.framer.feed(&bytes[..length]),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => is_open = false,
        }
        let process = connection.process;
        let mut nonsense =
            (connection.framer.pending().max(connection.unsent.len()) > BACKLOG).then(|| "a flood of bytes".into());
        while nonsense.is_none()
            && let Some(request) = self.connections[index].as_mut().and_then(|connection| connection.framer.take())
        {
            let outcome = match process {
                Some(process) => self.handle(index, process, &request, &mut demands),
                None => self.attach(index, &request),
            };
            if outcome.is_none() {
                nonsense = Some(format!("{:?}", request.to_string().trim().chars().take(80).collect::<String>()));
            }
        }
        if nonsense.is_some() || !is_open {
            self.connections[index] = None;
            demands.extend(process.map(|process| match nonsense {
                Some(what) => Demand::Nonsense { process, what },
                None => Demand::HungUp { process },
            }));
        }
        demands
    }

    /// Lets a connection stand for a process, unless that has initialised over another that is still open.
    fn attach(&mut self, index: usize, request: &Message) -> Option<()> {
        let process = request.number("process").filter(|_| request.command() == "skein_attach")?;
        let member: &Member = self.members.get::<usize>(process)?;
        let is_free = !member.has_ended && member.connection.is_none_or(|other| self.connections[other].is_none());
        self.connections[index].as_mut()?.process = is_free.then_some(process);
        self.send(index, &reply("skein_attached", is_free));
        Some(())
    }

    /// `None` if the request makes no sense.
    fn handle(&mut self, index: usize, process: usize, request: &Message, demands: &mut Vec<Demand>) -> Option<()> {
        let Member { job, appnum, .. } = self.members[process];
        let kvsname = || format!("{}-{job}", self.address);
        let universe_size = self.universe_size.map_or(-1, |size| size as i64);
        let answer = match request.command() {
            "init" => {
                let answer = reply("response_to_init", request.get("pmi_version") == Some("1"));
                let answer = answer.with("pmi_version", 1).with("pmi_subversion", 1);
                let answer = answer.with("appnum", appnum).with("size", universe_size).with("kvsname", kvsname());
                self.members[process].stage = Stage::Initialised;
                self.members[process].connection = Some(index);
                answer.with("skein_pid", getpid()).with("skein_cpus", self.cpus).with("skein_ranks", self.living())
            }
            "finalize" => {
                self.members[process].stage = Stage::Finalised;
                reply("finalize_ack", true)
            }
            "get_maxes" => {
                reply("maxes", true).with("kvsname_max", 256).with("keylen_max", 64).with("vallen_max", 1024)
            }
            "get_appnum" => reply("appnum", true).with("appnum", appnum),
            "get_universe_size" => reply("universe_size", true).with("size", universe_size),
            "get_my_kvsname" => reply("my_kvsname", true).with("kvsname", kvsname()),
            "put" => {
                self.jobs[job].keys.insert(request.get("key")?.into(), request.get("value")?.into());
                reply("put_result", true)
            }
            "get" => found("get_result", "value", self.jobs[job].keys.get(request.get("key")?)),
            "publish_name" => {
                let (service, port) = (request.get("service")?, request.get("port")?);
                let is_new = !self.names.contains_key(service);
                self.names.entry(service.into()).or_insert_with(|| port.into());
                reply("publish_result", is_new)
            }
            "unpublish_name" => reply("unpublish_result", self.names.remove(request.get("service")?).is_some()),
            "lookup_name" => found("lookup_result", "port", self.names.get(request.get("service")?)),
            "barrier_in" => return self.arrive(index, process, request.get("skein_value")),
            "abort" => {
                demands.push(Demand::Abort { process, code: request.number("exitcode").unwrap_or(1) });
                return Some(());
            }
            "spawn" => {
                let part = Part::decode(request)?;
                let parts = &mut self.connections[index].as_mut()?.parts;
                let is_last = part.number >= part.total;
                parts.push(part);
                if is_last {
                    demands.push(Demand::Spawn { connection: index, parts: std::mem::take(parts) });
                }
                return Some(());
            }
            _ => return None,
        };
        self.send(index, &answer);
        Some(())
    }

    /// Enters a process into its job's barrier, and releases all when it is the last.
    fn arrive(&mut self, index: usize, process: usize, value: Option<&str>) -> Option<()> {
        let member = &mut self.members[process];
        if member.arrival.replace((index, value.map(String::from))).is_some() {
            return None;
        }
        let job = &mut self.jobs[member.job];
        job.waiting += 1;
        if job.waiting == job.processes.len() {
            job.waiting = 0;
            let members = &mut self.members[job.processes.clone()];
            let (connections, values): (Vec<_>, Vec<_>) =
                members.iter_mut().filter_map(|member| member.arrival.take()).unzip();
            let mut release = reply("barrier_out", true);
            if let Some(values) = values.into_iter().collect::<Option<Vec<_>>>() {
                release = release.with("skein_values", values.join(","));
            }
            connections.into_iter().for_each(|connection| self.send(connection, &release));
        }
        Some(())
    }

    fn send(&mut self, index: usize, message: &Message) {
        if let Some(connection) = &mut self.connections[index] {
            connection.unsent.extend_from_slice(message.to_string().as_bytes());
            connection.flush();
        }
    }
}

impl Connection {
    fn flush(&mut self) {
        if !self.unsent.is_empty() {
            let sent = match self.socket.write(&self.unsent) {
                Ok(sent) => sent,
                Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
                // The rank has gone, as the next read will tell.
                Err(_) => self.unsent.len(),
            };
            self.unsent = self.unsent.split_off(sent);
        }
    }
}

fn reply(command: &str, is_success: bool) -> Message {
    Message::new(command).with("rc", if is_success { 0 } else { 1 })
}

fn found(command: &str, field: &str, value: Option<&String>) -> Message {
    value
        .map_or_else(|| reply(command, false).with("msg", "not_found"), |value| reply(command, true).with(field, value))
}
