//! Finds the user's jobs that have a launcher or a rank on this host, and talks to their delegates.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use nix::unistd::geteuid;
use skein_engine::diagnosis;

use crate::wire::{self, Answer, Member, Request, Roster, SOCKET_SUFFIX};

/// A launcher that has not greeted by then is taken to be stopped.
const GREETING_WAIT: Duration = Duration::from_secs(5);

pub struct Job {
    /// A process that tells it from the others.
    pub pid: u32,
    reach: Reach,
}

enum Reach {
    Launcher(Channel),
    /// Another launcher has started it, or ours does not answer. These are its ranks on this host.
    Direct(Vec<Member>),
}

/// A client's line to the delegates of one job.
pub struct Channel {
    socket: BufReader<UnixStream>,
    unfinished: Vec<u8>,
    launcher: String,
    /// How many will answer a request, if only by going.
    pub hosts: usize,
}

/// What a wait for an answer brings.
pub enum Heard {
    Answer(Answer),
    Nothing,
    /// The job has ended.
    End,
}

/// All jobs, or those that have a rank with this pid or that descend from it. It is an error if there is none.
pub fn find(pid: Option<u32>) -> io::Result<Vec<Job>> {
    let is_meant = |process: u32| pid.is_none_or(|pid| lineage(process).any(|ancestor| ancestor == pid));
    let mut local = diagnosis::running_jobs();
    local.retain(|ranks| ranks.iter().any(|(_, rank)| is_meant(rank.pid)));
    let nodes = nodes();
    let node_of = |rank: u32| lineage(rank).find(|ancestor| nodes.iter().any(|(node, _)| node == ancestor));
    let parents = Vec::from_iter(local.iter().map(|ranks| node_of(ranks[0].1.pid)));
    let (mut jobs, mut launchers, mut reached) = (Vec::new(), HashSet::new(), Vec::new());
    for (node, name) in nodes.iter().filter(|(node, _)| is_meant(*node) || parents.contains(&Some(*node))) {
        let Ok(channel) = Channel::to_node(name) else { continue };
        reached.push(Some(*node));
        // A launcher may have an agent on its own host.
        if launchers.insert(channel.launcher.clone()) {
            jobs.push(Job { pid: *node, reach: Reach::Launcher(channel) });
        }
    }
    for (ranks, _) in local.into_iter().zip(parents).filter(|(_, parent)| !reached.contains(parent)) {
        let members = ranks.into_iter().map(|(post, state)| Member {
            job: 0,
            rank: state.rank,
            size: state.size,
            pid: state.pid,
            post: Some(post),
        });
        let members = Vec::from_iter(members);
        jobs.push(Job { pid: members[0].pid, reach: Reach::Direct(members) });
    }
    if jobs.is_empty() { Err(none_found(pid)) } else { Ok(jobs) }
}

pub fn none_found(pid: Option<u32>) -> io::Error {
    let which = pid.map(|pid| format!(" under process {pid}")).unwrap_or_default();
    io::Error::other(format!("no job of yours runs on this host{which}"))
}

/// The pid and name of each launcher and agent of this user's.
fn nodes() -> Vec<(u32, String)> {
    let sockets = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    let names = sockets.lines().filter_map(|line| line.rsplit_once(" @")?.1.strip_suffix(SOCKET_SUFFIX));
    let nodes = names.filter_map(|name| {
        let pid: u32 = name.strip_prefix("skein-")?.split('-').next()?.parse().ok()?;
        (fs::metadata(format!("/proc/{pid}")).ok()?.uid() == geteuid().as_raw()).then(|| (pid, name.to_owned()))
    });
    std::collections::BTreeSet::from_iter(nodes).into_iter().collect()
}

/// A process and its ancestors.
fn lineage(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(pid), |pid| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok())
    })
}

impl Job {
    /// The job of the node with this name.
    pub fn of_node(name: &str) -> io::Result<Self> {
        Ok(Self { pid: 0, reach: Reach::Launcher(Channel::to_node(name)?) })
    }

    pub fn open(self) -> io::Result<Channel> {
        let members = match self.reach {
            Reach::Launcher(channel) => return Ok(channel),
            Reach::Direct(members) => members,
        };
        let (mut ours, theirs) = UnixStream::pair()?;
        let mut delegate = Command::new(env::current_exe()?);
        delegate.arg("delegate").stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        // It leaves when the socket closes, and the terminal's signals are not for it.
        drop(delegate.stderr(Stdio::null()).process_group(0).spawn()?);
        ours.write_all(&wire::line(&Roster { host: 0, members }))?;
        Ok(Channel::new(ours))
    }
}

impl Channel {
    fn new(socket: UnixStream) -> Self {
        Self { socket: BufReader::new(socket), unfinished: Vec::new(), launcher: String::new(), hosts: 1 }
    }

    fn to_node(name: &str) -> io::Result<Self> {
        let socket = UnixStream::connect_addr(&SocketAddr::from_abstract_name(format!("{name}{SOCKET_SUFFIX}"))?)?;
        if !skein_pmi::is_same_user(&socket) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the job is another user's"));
        }
        let mut channel = Self::new(socket);
        match channel.hear(GREETING_WAIT) {
            Heard::Answer(Answer::Greeting { launcher, hosts }) => Ok(Self { launcher, hosts, ..channel }),
            _ => Err(io::Error::other("the job's launcher does not answer")),
        }
    }

    /// If the job has ended, [`Channel::hear`] will tell.
    pub fn send(&mut self, request: &Request) {
        let _ = self.socket.get_mut().write_all(&wire::line(request));
    }

    pub fn hear(&mut self, patience: Duration) -> Heard {
        let _ = self.socket.get_ref().set_read_timeout(Some(patience.max(Duration::from_millis(1))));
        match self.socket.read_until(b'\n', &mut self.unfinished) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Heard::Nothing,
            Ok(1..) => serde_json::from_slice(&std::mem::take(&mut self.unfinished)).map_or(Heard::End, Heard::Answer),
            _ => Heard::End,
        }
    }
}
