//! The PMI-1 server: each job's keys and barrier, the published names, and the connections to ranks.
//!
//! A *process* is a rank of any job of this launcher, numbered in the order of starting. The server answers what it
//! can alone, and hands the rest to the supervisor as a [`Demand`]. One server has the ranks of all hosts: their nodes
//! carry the bytes, and an agent's remembers the values of keys.

mod deaths;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::Range;

use skein_pmi::spawn::Part;
use skein_pmi::wire::{Framer, Message, escape};

use crate::hosts::layout::{Places, process_mapping};
use crate::plan::Universe;
use crate::protocol::Order;
use crate::remote::random_token;
use crate::ties::Ties;

/// The most bytes of an unfinished request, or of replies that a rank has not read. A spawn request may be as long as
/// the kernel lets arguments be, three times over.
pub const BACKLOG: usize = 32 << 20;
const FLOOD: &str = "a flood of bytes";

/// A host, and the number that its node gave the connection.
pub type ConnectionId = (usize, usize);

/// Where a process stands with MPI.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Stage {
    /// It has not initialised, and may not be an MPI program at all.
    #[default]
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
        connection: ConnectionId,
        parts: Vec<Part>,
    },
    /// The process sent something that is not PMI-1.
    Nonsense {
        process: usize,
        what: String,
    },
    /// One process cannot reach another.
    Accusation {
        accuser: usize,
        accused: usize,
    },
    /// The connection of a process has ended.
    HungUp {
        process: usize,
    },
    /// The watch of a process has closed, so its program has ended, though perhaps not its wrapper.
    Vanished {
        process: usize,
    },
}

pub struct Server {
    /// What the nodes have yet to be told, by host.
    pub orders: Vec<(usize, Order)>,
    /// Ranks have it in their environment, and show it when they ask for another connection.
    pub secret: String,
    pub ties: Ties,
    pub deaths: deaths::Deaths,
    /// Starts the names of the key-value spaces.
    name: String,
    universe_size: Universe,
    nodes: Vec<NodeFacts>,
    jobs: Vec<Job>,
    members: Vec<Member>,
    connections: HashMap<ConnectionId, Connection>,
    /// The port of each published service.
    names: HashMap<String, String>,
}

#[derive(Clone, Copy, Default)]
struct NodeFacts {
    pid: u32,
    cpus: usize,
    /// How many of its processes have not ended.
    living: usize,
}

struct Job {
    processes: Range<usize>,
    hosts: usize,
    keys: HashMap<String, String>,
    /// How many of its ranks are in the barrier.
    waiting: usize,
    has_lost_rank: bool,
}

#[derive(Default)]
struct Member {
    job: usize,
    appnum: usize,
    host: usize,
    stage: Stage,
    has_ended: bool,
    /// How many programs have initialised in its place, as those of a script do one after another.
    runs: usize,
    /// The connection over which it last initialised.
    connection: Option<ConnectionId>,
    /// While it is in the barrier: its connection, and what it gives to an allgather.
    arrival: Option<(ConnectionId, Option<String>)>,
}

#[derive(Default)]
struct Connection {
    /// `None` until a connection from the listener has said whose it is.
    process: Option<usize>,
    framer: Framer,
    /// The parts of a spawn request that have arrived.
    parts: Vec<Part>,
}

impl Server {
    pub fn new(name: &str, hosts: usize, universe_size: Universe) -> io::Result<Self> {
        let secret = random_token()?.iter().map(|byte| format!("{byte:02x}")).collect();
        let (name, nodes) = (name.into(), vec![NodeFacts::default(); hosts]);
        let (orders, ties, deaths, jobs, members, connections, names) = Default::default();
        Ok(Self { orders, secret, ties, deaths, name, universe_size, nodes, jobs, members, connections, names })
    }

    /// A host has a new node, whose connections are numbered afresh.
    pub fn note_node(&mut self, host: usize, pid: u32, cpus: usize) {
        self.nodes[host] = NodeFacts { pid, cpus, ..self.nodes[host] };
        self.connections.retain(|(owner, _), _| *owner != host);
    }

