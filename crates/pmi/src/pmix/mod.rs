//! A process's end of PMIx, through the site's libpmix, which is loaded only under a launcher that needs it.

mod abi;
mod spawn;

use std::env;
use std::ffi::{CStr, CString};
use std::io::{self, ErrorKind};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::libc::free;

use self::abi::{Datum, Functions, Info, Proc, Published, Value};
use crate::channel::{Idle, is_same_user};
use crate::manager::{Manager, Place};
use crate::mapping::Mapping;
use crate::own_threads::errand;
use crate::spawn::Program;
use crate::undisturbed;
use crate::wire::escape;

const LIBRARY: &str = "libpmix.so.2";

/// Carries a parent's note to the job that it spawns.
const NOTE_VARIABLE: &str = "SKEIN__PARENT";

const NOTICE_KEY: &str = "notice";

pub struct Pmix {
    call: Functions,
    me: Proc,
    place: Place,
    /// Whether the job's last fence is over. A server counts a client that finalises out of a fence that others are in.
    is_past_fences: AtomicBool,
    is_finalized: AtomicBool,
    /// Shows that this process holds the rank.
    _claim: Option<UnixListener>,
}

impl Pmix {
    /// `None` in a program that an initialised rank started, which inherits the rank's variables.
    pub fn connect(library: Option<&Path>) -> io::Result<Option<Self>> {
        let claim = claim_address()?;
        let _claim = match UnixListener::bind_addr(&claim) {
            Err(why) if why.kind() == ErrorKind::AddrInUse && is_ours(&claim) => return Ok(None),
            outcome => outcome.ok(),
        };
        let mut me = Proc::BLANK;
        let call = undisturbed(|| {
            let call = Functions::load(library.unwrap_or(LIBRARY.as_ref())).map_err(|why| {
                io::Error::other(format!(
                    "it speaks PMIx, but libpmix cannot be loaded ({why}); install it (Debian: libpmix2), name it in \
                     SKEIN_PMIX_LIBRARY, or start the job with mpiexec or srun --mpi=pmi2"
                ))
            })?;
            // SAFETY: `me` is there to be filled in.
            call.check("PMIx_Init", unsafe { (call.init)(&mut me, null(), 0) }).map(|()| call)
        })?;
        let (place, is_past_fences, is_finalized) = Default::default();
        let pmix = Self { call, me, place, is_past_fences, is_finalized, _claim };
        let size = pmix.number(abi::WILDCARD, c"pmix.job.size").filter(|&size| size > me.rank as usize);
        let place = Place {
            rank: me.rank as usize,
            size: size.ok_or_else(|| io::Error::other("its PMIx server does not give the job's size"))?,
            appnum: pmix.number(me.rank, c"pmix.appnum"),
            universe_size: pmix.number(abi::WILDCARD, c"pmix.univ.size"),
            is_spawned: env::var_os(NOTE_VARIABLE).is_some(),
            launcher: None,
        };
        Ok(Some(Self { place, ..pmix }))
    }

    fn get(&self, rank: u32, key: &CStr, directives: &[Info]) -> Result<Option<Datum>, abi::Status> {
        let (owner, mut value) = (Proc { rank, ..self.me }, null_mut());
        let info = if directives.is_empty() { null() } else { directives.as_ptr() };
        // SAFETY: the arguments outlive the call, which on success gives away a value from `malloc`.
        unsafe {
            match errand(|| (self.call.get)(&owner, key.as_ptr(), info, directives.len(), &mut value)) {
                abi::SUCCESS if value.is_null() => Ok(None),
                abi::SUCCESS => {
                    let datum = value.read().take();
                    free(value.cast());
                    Ok(datum)
                }
                status => Err(status),
            }
        }
    }

    /// A fact that came with the job, if it did. This asks no server.
    fn told(&self, rank: u32, key: &CStr) -> Option<Datum> {
        self.get(rank, key, &[Info::new(c"pmix.optional", Value::TRUE)]).ok()?
    }

    fn number(&self, rank: u32, key: &CStr) -> Option<usize> {
        self.told(rank, key)?.number()
    }

