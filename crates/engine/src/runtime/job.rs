//! This process's place in its job, as the launcher tells it. Without a launcher it is a job of one rank.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use skein_pmi::Manager;

use super::layout::Layout;
use super::{report, route, singleton};
use crate::base::error::{Error, Result};
use crate::error;
use crate::sys::cma;

/// The longest pause between two questions for a notice.
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

static JOB: OnceCell<Job> = OnceCell::new();
static CROWDED: AtomicBool = AtomicBool::new(false);
static AGREED_CROWDED: AtomicBool = AtomicBool::new(false);
static RANKS_PER_CPU: AtomicU32 = AtomicU32::new(0);

pub struct Job {
    pub rank: usize,
    pub size: usize,
    client: OnceCell<Box<dyn Manager>>,
    layout: OnceCell<Layout>,
    route: OnceCell<IpAddr>,
    fetches: AtomicU64,
    has_signed_off: AtomicBool,
}

/// Whether the machine's ranks outnumber its CPUs. It is a hint for waiting, and may differ between ranks.
#[inline]
pub fn is_crowded() -> bool {
    CROWDED.load(Relaxed)
}

/// Like [`is_crowded`], but as `MPI_Init` found it, and so equal on the node's ranks in the world model.
pub fn is_agreed_crowded() -> bool {
    AGREED_CROWDED.load(Relaxed)
}

pub fn set_agreed_crowded(crowded: bool) {
    AGREED_CROWDED.store(crowded, Relaxed);
}

/// Records what was found out about the machine, unless a setting overrules it.
pub fn set_crowded(crowded: bool) {
    CROWDED.store(skein_settings::get().transport.crowded.unwrap_or(crowded), Relaxed);
}

/// About how many of the job's ranks take turns on each CPU of this host. It is zero if they need not.
pub fn ranks_per_cpu() -> u32 {
    RANKS_PER_CPU.load(Relaxed)
}

pub fn set_ranks_per_cpu(ranks: usize) {
    RANKS_PER_CPU.store(ranks as u32, Relaxed);
}