    /// Adds a job whose programs have ranks in these places, and gives its number.
    pub fn add_job(
        &mut self,
        places: &[Places],
        mut keys: HashMap<String, String>,
        parent: Option<ConnectionId>,
    ) -> usize {
        let parent = parent.and_then(|parent| self.connections.get(&parent)?.process);
        self.ties.add_job(parent.map(|process| self.members[process].job));
        let (job, first) = (self.jobs.len(), self.members.len());
        self.deaths.children.extend(parent.map(|process| (process, job)));
        for (appnum, hosts) in places.iter().enumerate() {
            self.members.extend(hosts.iter().map(|&host| Member { job, appnum, host, ..Member::default() }));
            hosts.iter().for_each(|host| self.nodes[*host].living += 1);
        }
        keys.insert("PMI_process_mapping".into(), process_mapping(&places.concat()));
        let hosts = HashSet::<&usize>::from_iter(places.iter().flatten()).len();
        self.jobs.push(Job { processes: first..self.members.len(), hosts, keys, waiting: 0, has_lost_rank: false });
        job
    }

    pub fn processes(&self, job: usize) -> Range<usize> {
        self.jobs[job].processes.clone()
    }

    /// A process's job, counted from 0, and its rank there.
    pub fn place(&self, process: usize) -> (usize, usize) {
        let job = self.members[process].job;
        (job, process - self.jobs[job].processes.start)
    }

    pub fn stage(&self, process: usize) -> Stage {
        self.members[process].stage
    }

    pub fn host(&self, process: usize) -> usize {
        self.members[process].host
    }

    pub fn has_ended(&self, process: usize) -> bool {
        self.members[process].has_ended
    }

    pub fn note_end(&mut self, process: usize) {
        let member = &mut self.members[process];
        self.jobs[member.job].has_lost_rank = true;
        self.nodes[member.host].living -= usize::from(!std::mem::replace(&mut member.has_ended, true));
    }

    /// How many processes have not ended.
    pub fn living(&self) -> usize {
        self.nodes.iter().map(|node| node.living).sum()
    }

    /// The job of each process that has not ended.
    pub fn living_jobs(&self) -> impl Iterator<Item = usize> {
        self.members.iter().filter(|member| !member.has_ended).map(|member| member.job)
    }

    /// How many processes have not ended on each host.
    pub fn load(&self) -> Vec<usize> {
        self.nodes.iter().map(|node| node.living).collect()
    }

    /// The processes of a host that have not ended.
    pub fn living_on(&self, host: usize) -> Vec<usize> {
        (0..self.members.len()).filter(|process| self.host(*process) == host && !self.has_ended(*process)).collect()
    }

    /// A process that has ended, and for which others wait in a barrier.
    pub fn awaited_in_vain(&self) -> Option<usize> {
        let processes =
            self.jobs.iter().filter(|job| job.waiting > 0 && job.has_lost_rank).map(|job| job.processes.clone());
        processes
            .filter(|job| {
                job.clone().any(|process| !self.members[process].has_ended && self.members[process].arrival.is_some())
            })
            .flatten()
            .find(|process| self.members[*process].has_ended && self.members[*process].arrival.is_none())
    }

    pub fn open(&mut self, id: ConnectionId, process: Option<usize>) {
        self.connections.insert(id, Connection { process, ..Connection::default() });
    }

    pub fn close(&mut self, id: ConnectionId, is_flooded: bool) -> Option<Demand> {
        let Some(process) = self.connections.remove(&id)?.process else {
            return self.deaths.watched_through(id).map(|process| Demand::Vanished { process });
        };
        Some(if is_flooded { Demand::Nonsense { process, what: FLOOD.into() } } else { Demand::HungUp { process } })
    }

    pub fn answer_spawn(&mut self, connection: ConnectionId, outcome: Result<(), String>) {
        let reply = reply("spawn_result", outcome.is_ok());
        let reply = match outcome {
            Ok(()) => reply,
            Err(reason) => reply.with("skein_reason", escape(reason.as_bytes())),
        };
        self.send(connection, &reply);
    }

    /// Takes bytes that have come over a connection.
    pub fn serve(&mut self, id: ConnectionId, bytes: &[u8]) -> Vec<Demand> {
        let mut demands = Vec::new();
        let Some(connection) = self.connections.get_mut(&id) else { return demands };
        connection.framer.feed(bytes);
        let process = connection.process;
        let mut nonsense = (connection.framer.pending() > BACKLOG).then(|| FLOOD.into());
        while nonsense.is_none()
            && let Some(request) = self.connections.get_mut(&id).and_then(|connection| connection.framer.take())
        {
            let outcome = match process {
                Some(process) => self.handle(id, process, &request, &mut demands),
                None if request.command() == "skein_watch" => self.watch(id, &request),
                None => self.attach(id, &request),
            };
            if outcome.is_none() {
                nonsense = Some(format!("{:?}", request.to_string().trim().chars().take(80).collect::<String>()));
            }
        }
        if let Some(what) = nonsense {
            self.connections.remove(&id);
            self.orders.push((id.0, Order::HangUp { connection: id.1 }));
            demands.extend(process.map(|process| Demand::Nonsense { process, what }));
        }
        demands
    }

