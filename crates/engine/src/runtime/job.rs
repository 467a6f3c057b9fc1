//! This process's place in its job, as the launcher tells it. Without a launcher it is a job of one rank.

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use once_cell::sync::OnceCell;
use skein_pmi::Client;

use super::singleton;
use crate::base::error::{Error, Result};
use crate::error;
use crate::sys::cma;

static JOB: OnceCell<Job> = OnceCell::new();
static CROWDED: AtomicBool = AtomicBool::new(false);

pub struct Job {
    pub rank: usize,
    pub size: usize,
    client: OnceCell<Client>,
}

/// Whether the node's ranks outnumber its CPUs. It is a hint for waiting, and may differ between ranks.
#[inline]
pub fn is_crowded() -> bool {
    CROWDED.load(Relaxed)
}

/// Records what was found out about the node, unless a setting overrules it.
pub fn set_crowded(crowded: bool) {
    CROWDED.store(skein_settings::get().transport.crowded.unwrap_or(crowded), Relaxed);
}

impl Job {
    /// Connects to the launcher, the first time that it is called.
    pub fn join() -> Result<&'static Self> {
        JOB.get_or_try_init(|| {
            let client = Client::from_environment().map_err(lost)?;
            if let Some(launcher) = client.as_ref().and_then(Client::launcher) {
                cma::allow_descendants_of(launcher.pid as libc::pid_t);
            }
            let (rank, size) = client.as_ref().map_or((0, 1), |client| (client.rank(), client.size()));
            Ok(Self { rank, size, client: client.map(OnceCell::with_value).unwrap_or_default() })
        })
    }

    /// The job, once it has been joined.
    pub fn get() -> Option<&'static Self> {
        JOB.get()
    }

    /// The connection to the launcher, if there is one.
    pub fn client(&self) -> Option<&Client> {
        self.client.get()
    }

    /// The same for a service that needs a launcher. A program that was started alone gets one now.
    pub fn launcher(&self) -> io::Result<&Client> {
        self.client.get_or_try_init(singleton::start_launcher)
    }

    /// Every rank's `value`, in rank order, exchanged through the launcher. For use before messages can be sent.
    pub fn allgather(&self, value: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.client().map_or_else(|| Ok(vec![value.to_vec()]), |client| client.allgather(value, None).map_err(lost))
    }

    /// One of the ranks that are willing, if any is. All ranks call this, and it is a barrier.
    pub fn volunteer(&self, is_willing: bool) -> Result<Option<usize>> {
        self.client().map_or(Ok(is_willing.then_some(0)), |client| client.volunteer(is_willing).map_err(lost))
    }

    /// Decides whether the node is crowded. All ranks call it: a bound rank sees only its own CPUs.
    pub fn survey_node(&self) -> Result {
        if let Some(launcher) = self.client().and_then(Client::launcher) {
            set_crowded(launcher.ranks > launcher.cpus);
            return Ok(());
        }
        let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap_or_default();
        let mine: Vec<u16> =
            (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).map(|cpu| cpu as u16).collect();
        let lists = self.allgather(bytemuck::cast_slice(&mine))?;
        let all: std::collections::HashSet<_> = lists.iter().flat_map(|list| list.chunks(size_of::<u16>())).collect();
        // The standard library's count is below the mask's only if a cgroup's quota is.
        let quota = std::thread::available_parallelism().map(usize::from).ok().filter(|&cpus| cpus < mine.len());
        set_crowded(self.size > quota.unwrap_or(all.len()));
        Ok(())
    }

    /// Counts the node as crowded if it is so with the processes of other jobs among `peers`, which are indices.
    pub fn note_company(&self, peers: impl Iterator<Item = usize>) {
        let processes = self.size + peers.filter(|&peer| peer >= self.size).count();
        let told = self.client().and_then(Client::launcher).map(|launcher| launcher.cpus);
        let cpus = told.or_else(|| std::thread::available_parallelism().map(usize::from).ok());
        set_crowded(is_crowded() || cpus.is_some_and(|cpus| processes > cpus));
    }

    /// Tells the launcher that this process may exit without harm to the others.
    pub fn sign_off(&self) -> Result {
        self.client().map_or(Ok(()), |client| client.finalize().map_err(lost))
    }

    /// Whether [`Job::sign_on_again`] can follow [`Job::sign_off`].
    pub fn can_sign_on_again(&self) -> bool {
        self.client().is_none_or(|client| client.launcher().is_some())
    }

    pub fn sign_on_again(&self) -> Result {
        self.client().map_or(Ok(()), |client| client.resume().map_err(lost))
    }
}

fn lost(why: io::Error) -> Error {
    error!(Other, "cannot talk to the launcher: {why}")
}
