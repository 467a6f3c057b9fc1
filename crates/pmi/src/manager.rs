//! What a process needs of its launcher, whichever protocol that speaks.

use std::env;
use std::io;
use std::path::Path;

use crate::channel::Idle;
use crate::client::{Client, Launcher};
use crate::mapping::Mapping;
use crate::pmix::Pmix;
use crate::spawn::Program;

/// What a launcher tells a process when it connects.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub rank: usize,
    pub size: usize,
    /// Which of the job's programs this process runs, if the launcher says.
    pub appnum: Option<usize>,
    /// How many processes can usefully run, if the launcher says.
    pub universe_size: Option<usize>,
    /// Whether another job started this one.
    pub is_spawned: bool,
    /// `None` unless the launcher is ours.
    pub launcher: Option<Launcher>,
}

/// An initialised connection to a launcher. Every method may be called from any thread, also while another waits in
/// [`Manager::spawn`].
pub trait Manager: Send + Sync {
    fn place(&self) -> &Place;

    /// What all ranks of this job, and those of no other, call it.
    fn job_name(&self) -> Vec<u8>;

    /// Which node each rank is on, if the launcher says.
    fn mapping(&self) -> io::Result<Option<Mapping>>;

    /// Stores a value, which the job's ranks can fetch after the next fence. A key is a word of at most 20 bytes.
    fn share(&self, key: &str, value: &[u8]) -> io::Result<()>;

    /// Whether a value of any length takes one request. If not, each 495 bytes do.
    fn takes_long_values(&self) -> bool {
        true
    }

    /// Waits for every rank of the job to call this.
    fn fence(&self) -> io::Result<()>;

    /// What `rank` shared before the last fence.
    fn fetch(&self, rank: usize, key: &str) -> io::Result<Option<Vec<u8>>>;

    /// Stores this rank's one notice, which the others can read with no fence. Gives `false` if the launcher cannot.
    fn post(&self, notice: &[u8]) -> io::Result<bool>;

    /// The notice of `rank`, unless it has yet to post it. Without `may_wait` that may miss one of another node.
    fn read_notice(&self, rank: usize, may_wait: bool) -> io::Result<Option<Vec<u8>>>;

    /// Whether `rank` is known to have ended.
    fn has_ended(&self, _rank: usize) -> io::Result<bool> {
        Ok(false)
    }

    /// Says whether this process, of the job that it calls `own`, is connected to the job called `other`.
    fn note_tie(&self, _own: u64, _other: u64, _is_tied: bool) -> io::Result<()> {
        Ok(())
    }

    /// Waits for every rank of the job to call this or die. This and the next two need a [`Watch`](crate::watch::Watch).
    fn await_living(&self, _idle: Idle) -> io::Result<()> {
        Ok(())
    }

    /// Asks for a process that is out of reach to be killed.
    fn accuse(&self, _job: u64, _rank: u32) -> io::Result<()> {
        Ok(())
    }

    /// Whether a rank has ended of the job that this process spawned last.
    fn has_lost_child(&self) -> io::Result<bool> {
        Ok(false)
    }

    /// A fence that also gives every rank's `value`, in one round trip. Without that offer it does nothing.
    fn gather(&self, _value: &[u8]) -> io::Result<Option<Vec<Vec<u8>>>> {
        Ok(None)
    }

    /// The job's last fence, which also tells whether any of `mates`, the ranks of this node, gave `true`.
    fn any(&self, key: &str, answer: bool, mates: &[usize]) -> io::Result<bool>;

    /// Starts a job whose ranks find `note` in [`Manager::parent_note`].
    fn spawn(&self, programs: &[Program], note: &str, idle: Idle) -> io::Result<()>;

    fn parent_note(&self) -> io::Result<Option<Vec<u8>>>;

    /// Gives `false` if the launcher refuses, as it does when `service` is published already.
    fn publish(&self, service: &[u8], port: &[u8]) -> io::Result<bool>;

    /// The port that is published as `service`.
    fn lookup(&self, service: &[u8]) -> io::Result<Option<Vec<u8>>>;

    /// Gives `false` if `service` was not published.
    fn unpublish(&self, service: &[u8]) -> io::Result<bool>;

    /// Lets this process end in any way without harm to the others, or else [`Manager::resume`].
    fn suspend(&self) -> io::Result<()>;

    fn resume(&self) -> io::Result<()>;

    /// For a suspended process that is about to exit.
    fn leave(&self) -> io::Result<()> {
        Ok(())
    }

    /// Asks the launcher to end the job with `code`. The caller should flush its output before, and exit after.
    fn abort(&self, code: i32);
}

impl dyn Manager {
    pub fn appnum(&self) -> Option<usize> {
        self.place().appnum
    }

    pub fn universe_size(&self) -> Option<usize> {
        self.place().universe_size
    }

    pub fn launcher(&self) -> Option<Launcher> {
        self.place().launcher
    }
}

/// Connects to the launcher that the environment names. Call it once in a process, and keep the result.
///
/// Gives `None` if no launcher started this process, and also in a program that an initialised rank started.
pub fn connect(pmix_library: Option<&Path>) -> io::Result<Option<Box<dyn Manager>>> {
    Ok(if offers_pmi() {
        Client::from_environment()?.map(|client| Box::new(client) as _)
    } else if offers_pmix() {
        Pmix::connect(pmix_library)?.map(|pmix| Box::new(pmix) as _)
    } else {
        None
    })
}

fn offers_pmi() -> bool {
    env::var_os("PMI_FD").or(env::var_os("PMI_PORT")).is_some()
}

fn offers_pmix() -> bool {
    env::var_os("PMIX_NAMESPACE").is_some()
}

/// Whether the environment names a launcher to connect to.
pub fn has_launcher() -> bool {
    offers_pmi() || offers_pmix()
}

/// If a launcher says that it has started several processes: this one's number, and a warning for when they are alone.
fn among_several() -> Option<(usize, String)> {
    const MPIEXEC: &str = "start it with Skein's mpiexec";
    let launchers = [
        ("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "give srun --mpi=pmi2 or --mpi=pmix"),
        ("mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", MPIEXEC),
        ("the launcher", "PMI_RANK", "PMI_SIZE", MPIEXEC),
    ];
    let number = |name| env::var(name).ok()?.trim().parse::<usize>().ok();
    let told = launchers.into_iter().filter_map(|(launcher, rank, size, remedy)| {
        let size = number(size).filter(|&size| size > 1)?;
        let warning = format!(
            "{launcher} started {size} processes without PMI or PMIx, so each is a separate job of one rank; \
             for one job, {remedy}"
        );
        Some((number(rank)?, warning))
    });
    told.min_by_key(|&(rank, _)| rank)
}

/// This process's number, if a launcher has started it as one of several, with or without a protocol.
pub fn place_among_several() -> Option<usize> {
    among_several().map(|(rank, _)| rank)
}

/// A warning for the first of several processes that a launcher started with no way to find each other.
pub fn lone_launch_warning() -> Option<String> {
    among_several().filter(|&(rank, _)| rank == 0 && !has_launcher()).map(|(_, warning)| warning)
}
