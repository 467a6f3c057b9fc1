//! What the library's own collectives are for, which keeps them apart from the program's and from each other.
//!
//! A call such as `MPI_Comm_split` runs collectives on the program's communicator. If another rank is in a different
//! call, neither may complete the other. So a purpose is part of the tag of every message, and of every post to a board.

use std::cell::Cell;

macro_rules! purposes {
    ($($purpose:ident $name:literal,)*) => {
        /// The MPI call that a collective is part of.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Purpose { $($purpose,)* }

        impl Purpose {
            pub(super) const ALL: &[Self] = &[$(Self::$purpose,)*];

            pub(super) fn name(self) -> &'static str {
                match self { $(Self::$purpose => $name,)* }
            }
        }
    };
}

purposes! {
    Finalize "MPI_Finalize",
    Disconnect "MPI_Comm_disconnect",
    Dup "MPI_Comm_dup",
    Split "MPI_Comm_split",
    SplitType "MPI_Comm_split_type",
    Create "MPI_Comm_create",
    Intercomm "MPI_Intercomm_create",
    Merge "MPI_Intercomm_merge",
    Cart "MPI_Cart_create",
    CartSub "MPI_Cart_sub",
    Graph "MPI_Graph_create",
    DistGraph "MPI_Dist_graph_create",
    DistGraphAdjacent "MPI_Dist_graph_create_adjacent",
    Spawn "MPI_Comm_spawn",
    Connect "MPI_Comm_connect or MPI_Comm_accept",
    WindowCreate "MPI_Win_create",
    WindowAllocate "MPI_Win_allocate",
    WindowShared "MPI_Win_allocate_shared",
    WindowDynamic "MPI_Win_create_dynamic",
    WindowFree "MPI_Win_free",
    FileOpen "MPI_File_open",
    FileClose "MPI_File_close",
    FileSize "MPI_File_set_size",
    FilePreallocate "MPI_File_preallocate",
    FileSync "MPI_File_sync",
    FileInfo "MPI_File_set_info",
    FileAtomicity "MPI_File_set_atomicity",
    FileView "MPI_File_set_view",
    FileSeek "MPI_File_seek_shared",
    LongBlocks "the long blocks of MPI_Gatherv",
    Preparation "the preparation of a collective",
}

thread_local! {
    static CURRENT: Cell<Option<Purpose>> = const { Cell::new(None) };
}

/// While it lasts, the thread's [`plain`](super::plain) collectives have a purpose. None of the program's callbacks may
/// run meanwhile.
#[must_use]
pub struct Pursuit(Option<Purpose>);

impl Purpose {
    /// Begins a pursuit. Within another it changes nothing: the window that a file makes is part of opening the file.
    pub fn pursue(self) -> Pursuit {
        Pursuit(CURRENT.replace(CURRENT.get().or(Some(self))))
    }

    #[inline]
    pub fn current() -> Option<Self> {
        CURRENT.get()
    }

    /// Whether it may take turns on a team's board. A rank that leaves must not, since after an error there it would
    /// be gone, whereas by messages it waits for the others whatever they have left unfinished.
    #[inline]
    pub(super) fn may_share(self) -> bool {
        !matches!(self, Self::Finalize | Self::Disconnect)
    }
}

impl Drop for Pursuit {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}