    /// The map from the lists of each node's ranks, if they name every rank once.
    fn resolve(&self) -> Option<Mapping> {
        let mut names = null();
        // SAFETY: on success it gives away a string.
        let names = unsafe {
            let status = (self.call.resolve_nodes)(&self.me.namespace, &mut names);
            abi::take_string(names).filter(|_| status == abi::SUCCESS)?
        };
        let mut nodes = vec![None; self.place.size];
        for (name, node) in names.split(|&byte| byte == b',').zip(0..) {
            for rank in self.ranks_on(&CString::new(name).ok()?)? {
                if nodes.get_mut(rank as usize)?.replace(node).is_some() {
                    return None;
                }
            }
        }
        nodes.into_iter().collect()
    }

    fn ranks_on(&self, node: &CStr) -> Option<Vec<u32>> {
        let (mut procs, mut count) = (null_mut(), 0);
        // SAFETY: on success it gives away an array of `count` from `malloc`.
        unsafe {
            let status = (self.call.resolve_peers)(node.as_ptr(), &self.me.namespace, &mut procs, &mut count);
            let ranks = (status == abi::SUCCESS).then(|| (0..count).map(|index| (*procs.add(index)).rank).collect());
            free(procs.cast());
            ranks
        }
    }
}

impl Manager for Pmix {
    fn place(&self) -> &Place {
        &self.place
    }

    fn job_name(&self) -> Vec<u8> {
        self.me.namespace.iter().copied().take_while(|&letter| letter != 0).collect()
    }

    /// `pmix.nodeid` is not used: some pairs of client and server give it wrong.
    fn mapping(&self) -> io::Result<Option<Mapping>> {
        if self.number(abi::WILDCARD, c"pmix.local.size") == Some(self.place.size) {
            return Ok(Some(Mapping::single()));
        }
        let text = self.told(abi::WILDCARD, c"pmix.anlmap").and_then(Datum::bytes);
        Ok(text
            .and_then(|text| Mapping::parse(str::from_utf8(&text).ok()?, self.place.size))
            .or_else(|| self.resolve()))
    }

    fn share(&self, key: &str, value: &[u8]) -> io::Result<()> {
        let key = own_key(key.as_bytes())?;
        // SAFETY: it copies the key and the value.
        self.call.check("PMIx_Put", unsafe { (self.call.put)(abi::GLOBAL, key.as_ptr(), &Value::bytes(value)) })
    }

    /// The values are brought to every node's server, so that a later fetch does not depend on their owner's node.
    fn fence(&self) -> io::Result<()> {
        // SAFETY: it takes no arguments.
        self.call.check("PMIx_Commit", unsafe { (self.call.commit)() })?;
        let (job, collect) = (Proc { rank: abi::WILDCARD, ..self.me }, Info::new(c"pmix.collect", Value::TRUE));
        // SAFETY: each list has one item.
        self.call.check("PMIx_Fence", errand(|| unsafe { (self.call.fence)(&job, 1, &collect, 1) }))
    }

    fn fetch(&self, rank: usize, key: &str) -> io::Result<Option<Vec<u8>>> {
        match self.get(rank as u32, &own_key(key.as_bytes())?, &[]) {
            Ok(datum) => Ok(datum.and_then(Datum::bytes)),
            Err(abi::NOT_FOUND) => Ok(None),
            Err(status) => self.call.check("PMIx_Get", status).map(|()| None),
        }
    }

    fn post(&self, notice: &[u8]) -> io::Result<bool> {
        self.share(NOTICE_KEY, notice)?;
        // SAFETY: it takes no arguments.
        self.call.check("PMIx_Commit", unsafe { (self.call.commit)() }).and(Ok(true))
    }

    /// The server fetches it from the rank's node, and holds the request for a time if the rank has committed nothing.
    fn read_notice(&self, rank: usize, may_wait: bool) -> io::Result<Option<Vec<u8>>> {
        let at_once = [Info::new(c"pmix.immediate", Value::TRUE)];
        match self.get(rank as u32, &own_key(NOTICE_KEY.as_bytes())?, if may_wait { &[] } else { &at_once }) {
            Ok(datum) => Ok(datum.and_then(Datum::bytes)),
            Err(abi::NOT_FOUND | abi::TIMEOUT) => Ok(None),
            Err(status) => self.call.check("PMIx_Get", status).map(|()| None),
        }
    }

