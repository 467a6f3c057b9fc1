//! A process's end of PMI-1.

use std::env;
use std::io;
use std::net::TcpStream;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{SockType, getsockopt, sockopt};

use crate::channel::{Channel, Idle};
use crate::deputy::Deputy;
use crate::manager::{Manager, Place};
use crate::mapping::Mapping;
use crate::spawn::{Part, Program};
use crate::sync::Mutex;
use crate::wire::{Message, escape, unescape};
use crate::{ADDRESS_VARIABLE, PROCESS_VARIABLE, SECRET_VARIABLE};

/// How much of a value's text goes under one key. Slurm takes lines of 1024 bytes.
const PIECE: usize = 660;

/// The same for our launcher.
const LONG_PIECE: usize = 64 << 10;

/// The key under which a spawned job finds its parent's note.
const NOTE_KEY: &str = "skein-parent";

/// Starts the text of each piece of a value but the last.
const MORE: char = '+';

/// Starts the text of a value's last piece, which is therefore never empty.
const LAST: char = '.';

/// How much of a notice's text goes under one published name. Launchers expect no more than `MPI_MAX_PORT_NAME`.
const NAME_PIECE: usize = 240;

/// As [`MORE`], for those pieces.
const MORE_NAMES: char = '-';

/// What our own launcher tells its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launcher {
    /// Its process id on this host. Every rank here is its descendant.
    pub pid: u32,
    /// How many CPUs the node's ranks share, counting the cgroup's quota.
    pub cpus: usize,
    /// How many ranks it ran on the node when this one joined, counting parent and spawned jobs.
    pub ranks: usize,
    /// How many hosts the job spans.
    pub hosts: usize,
}

/// An initialised connection to the launcher.
pub struct Client {
    channel: Channel,
    place: Place,
    kvsname: String,
    /// Tells apart the programs that a script runs in turn in one rank's place.
    run: usize,
    deputy: Mutex<Option<Deputy>>,
}

impl Client {
    /// Connects to the launcher that the environment names. Call it once in a process, and keep the client.
    ///
    /// Gives `None` if no launcher started this process, and also in a program that an initialised rank started: that
    /// inherits the rank's variables but not its socket.
    pub fn from_environment() -> io::Result<Option<Self>> {
        let channel = if env::var_os("PMI_FD").is_some() {
            match inherited_socket(number_variable("PMI_FD")?).map(Channel::new).or_else(attach) {
                Some(channel) => channel,
                None => return Ok(None),
            }
        } else if let Ok(address) = env::var("PMI_PORT") {
            return Self::through_port(&address).map(Some);
        } else {
            return Ok(None);
        };
        Self::start(channel, number_variable("PMI_RANK")?, number_variable("PMI_SIZE")?).map(Some)
    }

    /// Initialises over a socket to a launcher that this process started for itself, as the only rank of a job.
    pub fn as_singleton(socket: OwnedFd) -> io::Result<Self> {
        Self::start(Channel::new(socket), 0, 1)
    }

    fn through_port(address: &str) -> io::Result<Self> {
        let id: usize = number_variable("PMI_ID")?;
        let stream = TcpStream::connect(address)
            .map_err(|error| io::Error::other(format!("cannot reach the launcher at PMI_PORT={address}: {error}")))?;
        stream.set_nodelay(true)?;
        let channel = Channel::new(stream.into());
        channel.call(Message::new("initack").with("pmiid", id), "initack", None)?;
        let facts = (0..3).map(|_| channel.call("", "set", None)).collect::<io::Result<Vec<_>>>()?;
        let fact = |key| facts.iter().find_map(|message| message.number(key)).ok_or_else(|| lacking(key));
        Self::start(channel, fact("rank")?, fact("size")?)
    }

