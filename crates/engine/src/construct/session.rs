//! Starting and ending sessions (MPI 4.1 §11.3). Each is a [`Client`] of the runtime, as the world model is.

use super::init::Client;
use super::memory_kinds;
use super::parting::finish_sends;
use crate::base::errhandler::{Errhandler, ErrhandlerCell};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::error;
use crate::object::{Annex, Session};
use crate::pt2pt::buffered::Pool;
use crate::sys::sync::Mutex;

const THREAD_LEVEL: &str = "thread_level";

/// The first is the default.
const THREAD_LEVELS: [&str; 4] =
    ["MPI_THREAD_MULTIPLE", "MPI_THREAD_SERIALIZED", "MPI_THREAD_FUNNELED", "MPI_THREAD_SINGLE"];

/// A session's client, until it is finalised.
type Membership = Mutex<Option<Client>>;

/// `MPI_Session_init`
pub fn init(hints: &Info, errhandler: &Ref<Errhandler>) -> Result<Ref<Session>> {
    let wanted = hints.get(THREAD_LEVEL).unwrap_or(THREAD_LEVELS[0]);
    let Some(level) = THREAD_LEVELS.into_iter().find(|level| level.eq_ignore_ascii_case(wanted)) else {
        return Err(error!(InfoValue, "the hint {THREAD_LEVEL} is {wanted:?}, which is none of {THREAD_LEVELS:?}"));
    };
    let (client, membership) = (Client::acquire()?, Annex::default());
    // Whatever its level, another session may have another thread.
    crate::progress::note_overlapping_calls();
    crate::progress::deputy::note_thread_level(hints.get(THREAD_LEVEL).is_some() && level == "MPI_THREAD_MULTIPLE");
    membership.get_or_init(|| Membership::new(Some(client)));
    let info = Info::from_iter([(THREAD_LEVEL, level), (memory_kinds::KEY, &memory_kinds::granted(hints))]);
    let errhandler = ErrhandlerCell::new(errhandler);
    Ok(Ref::new(Session { errhandler, info, buffer: Annex::default(), client: membership }))
}

/// `MPI_Session_finalize`. Processes may end their sessions in any order, so it waits for no other's call. But after
/// the last session the process may exit, and so all that it has sent must have been taken.
pub fn finalize(session: &Session) -> Result {
    Pool::of_session(session).flush()?;
    let client = session.client.get::<Membership>().and_then(|membership| membership.lock().take());
    let client = client.ok_or_else(|| error!(Session, "session has been finalised already"))?;
    let finished = if client.is_last() { finish_sends(|_| true) } else { Ok(()) };
    finished.and(client.release())
}