    /// Lets a connection stand for a process, unless that has initialised over another that is still open.
    fn attach(&mut self, id: ConnectionId, request: &Message) -> Option<()> {
        let is_member = request.command() == "skein_attach" && request.get("secret") == Some(&self.secret);
        let process = request.number("process").filter(|_| is_member)?;
        let member: &Member = self.members.get::<usize>(process).filter(|member| member.host == id.0)?;
        let is_free = !member.has_ended && member.connection.is_none_or(|other| !self.connections.contains_key(&other));
        self.connections.get_mut(&id)?.process = is_free.then_some(process);
        self.send(id, &reply("skein_attached", is_free));
        Some(())
    }

    /// `None` if the request makes no sense.
    fn handle(&mut self, id: ConnectionId, process: usize, request: &Message, demands: &mut Vec<Demand>) -> Option<()> {
        let Member { job, appnum, host, .. } = self.members[process];
        let kvsname = || format!("{}-{job}", self.name);
        let universe_size = self.universe_size.for_job(self.jobs[job].processes.len()).map_or(-1, |size| size as i64);
        let answer = match request.command() {
            "init" => {
                let answer = reply("response_to_init", request.get("pmi_version") == Some("1"));
                let answer = answer.with("pmi_version", 1).with("pmi_subversion", 1);
                let answer = answer.with("appnum", appnum).with("size", universe_size).with("kvsname", kvsname());
                self.members[process].stage = Stage::Initialised;
                self.members[process].connection = Some(id);
                let NodeFacts { pid, cpus, living } = self.nodes[host];
                let answer = answer.with("skein_pid", pid).with("skein_cpus", cpus).with("skein_ranks", living);
                self.members[process].runs += usize::from(request.get("skein_again").is_none());
                answer.with("skein_hosts", self.jobs[job].hosts).with("skein_run", self.members[process].runs)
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
            "skein_has_ended" => {
                let other = self.processes(job).nth(request.number("rank")?)?;
                reply("skein_ended", self.has_ended(other))
            }
            "skein_tie" => {
                let is_tied = request.get("tied")? == "1";
                self.ties.note(job, request.number("job")?, process, request.number("other")?, is_tied);
                reply("skein_tied", true)
            }
            "publish_name" => {
                let (service, port) = (request.get("service")?, request.get("port")?);
                let is_new = !self.names.contains_key(service);
                self.names.entry(service.into()).or_insert_with(|| port.into());
                reply("publish_result", is_new)
            }
            "unpublish_name" => reply("unpublish_result", self.names.remove(request.get("service")?).is_some()),
            "lookup_name" => found("lookup_result", "port", self.names.get(request.get("service")?)),
            "barrier_in" => return self.arrive(id, process, request.get("skein_value")),
            "abort" => {
                demands.push(Demand::Abort { process, code: request.number("exitcode").unwrap_or(1) });
                return Some(());
            }
            "spawn" => {
                let part = Part::decode(request)?;
                let parts = &mut self.connections.get_mut(&id)?.parts;
                let is_last = part.number >= part.total;
                parts.push(part);
                if is_last {
                    demands.push(Demand::Spawn { connection: id, parts: std::mem::take(parts) });
                }
                return Some(());
            }
            _ => return self.handle_fault(id, process, request, demands),
        };
        self.send(id, &answer);
        Some(())
    }

    /// Enters a process into its job's barrier, and releases all when it is the last.
    fn arrive(&mut self, id: ConnectionId, process: usize, value: Option<&str>) -> Option<()> {
        let member = &mut self.members[process];
        if member.arrival.replace((id, value.map(String::from))).is_some() {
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
            self.send_to_all(connections, &release);
        }
        Some(())
    }

    fn send(&mut self, id: ConnectionId, message: &Message) {
        self.send_to_all([id], message);
    }

    /// The message travels once to each host.
    fn send_to_all(&mut self, ids: impl IntoIterator<Item = ConnectionId>, message: &Message) {
        let mut by_host = BTreeMap::<_, Vec<_>>::new();
        ids.into_iter().for_each(|(host, connection)| by_host.entry(host).or_default().push(connection));
        for (host, connections) in by_host {
            self.orders.push((host, Order::Reply { connections, bytes: message.to_string().into_bytes() }));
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
