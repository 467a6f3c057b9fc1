//! The collectives and algorithms that selection knows, and their names in tables and settings.

macro_rules! algorithms {
    ($($(#[doc = $help:literal])* $algorithm:ident $name:literal,)*) => {
        /// A way to run a collective. Several collectives have an algorithm of the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Algorithm {
            $($(#[doc = $help])* $algorithm,)*
        }

        impl Algorithm {
            pub const COUNT: usize = [$($name),*].len();

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$algorithm => $name,)*
                }
            }
        }
    };
}

algorithms! {
    /// Up or down the binomial tree.
    Tree "tree",
    /// Signals to the ranks 1, 2, 4... above.
    Dissemination "dissemination",
    /// Recursive doubling of whole vectors.
    Doubling "doubling",
    /// Recursive halving of the vector.
    Halving "halving",
    /// A scatter of pieces, and a gather of them to all.
    ScatterAllgather "scatter_allgather",
    /// Every block goes straight to its rank.
    Direct "direct",
    /// Direct, once the receivers have signalled that they are ready.
    Signalled "signalled",
    /// Direct, with one partner at a time.
    Pairwise "pairwise",
    /// Direct, with no message for an empty block.
    Sparse "sparse",
    /// Sparse if a digest shows that every block is empty at both ends or at neither, and otherwise direct.
    Checked "checked",
    /// Round the ring of ranks.
    Ring "ring",
    /// Bruck's logarithmic exchange.
    Bruck "bruck",
    /// Through shared memory in which each word has one writer.
    Shared "shared",
    /// The sense-reversing barrier in shared memory.
    Sense "sense",
    /// Within each node, and among one leader of each.
    TwoLevel "two_level",
    /// In two levels, with the leaders' part handed to the provider where it has triggered operations.
    Triggered "triggered",
    /// In two levels, with a leader on each node for each of a few parts of the vector.
    Striped "striped",
    /// The part of a two-level Gatherv or Scatterv that moves the lengths. Selection never gives it.
    Lengths "lengths",
}

impl Algorithm {
    /// Whether it needs the team's shared memory, and so has no schedule.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Shared | Self::Sense)
    }

    /// Whether it is only for teams that span nodes.
    pub fn has_levels(self) -> bool {
        matches!(self, Self::TwoLevel | Self::Triggered | Self::Striped | Self::Lengths)
    }
}

macro_rules! collectives {
    ($($collective:ident $name:literal [$($algorithm:ident),+],)*) => {
        /// A collective, in all its forms. The `v` and `w` variants are listed only where they have other algorithms.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Collective {
            $($collective,)*
        }

        impl Collective {
            pub const ALL: [Self; Self::COUNT] = [$(Self::$collective),*];
            pub const COUNT: usize = [$($name),*].len();

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$collective => $name,)*
                }
            }

            /// Its algorithms on one node. The first is the plain one, which runs when selection is off.
            pub fn algorithms(self) -> &'static [Algorithm] {
                match self {
                    $(Self::$collective => &[$(Algorithm::$algorithm),+],)*
                }
            }
        }
    };
}

collectives! {
    Barrier "barrier" [Dissemination, Tree, Shared, Sense],
    Bcast "bcast" [Tree, Direct, ScatterAllgather, Shared],
    Gather "gather" [Direct, Tree, Shared],
    Gatherv "gatherv" [Direct, Shared],
    Scatter "scatter" [Direct, Tree, Signalled, Shared],
    Scatterv "scatterv" [Direct, Shared],
    Allgather "allgather" [Ring, Bruck, Direct, Shared],
    Allgatherv "allgatherv" [Ring, Bruck, Direct, Shared],
    Alltoall "alltoall" [Pairwise, Bruck, Direct, Shared],
    Alltoallv "alltoallv" [Pairwise, Direct, Sparse, Checked, Shared],
    Reduce "reduce" [Tree, Halving, Shared],
    Allreduce "allreduce" [Tree, Doubling, Halving, Shared],
    ReduceScatter "reduce_scatter" [Tree, Doubling, Halving, Direct, Shared],
    Scan "scan" [Doubling, Shared],
    Exscan "exscan" [Doubling, Shared],
    NeighborAllgather "neighbor_allgather" [Direct],
    NeighborAlltoall "neighbor_alltoall" [Direct],
}

/// Finds `word` among `candidates`, or says which names there are.
fn find<T: Copy>(word: &str, what: &str, candidates: &[T], name: fn(T) -> &'static str) -> Result<T, String> {
    let plain = word.trim().to_ascii_lowercase().replace('-', "_");
    candidates.iter().copied().find(|&candidate| name(candidate) == plain).ok_or_else(|| {
        let names: Vec<_> = candidates.iter().map(|&candidate| name(candidate)).collect();
        format!("{:?} is not {what}; the choices are {}", word.trim(), names.join(", "))
    })
}

impl Collective {
    /// Whether a message that is shorter than its receive is an error. Blocks with counts of their own go straight to
    /// their places, and programs do give generous counts for them.
    #[inline]
    pub fn needs_exact_sizes(self) -> bool {
        use Collective::*;
        !matches!(self, Gatherv | Scatterv | Allgatherv | Alltoallv | NeighborAllgather | NeighborAlltoall)
    }

    /// Its [`Collective::algorithms`], and those for teams that span nodes.
    pub fn all_algorithms(self) -> Vec<Algorithm> {
        use Collective::*;
        let across_nodes: &[Algorithm] = match self {
            Barrier => &[Algorithm::TwoLevel, Algorithm::Triggered],
            Bcast | Reduce | Allreduce | ReduceScatter => &[Algorithm::TwoLevel, Algorithm::Striped],
            Alltoallv | NeighborAllgather | NeighborAlltoall => &[],
            _ => &[Algorithm::TwoLevel],
        };
        [self.algorithms(), across_nodes].concat()
    }

    /// Whether it applies an operation.
    pub fn reduces(self) -> bool {
        matches!(self, Self::Reduce | Self::Allreduce | Self::ReduceScatter | Self::Scan | Self::Exscan)
    }

    /// Whether some rank can finish it before others have started, and so run ever further ahead of them.
    pub fn lets_ranks_run_ahead(self) -> bool {
        use Collective::*;
        !matches!(self, Barrier | Allgather | Alltoall | Allreduce)
    }

    /// The collective that a user wrote, in any letter case.
    pub fn named(word: &str) -> Result<Self, String> {
        find(word, "a collective", &Self::ALL, Self::name)
    }

    /// The algorithm of this collective that a user wrote.
    pub fn algorithm_named(self, word: &str) -> Result<Algorithm, String> {
        find(word, &format!("an algorithm of {}", self.name()), &self.all_algorithms(), Algorithm::name)
    }
}
