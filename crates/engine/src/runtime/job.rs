//! This process's place in its job, as the launcher tells it. Without a launcher it is a job of one rank.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::sync::OnceCell;
use skein_pmi::Manager;

use super::layout::Layout;
use super::{report, route, singleton};
use crate::base::error::{Error, Result};
use crate::error;
use crate::sys::cma;

static JOB: OnceCell<Job> = OnceCell::new();
static CROWDED: AtomicBool = AtomicBool::new(false);
static AGREED_CROWDED: AtomicBool = AtomicBool::new(false);

pub struct Job {
    pub rank: usize,
    pub size: usize,
    client: OnceCell<Box<dyn Manager>>,
    layout: OnceCell<Layout>,
    route: OnceCell<IpAddr>,
}

/// Whether the machine's ranks outnumber its CPUs. It is a hint for waiting, and may differ between ranks.
#[inline]
pub fn is_crowded() -> bool {
    CROWDED.load(Relaxed)
}

/// Like [`is_crowded`], but as start-up found it, and equal on all of the job's ranks on this node.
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
            Ok(Self { rank, size, client, layout: OnceCell::new(), route: OnceCell::new() })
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
        let value = self.go_between().map_or(Ok(None), |client| client.fetch(rank, key).map_err(lost))?;
        value.ok_or_else(|| {
            error!(Other, "rank {rank} gave no {key}; does it run another MPI library, or have another SKEIN_NODE_MAP?")
        })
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

    /// Finds out where the ranks are, and the route between their hosts. All ranks call this.
    pub fn explore(&self) -> Result<&Layout> {
        self.layout.get_or_try_init(|| {
            let layout = Layout::learn(self)?;
            let is_ours = self.client().is_some_and(|client| client.launcher().is_some());
            let route = match layout.second_host {
                Some(second) if !is_ours => route::agree(self, &layout.mates, second)?,
                _ if is_ours => std::env::var(skein_pmi::ROUTE_VARIABLE).ok().and_then(|text| text.parse().ok()),
                _ => None,
            };
            route.into_iter().for_each(|route| self.note_route(route));
            Ok(layout)
        })
    }

    /// Only after [`Job::explore`].
    pub fn layout(&self) -> &Layout {
        self.layout.get().expect("the library is initialised")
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

pub(super) fn lost(why: io::Error) -> Error {
    error!(Other, "cannot talk to the launcher: {why}")
}
