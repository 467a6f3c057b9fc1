//! Process sets (MPI 4.1 §11.3.2): the named groups that a session starts from. Every session has the same two.

use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::error;
use crate::object::{Group, Session};
use crate::runtime::{Job, digest};
use crate::transport::Peer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessSet {
    /// The ranks of this process's job.
    World,
    /// This process alone.
    Own,
}

impl ProcessSet {
    pub const ALL: [Self; 2] = [Self::World, Self::Own];

    pub fn name(self) -> &'static str {
        match self {
            Self::World => "mpi://WORLD",
            Self::Own => "mpi://SELF",
        }
    }

    /// The set of this name, in any letter case.
    pub fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|set| set.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            error!(Arg, "pset_name is {name:?}, but the process sets are {:?}", Self::ALL.map(Self::name))
        })
    }

    pub fn nth(n: usize) -> Result<Self> {
        let last = Self::ALL.len() - 1;
        Self::ALL.get(n).copied().ok_or_else(|| error!(Arg, "n is {n}, but the process sets are numbered 0 to {last}"))
    }

    fn peers(self) -> impl ExactSizeIterator<Item = Peer> {
        match self {
            Self::World => 0..Job::get().expect("a session has joined the job").size as u32,
            Self::Own => Peer::me().0..Peer::me().0 + 1,
        }
        .map(Peer)
    }

    /// `MPI_Session_get_pset_info`
    pub fn info(self) -> Info {
        Info::from_iter([("mpi_size", self.peers().len().to_string())])
    }

    /// `MPI_Group_from_session_pset`
    pub fn group(self, session: &Ref<Session>) -> Ref<Group> {
        Group::in_session(Some(session.clone()), self.peers())
    }

    /// A number that is the same for the set's members, and for no other process.
    pub(super) fn color(self) -> u64 {
        let me = Peer::me().address();
        let job = me.job.to_le_bytes();
        if self == Self::Own { digest(&[&job, &me.rank.to_le_bytes()]) } else { digest(&[&job]) }
    }
}
