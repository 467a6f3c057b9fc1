//! What a client, its delegates and the launcher tell each other: a line of JSON each time.

use serde::{Deserialize, Serialize};
use skein_engine::diagnosis::{Post, RankState};

/// A node's abstract socket for clients has the node's name, which is `skein-PID-TIME`, and then this.
pub const SOCKET_SUFFIX: &str = "-tools";

/// The status with which the prompt of `mpiexec --debug` says that the job is to go on without it.
pub const DETACHED: u8 = 3;

/// The first line that a delegate reads.
#[derive(Serialize, Deserialize)]
pub struct Roster {
    pub host: usize,
    pub members: Vec<Member>,
}

/// A rank on the delegate's host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    /// Among the launcher's. That of its command line is 0.
    pub job: usize,
    pub rank: u32,
    pub size: u32,
    /// What was started, which may be a wrapper of the process that calls MPI.
    pub pid: u32,
    pub post: Option<Post>,
}

/// From a client to all its delegates.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The answer is [`Answer::States`].
    Survey,
    /// Starts a gdb for each rank of job 0. The answer is [`Answer::Attaching`] or [`Answer::Refused`].
    Attach { gdb: String, path: String },
    /// Each of the ranks answers with [`Answer::Done`], and must have answered the last.
    Run { ranks: Vec<u32>, command: Command },
    /// Stops those of the ranks that have not answered.
    Interrupt { ranks: Vec<u32> },
    /// The launcher is going to kill the ranks, so they are to stay stopped when the client leaves.
    Abandon,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    /// One of gdb's own, which may have several lines.
    Gdb(String),
    Backtrace,
    Messages,
}

/// To a client.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// The launcher's, and the first. Each of the hosts gets a delegate.
    Greeting {
        launcher: String,
        hosts: usize,
    },
    /// The launcher's: the delegate of this host has ended, or none was needed.
    Gone {
        host: usize,
    },
    /// With each rank's job.
    States {
        host: usize,
        ranks: Vec<(usize, RankState)>,
    },
    /// An [`Answer::Done`] will follow for each.
    Attaching {
        host: usize,
        ranks: Vec<u32>,
    },
    Refused(String),
    Done {
        rank: u32,
        text: String,
        standing: Standing,
    },
    /// A rank that runs has fallen asleep in this MPI call, or has woken.
    Waiting {
        rank: u32,
        call: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Stopped,
    /// It has just been stopped by a signal or a failure of its own.
    Crashed,
    /// It has ended, or cannot be debugged.
    Gone,
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("it has only strings and numbers");
    line.push(b'\n');
    line
}
