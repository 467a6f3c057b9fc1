//! What the supervisor and the node of each host tell each other.
//!
//! The launcher's own node takes these as arguments, and an agent's gets them over a link. Each side sees the other's
//! in the order of sending, so a rank's last output comes before the news of its death.

use std::ffi::OsString;
use std::net::IpAddr;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use skein_engine::tool::Findings;

use crate::Failure;
use crate::policy::Policy;
use crate::program::Recipe;

/// How many bytes of a stream a node sends before it waits for an [`Order::Receipt`].
pub const WINDOW: usize = 128 << 10;

/// From the supervisor to a node.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    Start(Box<Share>),
    /// Kills these processes without a report.
    Discard(Range<usize>),
    /// Kills a process, whose end is reported as usual.
    Kill(usize),
    Signal(i32),
    /// Signals the process groups of one job's ranks.
    SignalJob {
        job: usize,
        signal: i32,
    },
    /// Writes the same bytes to several PMI connections.
    Reply {
        connections: Vec<usize>,
        bytes: Vec<u8>,
    },
    HangUp {
        connection: usize,
    },
    /// The supervisor has room for this much more of a stream.
    Receipt {
        stream: usize,
        length: usize,
    },
    /// Nobody reads the stream any more.
    Abandon {
        stream: usize,
    },
    /// Standard input; empty at its end. The next comes after [`Report::InputTaken`].
    Input(Vec<u8>),
    /// Has a [`Tool::Explainer`] tell the place in the last words of each of these sets of ranks.
    Explain(Vec<(String, Vec<u8>)>),
    /// Starts a delegate, which is to know its host by this number.
    Delegate {
        tool: Tool,
        host: usize,
    },
    /// Whole lines; none to hang up.
    ToTool {
        tool: Tool,
        bytes: Vec<u8>,
    },
    /// The launcher is about to be stopped, so its silence means nothing.
    Pause,
    /// The job is being ended, so nothing that its ranks started may stay.
    Purge,
    /// No rank is left anywhere. The answer is [`Report::Done`], once nothing holds the ranks' output any more, or
    /// after [`Order::Purge`], once all that they left running has ended.
    Finish,
}

/// From a node to the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Comes first. `pid` is the parent of the node's ranks, and `cpus` counts the cgroup's quota too.
    Ready {
        pid: u32,
        cpus: usize,
    },
    /// A PMI connection. One from the listener has yet to say whose it is.
    Opened {
        connection: usize,
        process: Option<usize>,
    },
    Request {
        connection: usize,
        bytes: Vec<u8>,
    },
    /// `is_flooded` if the other end asks and asks without reading the replies.
    Closed {
        connection: usize,
        is_flooded: bool,
    },
    /// Empty at the stream's end.
    Output {
        stream: usize,
        bytes: Vec<u8>,
    },
    /// It wants no more once all its readers have closed their input.
    InputTaken {
        wants_more: bool,
    },
    /// What a rank recorded for a profile or trace, and did not hand over. It comes before the news of its end.
    Recorded {
        process: usize,
        findings: Box<Findings>,
    },
    Exited(Exit),
    /// Some rank of a share could not start.
    Failed {
        job: usize,
        failure: Failure,
    },
    /// A message for the user.
    Say(String),
    /// The process and pid of each rank of the first job, by the file that it runs.
    Started(Vec<(OsString, Vec<(usize, i32)>)>),
    /// A [`Tool::Client`] has come.
    Called {
        client: usize,
        pid: i32,
    },
    /// Whole lines; none when the tool has gone.
    FromTool {
        tool: Tool,
        bytes: Vec<u8>,
    },
    /// An agent got a signal that asks a job to end.
    Interrupted(i32),
    Done,
}

/// A process of `skein status` or `skein debug`, or a thread with a like task, as the node of its host knows it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Tool {
    Client(usize),
    /// That of the client with this host and number.
    Delegate(usize, usize),
    /// Its lines are for the user.
    Explainer(usize),
}

/// The end of a rank.
#[derive(Serialize, Deserialize)]
pub struct Exit {
    pub process: usize,
    pub pid: i32,
    /// As `waitpid` gives it.
    pub status: i32,
    /// Such as `in MPI_Recv`.
    pub call: Option<String>,
    /// Where it has crashed or failed, if it has.
    pub last_words: Vec<u8>,
}

/// The ranks of one job on one host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Share {
    pub job: usize,
    /// The ranks of the job on all hosts.
    pub size: usize,
    pub recipes: Vec<Recipe>,
    pub seats: Vec<Seat>,
    /// The launcher's working folder, if this is another host.
    pub folder: Option<OsString>,
    /// Spawned jobs have none, and are not bound.
    pub policy: Option<Policy>,
    pub report_bindings: bool,
    /// Whether standard input comes by [`Order::Input`]. Otherwise the one reader gets the launcher's own.
    pub relays_input: bool,
    /// Whether its ranks start stopped, for a debugger.
    pub is_held: bool,
    /// Whether the job goes on when one of its ranks dies.
    pub survives_deaths: bool,
    /// The host's end of a link between the launcher and an agent.
    pub address: Option<IpAddr>,
    /// What a rank shows if it has lost its socket and asks for another.
    pub secret: String,
}

/// One rank of a share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seat {
    pub process: usize,
    pub rank: usize,
    /// Which of the recipes it runs.
    pub appnum: usize,
    /// Of standard output and standard error, which may be the same.
    pub streams: [usize; 2],
    pub reads_input: bool,
    /// The command under which it runs, if any.
    pub wrapper: Vec<OsString>,
}