    fn start(channel: Channel, rank: usize, size: usize) -> io::Result<Self> {
        if rank >= size {
            return Err(io::Error::other(format!("the launcher gave this process rank {rank} in a job of {size}")));
        }
        let greeting = init(&channel, Message::new("init"))?;
        let launcher = || {
            let (pid, cpus) = (greeting.number("skein_pid")?, greeting.number("skein_cpus")?);
            Some(Launcher {
                pid,
                cpus,
                ranks: greeting.number("skein_ranks")?,
                hosts: greeting.number("skein_hosts").unwrap_or(1),
            })
        };
        let launcher = launcher();
        // Our launcher's greeting holds all the answers, which saves three round trips.
        let ask = |request, reply| match launcher {
            Some(_) => Ok(greeting.clone()),
            None => channel.call(Message::new(request), reply, None),
        };
        let place = Place {
            rank,
            size,
            appnum: ask("get_appnum", "appnum")?.number("appnum"),
            universe_size: ask("get_universe_size", "universe_size")?.number("size"),
            is_spawned: env::var_os("PMI_SPAWNED").is_some_and(|value| value == "1"),
            launcher,
        };
        let kvsname = ask("get_my_kvsname", "my_kvsname")?.get("kvsname").ok_or_else(|| lacking("kvsname"))?.into();
        Ok(Self { channel, place, kvsname, run: greeting.number("skein_run").unwrap_or(0), deputy: Mutex::default() })
    }

    /// Stores a value, which the job's ranks can get after the next barrier. A key is a word of at most 50 bytes.
    pub fn put(&self, key: &str, value: &[u8]) -> io::Result<()> {
        for (key, text) in pieces(key, value, if self.is_ours() { LONG_PIECE } else { PIECE }) {
            let request = Message::new("put").with("kvsname", &self.kvsname).with("key", &key).with("value", text);
            if !self.channel.call(request, "put_result", None)?.is_success() {
                return Err(io::Error::other(format!("the launcher refused to store the key {key}")));
            }
        }
        Ok(())
    }

    /// The value that was put before the last barrier, if there is one.
    pub fn get(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let mut whole = String::new();
        for index in 0.. {
            let text = self.get_text(&piece_key(key, index))?.unwrap_or_default();
            let Some(piece) = text.strip_prefix([MORE, LAST]) else { return Ok(None) };
            whole += piece;
            if text.starts_with(LAST) {
                break;
            }
        }
        Ok(BASE64.decode(whole).ok())
    }

    fn get_text(&self, key: &str) -> io::Result<Option<String>> {
        let request = Message::new("get").with("kvsname", &self.kvsname).with("key", key);
        let reply = self.channel.call(request, "get_result", None)?;
        Ok(reply.get("value").filter(|_| reply.is_success()).map(String::from))
    }

    /// Waits for every rank of the job to call this.
    pub fn barrier(&self, idle: Idle) -> io::Result<()> {
        self.channel.call(Message::new("barrier_in"), "barrier_out", idle).map(drop)
    }

    /// Tells the launcher that this process may now exit. Only ours lets it initialise again.
    pub fn finalize(&self) -> io::Result<()> {
        self.channel.call(Message::new("finalize"), "finalize_ack", None).map(drop)
    }

    fn is_ours(&self) -> bool {
        self.place.launcher.is_some()
    }

    fn dismiss_deputy(&self) {
        self.deputy.lock().take().into_iter().for_each(Deputy::dismiss);
    }

    /// The key of a rank's notice. Other launchers pass keys on only at a barrier, so there it is a published name.
    fn notice_name(&self, rank: usize) -> String {
        if self.is_ours() { rank_key(rank, &format!("notice{}", self.run)) } else { rank_key(rank, &self.kvsname) }
    }

    /// Whether the launcher is ours, and has all ranks on one host.
    fn is_at_home(&self) -> bool {
        self.place.launcher.is_some_and(|launcher| launcher.hosts == 1)
    }
}

impl Manager for Client {
    fn place(&self) -> &Place {
        &self.place
    }

    fn job_name(&self) -> Vec<u8> {
        format!("{} {}", self.kvsname, self.run).into()
    }

    fn mapping(&self) -> io::Result<Option<Mapping>> {
        if self.is_at_home() {
            return Ok(Some(Mapping::single()));
        }
        Ok(self.get_text("PMI_process_mapping")?.and_then(|text| Mapping::parse(&text, self.place.size)))
    }

    fn share(&self, key: &str, value: &[u8]) -> io::Result<()> {
        self.put(&rank_key(self.place.rank, key), value)
    }

    fn takes_long_values(&self) -> bool {
        self.is_ours()
    }

    fn fence(&self) -> io::Result<()> {
        self.barrier(None)
    }

    fn fetch(&self, rank: usize, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.get(&rank_key(rank, key))
    }