impl Job {
    /// Connects to the launcher, the first time that it is called.
    pub fn join() -> Result<&'static Self> {
        JOB.get_or_try_init(|| {
            let client = skein_pmi::connect(skein_settings::get().startup.pmix_library.as_deref()).map_err(lost)?;
            let place = client.as_ref().map(|client| *client.place());
            if let Some(launcher) = place.and_then(|place| place.launcher) {
                cma::allow_descendants_of(launcher.pid as libc::pid_t);
            }
            skein_pmi::lone_launch_warning().into_iter().for_each(report);
            let (rank, size) = place.map_or((0, 1), |place| (place.rank, place.size));
            let client = client.map(OnceCell::with_value).unwrap_or_default();
            let (layout, route, fetches, has_signed_off) = Default::default();
            Ok(Self { rank, size, client, layout, route, fetches, has_signed_off })
        })
    }

    /// The job, once it has been joined.
    pub fn get() -> Option<&'static Self> {
        JOB.get()
    }

    /// The connection to the launcher, if there is one.
    pub fn client(&self) -> Option<&(dyn Manager + 'static)> {
        self.client.get().map(Box::as_ref)
    }

    /// The same for a service that needs a launcher. A program that was started alone gets one now.
    pub fn launcher(&self) -> io::Result<&(dyn Manager + 'static)> {
        self.client.get_or_try_init(|| Ok(Box::new(singleton::start_launcher()?))).map(Box::as_ref)
    }

    /// The launcher, unless this rank has nobody to exchange anything with.
    fn go_between(&self) -> Option<&dyn Manager> {
        self.client().filter(|_| self.size > 1)
    }

    /// Stores a value, which the other ranks can fetch after the next fence.
    pub fn share(&self, key: &str, value: &[u8]) -> Result {
        self.go_between().map_or(Ok(()), |client| client.share(key, value).map_err(lost))
    }

    /// A barrier through the launcher, for use before messages can be sent.
    pub fn fence(&self) -> Result {
        self.go_between().map_or(Ok(()), |client| client.fence().map_err(lost))
    }

    /// What another rank shared. This makes no progress and takes no lock of ours, so it may be called in the lane.
    pub fn fetch(&self, rank: usize, key: &str) -> Result<Vec<u8>> {
        self.fetches.fetch_add(1, Relaxed);
        let value = self.go_between().map_or(Ok(None), |client| client.fetch(rank, key).map_err(lost))?;
        value.ok_or_else(|| {
            error!(Other, "rank {rank} gave no {key}; does it run another MPI library, or have another SKEIN_NODE_MAP?")
        })
    }

    /// How many values and notices this process has asked the launcher for.
    pub fn fetches(&self) -> u64 {
        self.fetches.load(Relaxed)
    }

    /// Stores this rank's one notice, which needs no fence. Gives `false` if the launcher cannot.
    pub fn post(&self, notice: &[u8]) -> Result<bool> {
        self.go_between().map_or(Ok(true), |client| client.post(notice).map_err(lost))
    }

    /// Whether another rank of this host has posted its notice.
    pub fn has_posted(&self, rank: usize) -> bool {
        self.go_between().is_some_and(|client| client.read_notice(rank, false).is_ok_and(|notice| notice.is_some()))
    }

    /// Waits for another rank's notice, while it `is_needed`. Like [`Job::fetch`], it may be called in the lane.
    pub fn await_notice(&self, rank: usize, is_needed: impl Fn() -> bool) -> Result<Option<Vec<u8>>> {
        let (client, start) = (self.go_between().expect("there is another rank"), Instant::now());
        let mut has_ended = false;
        while is_needed() {
            self.fetches.fetch_add(1, Relaxed);
            match client.read_notice(rank, true).map_err(lost)? {
                Some(notice) => return Ok(Some(notice)),
                None if has_ended => return Err(error!(Other, "rank {rank} has exited without starting MPI")),
                None => has_ended = client.has_ended(rank).map_err(lost)?,
            }
            std::thread::sleep(LONGEST_PAUSE.min(start.elapsed() / 4));
        }
        Ok(None)
    }

    /// A number that all ranks give this job, and no other job has. A job of one rank needs no common one.
    pub fn common_name(&self) -> Option<u64> {
        super::deaths::job_name().or_else(|| self.go_between().map(|client| super::digest(&[&client.job_name()])))
    }

    /// Shares a value and fences. Where that takes no more time, it also gives all ranks' values.
    pub fn publish(&self, key: &str, value: &[u8]) -> Result<Vec<Vec<u8>>> {
        match self.go_between().map_or(Ok(None), |client| client.gather(value).map_err(lost))? {
            Some(values) => Ok(values),
            None => self.share(key, value).and_then(|()| self.fence()).map(|()| Vec::new()),
        }
    }

    /// A fence that also tells whether any rank of this host gave `true`.
    pub fn any_mate(&self, key: &str, answer: bool) -> Result<bool> {
        self.go_between().map_or(Ok(answer), |client| client.any(key, answer, &self.layout().mates).map_err(lost))
    }

    /// Finds out where the ranks are. If the launcher has no map, all ranks must call this.
    pub fn explore(&self) -> Result<&Layout> {
        self.layout.get_or_try_init(|| Layout::learn(self))
    }

    /// Finds the route between the ranks' hosts. That is surer `together`, with all ranks making the same call.
    pub fn find_route(&self, together: bool) -> Result {
        let is_ours = self.client().is_some_and(|client| client.launcher().is_some());
        let route = match self.layout().second_host {
            _ if is_ours => std::env::var(skein_pmi::ROUTE_VARIABLE).ok().and_then(|text| text.parse().ok()),
            Some(second) if together => route::agree(self, &self.layout().mates, second)?,
            Some(_) => route::guess(),
            None => None,
        };
        route.into_iter().for_each(|route| self.note_route(route));
        Ok(())
    }

    /// Only after [`Job::explore`].
    pub fn layout(&self) -> &Layout {
        self.layout.get().expect("the library is initialised")
    }

    /// The layout, if it has been found out.
    pub fn explored(&self) -> Option<&Layout> {
        self.layout.get()
    }

    /// This host's address on a network that the other hosts reach. It is the loopback address until there are others.
    pub fn route_hint(&self) -> Option<IpAddr> {
        self.route().or(self.layout().second_host.is_none().then_some(Ipv4Addr::LOCALHOST.into()))
    }

    /// The same, if it has been found out.
    pub fn route(&self) -> Option<IpAddr> {
        self.route.get().copied()
    }

    /// Takes `address` as the route, unless there is one.
    pub fn note_route(&self, address: IpAddr) {
        self.route.get_or_init(|| address);
    }

    /// Counts the machine as crowded if it is so with that many processes of other jobs.
    pub fn note_company(&self, outsiders: usize) {
        let told = self.client().and_then(|client| client.launcher()).map(|launcher| launcher.cpus);
        let cpus = told.or_else(|| std::thread::available_parallelism().map(usize::from).ok());
        set_crowded(is_crowded() || cpus.is_some_and(|cpus| self.layout().mates.len() + outsiders > cpus));
    }

    /// Tells the launcher whether this process, of the job called `own`, is connected to the job called `other`.
    pub fn note_tie(&self, own: u64, other: u64, is_tied: bool) -> Result {
        self.client().map_or(Ok(()), |client| client.note_tie(own, other, is_tied).map_err(lost))
    }

    /// Lets this process end in any way without harm to the others, until it signs on again.
    pub fn sign_off(&self) -> Result {
        self.has_signed_off.store(true, Relaxed);
        self.client().map_or(Ok(()), |client| client.suspend().map_err(lost))
    }

    pub(super) fn has_signed_off(&self) -> bool {
        self.has_signed_off.load(Relaxed)
    }

    /// Waits until every rank of the job has called this or has died, and calls `idle` meanwhile.
    pub fn await_living(&self, mut idle: impl FnMut() -> bool) -> Result {
        self.client().map_or(Ok(()), |client| client.await_living(Some(&mut idle)).map_err(lost))
    }

    pub fn sign_on_again(&self) -> Result {
        self.has_signed_off.store(false, Relaxed);
        self.client().map_or(Ok(()), |client| client.resume().map_err(lost))
    }

    /// For a process that has signed off and is about to exit.
    pub fn leave(&self) -> Result {
        self.client().map_or(Ok(()), |client| client.leave().map_err(lost))
    }
}

pub(super) fn lost(why: io::Error) -> Error {
    error!(Other, "cannot talk to the launcher: {why}")
}
