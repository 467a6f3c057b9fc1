//! The diagnosis of a job: what each rank is doing, and whom it waits for. `docs/troubleshooting/debugging.md` is its
//! manual.
//!
//! Each rank keeps a [`RankState`] of itself beside the record of its call, where `skein status` and the launcher read
//! it. For a deadlock report the states travel to rank 0 instead.

mod cycle;
mod source;
mod survey;
mod text;

use serde::{Deserialize, Serialize};

pub use source::{Caller, Frame, Lines};
pub use survey::{of_ranks, running_jobs};
pub use text::Diagnosis;

/// One rank, in its own words. "Rank" without a communicator means the rank in the job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RankState {
    pub job: u64,
    pub rank: u32,
    pub size: u32,
    pub pid: u32,
    pub host: String,
    pub program: String,
    /// One for each thread that has been asleep in MPI for a while.
    pub waits: Vec<Wait>,
    /// Sentences on the messages that almost match what the rank waits for.
    pub near_misses: Vec<String>,
    /// Sentences on its other unmatched messages and pending operations.
    pub remarks: Vec<String>,
    /// What might wake the rank besides the others, each as the end of "rank 3 ...".
    pub doubts: Vec<String>,
    /// What an onlooker can add, such as "after MPI_Send" or "stopped".
    #[serde(skip)]
    pub state: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wait {
    pub call: String,
    /// When it fell asleep, in seconds of the Unix epoch.
    pub since: u64,
    /// The program's, innermost first.
    pub frames: Vec<Frame>,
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

    fn call(&self) -> Option<&str> {
        self.waits.first().map(|wait| wait.call.as_str())
    }
}