    fn post(&self, notice: &[u8]) -> io::Result<bool> {
        let name = self.notice_name(self.place.rank);
        if self.is_ours() {
            return self.put(&name, notice).and(Ok(true));
        }
        let text = BASE64.encode(notice);
        let pieces = Vec::from_iter(text.as_bytes().chunks(NAME_PIECE));
        // The first is published last, so that whoever finds it finds all.
        pieces.iter().enumerate().rev().try_fold(true, |is_whole, (index, piece)| {
            let mark = if index + 1 < pieces.len() { MORE_NAMES } else { LAST };
            Ok(is_whole && self.publish(piece_key(&name, index).as_bytes(), &[&[mark as u8], *piece].concat())?)
        })
    }

    fn read_notice(&self, rank: usize, _may_wait: bool) -> io::Result<Option<Vec<u8>>> {
        let name = self.notice_name(rank);
        if self.is_ours() {
            return self.get(&name);
        }
        let mut whole = Vec::new();
        for index in 0.. {
            let piece = self.lookup(piece_key(&name, index).as_bytes())?.unwrap_or_default();
            let Some((&mark, piece)) = piece.split_first() else { return Ok(None) };
            whole.extend(piece);
            if mark != MORE_NAMES as u8 {
                break;
            }
        }
        Ok(BASE64.decode(whole).ok())
    }

    fn has_ended(&self, rank: usize) -> io::Result<bool> {
        let request = Message::new("skein_has_ended").with("rank", rank);
        Ok(self.is_ours() && self.channel.call(request, "skein_ended", None)?.is_success())
    }

    fn note_tie(&self, own: u64, other: u64, is_tied: bool) -> io::Result<()> {
        let request = Message::new("skein_tie").with("job", own).with("other", other).with("tied", u8::from(is_tied));
        if self.is_ours() { self.channel.call(request, "skein_tied", None).map(drop) } else { Ok(()) }
    }

    fn await_living(&self, idle: Idle) -> io::Result<()> {
        self.channel.call(Message::new("skein_part"), "skein_parted", idle).map(drop)
    }

    fn accuse(&self, job: u64, rank: u32) -> io::Result<()> {
        self.channel.send(&Message::new("skein_accuse").with("job", job).with("rank", rank).to_string())
    }

    fn has_lost_child(&self) -> io::Result<bool> {
        Ok(self.channel.call(Message::new("skein_has_lost_child"), "skein_lost_child", None)?.is_success())
    }

    /// Only within a host: it sends every value to every rank.
    fn gather(&self, value: &[u8]) -> io::Result<Option<Vec<Vec<u8>>>> {
        if !self.is_at_home() {
            return Ok(None);
        }
        let request = Message::new("barrier_in").with("skein_value", escape(value));
        let reply = self.channel.call(request, "barrier_out", None)?;
        Ok(Some(reply.get("skein_values").ok_or_else(|| lacking("values"))?.split(',').map(unescape).collect()))
    }

    fn any(&self, key: &str, answer: bool, mates: &[usize]) -> io::Result<bool> {
        if let Some(answers) = self.gather(&[answer.into()])? {
            return Ok(mates.iter().any(|&mate| answers[mate] == [1]));
        }
        // Any rank may put any key, so the node needs only one.
        let key = rank_key(mates[0], key);
        if answer {
            self.put(&key, &[])?;
        }
        self.fence()?;
        Ok(self.get(&key)?.is_some())
    }

    fn parent_note(&self) -> io::Result<Option<Vec<u8>>> {
        self.get(NOTE_KEY)
    }

    fn spawn(&self, programs: &[Program], note: &str, idle: Idle) -> io::Result<()> {
        let preput: Vec<_> =
            pieces(NOTE_KEY, note.as_bytes(), PIECE).map(|(key, text)| (key.into(), text.into())).collect();
        let mut request = String::new();
        for (program, number) in programs.iter().zip(1..) {
            let part = Part { program: program.clone(), number, total: programs.len(), preput: preput.clone() };
            request += &part.encode(self.place.launcher.is_some())?.to_string();
        }
        let reply = self.channel.call(request, "spawn_result", idle)?;
        match reply.get("skein_reason") {
            _ if reply.is_success() => Ok(()),
            Some(reason) => Err(io::Error::other(String::from_utf8_lossy(&unescape(reason)))),
            None => Err(io::Error::other("the launcher refused")),
        }
    }

    fn publish(&self, service: &[u8], port: &[u8]) -> io::Result<bool> {
        let request = Message::new("publish_name").with("service", escape(service)).with("port", escape(port));
        Ok(self.channel.call(request, "publish_result", None)?.is_success())
    }