    fn any(&self, key: &str, answer: bool, mates: &[usize]) -> io::Result<bool> {
        self.share(key, &[answer.into()])?;
        self.fence()?;
        self.is_past_fences.store(true, Relaxed);
        mates.iter().try_fold(false, |found, &mate| Ok(found || self.fetch(mate, key)?.is_some_and(|said| said == [1])))
    }

    fn spawn(&self, programs: &[Program], note: &str, idle: Idle) -> io::Result<()> {
        errand(|| spawn::spawn(&self.call, programs, &format!("{NOTE_VARIABLE}={note}"), idle))
    }

    fn parent_note(&self) -> io::Result<Option<Vec<u8>>> {
        Ok(env::var_os(NOTE_VARIABLE).map(OsStringExt::into_vec))
    }

    fn publish(&self, service: &[u8], port: &[u8]) -> io::Result<bool> {
        // Not every server refuses a second value for a key.
        if self.lookup(service).is_ok_and(|port| port.is_some()) {
            return Ok(false);
        }
        let port = CString::new(port)?;
        let item = Info::new(&own_key(service)?, Value::string(&port));
        // SAFETY: the list has one item, which is copied.
        match errand(|| unsafe { (self.call.publish)(&item, 1) }) {
            abi::DUPLICATE_KEY => Ok(false),
            status => self.call.check("PMIx_Publish", status).map(|()| true),
        }
    }

    fn lookup(&self, service: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut published = Published::wanted(&own_key(service)?);
        // SAFETY: the list has one item, whose value is given away or stays blank.
        let (status, port) =
            errand(|| unsafe { ((self.call.lookup)(&mut published, 1, null(), 0), published.value.take()) });
        match status {
            abi::NOT_FOUND => Ok(None),
            _ => self.call.check("PMIx_Lookup", status).map(|()| port.and_then(Datum::bytes)),
        }
    }

    fn unpublish(&self, service: &[u8]) -> io::Result<bool> {
        let key = own_key(service)?;
        // SAFETY: the list ends in a null.
        match errand(|| unsafe { (self.call.unpublish)([key.as_ptr(), null()].as_ptr(), null(), 0) }) {
            abi::NOT_FOUND => Ok(false),
            status => self.call.check("PMIx_Unpublish", status).map(|()| true),
        }
    }

    fn suspend(&self) -> io::Result<()> {
        if self.place.size == 1 || self.is_past_fences.load(Relaxed) { self.leave() } else { Ok(()) }
    }

    fn leave(&self) -> io::Result<()> {
        if self.is_finalized.swap(true, Relaxed) {
            return Ok(());
        }
        // SAFETY: the list is empty.
        self.call.check("PMIx_Finalize", undisturbed(|| unsafe { (self.call.finalize)(null(), 0) }))
    }

    fn resume(&self) -> io::Result<()> {
        if !self.is_finalized.swap(false, Relaxed) {
            return Ok(());
        }
        let mut me = Proc::BLANK;
        // SAFETY: `me` is there to be filled in.
        self.call.check("PMIx_Init", undisturbed(|| unsafe { (self.call.init)(&mut me, null(), 0) }))
    }

    fn abort(&self, code: i32) {
        // SAFETY: an empty list means the whole job. If the call fails, there is nothing left to ask.
        unsafe { (self.call.abort)(code, c"a rank ended the job".as_ptr(), null(), 0) };
    }
}

/// Keys that start with `pmix` are reserved, so ours have a prefix.
fn own_key(key: &[u8]) -> io::Result<CString> {
    let key = format!("skein.{}", escape(key));
    if key.len() >= abi::KEY_BYTES {
        return Err(io::Error::other(format!(
            "the name is too long for PMIx, whose keys take {} bytes",
            abi::KEY_BYTES
        )));
    }
    Ok(CString::new(key)?)
}

/// An abstract socket that stands for this rank of this launcher's job.
fn claim_address() -> io::Result<SocketAddr> {
    let place = ["PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_URI2"].map(|name| env::var_os(name).unwrap_or_default());
    let digest = crate::digest(&place.each_ref().map(|value| value.as_encoded_bytes()));
    SocketAddr::from_abstract_name(format!("skein-pmix-{digest:016x}"))
}

fn is_ours(claim: &SocketAddr) -> bool {
    UnixStream::connect_addr(claim).is_ok_and(|holder| is_same_user(&holder))
}
