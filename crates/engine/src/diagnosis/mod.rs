//! The diagnosis of a job: what each rank is doing, and whom it waits for. `docs/troubleshooting/debugging.md` is its
//! manual.
//!
//! Each rank keeps a [`RankState`] of itself beside the record of its call, where `skein status` and the launcher read
//! it. For a deadlock report the states travel to rank 0 instead.

mod cycle;
mod last_words;
mod source;
mod stack;
mod survey;
mod text;

use serde::{Deserialize, Serialize};

pub use last_words::{explain, fail, report_here, watch_for_failures};
pub use source::{Lines, Place};
pub use stack::{Caller, Frame, Sieve, Stack, is_scaffolding};
pub use survey::{Post, running_jobs};
pub use text::{Diagnosis, printable, runs};

use crate::sys::python;

/// One rank, in its own words. "Rank" without a communicator means the rank in the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RankState {
    pub job: u64,
    pub rank: u32,
    pub size: u32,
    pub pid: u32,
    /// When the process began. It tells the rank from one that has its pid later, or in another namespace.
    pub birth: Option<u64>,
    pub host: String,
    pub program: String,
    /// The thread that initialised MPI, for the kernel and for Python.
    pub thread: i32,
    pub script: Option<python::Thread>,
    /// The address of a function that a debugger can call for a string with the pending messages.
    pub lister: usize,
    /// One for each thread that has been asleep in MPI for a while.
    pub waits: Vec<Wait>,
    /// Sentences on the messages that almost match what the rank waits for.
    pub near_misses: Vec<String>,
    /// Sentences on its other unmatched messages and pending operations.
    pub remarks: Vec<String>,
    /// What might wake the rank besides the others, each as the end of "rank 3 ...".
    pub doubts: Vec<String>,
    /// What an onlooker can add, such as "after MPI_Send" or "stopped".
    pub state: Option<String>,
    /// Where an onlooker has found it, if it has no waits.
    pub place: Option<Place>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    pub call: String,
    /// When it fell asleep, in seconds of the Unix epoch.
    pub since: u64,
    pub stack: Stack,
    /// What [`RankState::find_lines`] makes of the stack.
    pub place: Option<Place>,
    pub needs: Vec<Need>,
}

/// Something that a thread waits for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Need {
    /// The end of "waits ...".
    pub text: String,
    pub from: Provider,
}

/// Who could meet a [`Need`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provider {
    Rank(u32),
    /// The whole job takes part, so it is the ranks that are in another call.
    Latecomers,
    Unknown,
}

impl RankState {
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it has only strings and numbers")
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    /// Turns the stacks of the ranks' waits into places.
    pub fn find_lines(ranks: &mut [Self]) {
        let waits = ranks.iter_mut().flat_map(|rank_state| &mut rank_state.waits);
        let (stacks, places): (Vec<_>, Vec<_>) = waits.map(|it| (std::mem::take(&mut it.stack), &mut it.place)).unzip();
        let lines = Lines::find(stacks.iter().flat_map(|stack| &stack.0));
        stacks.iter().zip(places).for_each(|(stack, place)| *place = lines.place(&stack.0));
    }

    fn call(&self) -> Option<&str> {
        self.waits.first().map(|wait| wait.call.as_str())
    }
}