    fn lookup(&self, service: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let reply =
            self.channel.call(Message::new("lookup_name").with("service", escape(service)), "lookup_result", None)?;
        Ok(reply.get("port").filter(|port| reply.is_success() && !port.is_empty()).map(unescape))
    }

    fn unpublish(&self, service: &[u8]) -> io::Result<bool> {
        let request = Message::new("unpublish_name").with("service", escape(service));
        Ok(self.channel.call(request, "unpublish_result", None)?.is_success())
    }

    fn suspend(&self) -> io::Result<()> {
        if self.is_ours() {
            return self.finalize();
        }
        // Without a deputy, `leave` still serves a process that calls `exit`.
        *self.deputy.lock() = Deputy::start(self.channel.socket()).ok();
        Ok(())
    }

    fn resume(&self) -> io::Result<()> {
        self.dismiss_deputy();
        if self.is_ours() { init(&self.channel, Message::new("init").with("skein_again", 1)).map(drop) } else { Ok(()) }
    }

    fn leave(&self) -> io::Result<()> {
        self.dismiss_deputy();
        if self.is_ours() { Ok(()) } else { self.finalize() }
    }

    fn abort(&self, code: i32) {
        // If the launcher is gone, there is nothing left to ask.
        let _ = self.channel.send(&Message::new("abort").with("exitcode", code).to_string());
    }
}

fn init(channel: &Channel, request: Message) -> io::Result<Message> {
    let request = request.with("pmi_version", 1).with("pmi_subversion", 1);
    let reply = channel.call(request, "response_to_init", None)?;
    if reply.is_success() { Ok(reply) } else { Err(io::Error::other("the launcher does not speak PMI-1")) }
}

/// Takes the launcher's socket, and hides it from programs that this process starts.
fn inherited_socket(number: RawFd) -> Option<OwnedFd> {
    if number < 0 {
        return None;
    }
    // SAFETY: the descriptor is only asked about, which fails harmlessly if it is not open.
    let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
    // One that closes on exec was not inherited: the program has reused the number.
    let is_inherited = fcntl(descriptor, FcntlArg::F_GETFD) == Ok(0);
    if !is_inherited || getsockopt(&descriptor, sockopt::SockType) != Ok(SockType::Stream) {
        return None;
    }
    fcntl(descriptor, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).ok()?;
    // SAFETY: the launcher passed the socket for this use, and the flag just set stops it from being taken twice.
    Some(unsafe { OwnedFd::from_raw_fd(number) })
}

/// Asks our launcher for the rank's place. It agrees if the socket was lost on the way here, as Python's `subprocess`
/// loses it, and refuses if another process holds the place.
fn attach() -> Option<Channel> {
    let address = SocketAddr::from_abstract_name(env::var(ADDRESS_VARIABLE).ok()?).ok()?;
    let process: usize = number_variable(PROCESS_VARIABLE).ok()?;
    let channel = Channel::new(UnixStream::connect_addr(&address).ok()?.into());
    let secret = env::var(SECRET_VARIABLE).unwrap_or_default();
    let request = Message::new("skein_attach").with("process", process).with("secret", secret);
    let reply = channel.call(request, "skein_attached", None).ok()?;
    reply.is_success().then_some(channel)
}

fn number_variable<T: std::str::FromStr>(name: &str) -> io::Result<T> {
    let text = env::var(name).unwrap_or_default();
    text.trim()
        .parse()
        .map_err(|_| io::Error::other(format!("the launcher's variable {name} is {text:?}, not a number")))
}

fn lacking(what: &str) -> io::Error {
    io::Error::other(format!("the launcher's reply lacks the {what}"))
}

fn rank_key(rank: usize, key: &str) -> String {
    format!("skein-{key}-{rank}")
}

fn piece_key(key: &str, index: usize) -> String {
    if index == 0 { key.into() } else { format!("{key}.{index}") }
}

/// The keys and texts under which a value is stored, with so many letters of it in each.
fn pieces(key: &str, value: &[u8], letters: usize) -> impl Iterator<Item = (String, String)> {
    let text = BASE64.encode(value);
    let count = text.len().div_ceil(letters).max(1);
    (0..count).map(move |index| {
        let piece = &text[index * letters..text.len().min((index + 1) * letters)];
        (piece_key(key, index), format!("{}{piece}", if index + 1 < count { MORE } else { LAST }))
    })
}
