//! Work that goes along with a request of any kind, from whichever call starts, completes or frees it.

use std::sync::Arc;

use super::Request;
use super::entry::Extension;
use super::status::Status;
use crate::base::error::Result;

/// It is dropped when its request ends, which for a freed one is inside the lane, as the operation completes.
pub trait Escort: Send + Sync + 'static {
    /// A persistent request is about to start.
    fn starting(&self);

    /// A call is about to report that the request is complete. Several may do so.
    fn completed(&self);
}

struct Escorted<E> {
    inner: Option<Arc<dyn Extension>>,
    escort: E,
}

impl<E: Escort> Extension for Escorted<E> {
    fn start(&self, request: Request) -> Result {
        self.escort.starting();
        self.inner.as_ref().expect("a persistent request has an extension").start(request)
    }

    fn cancel(&self, request: Request) -> Result {
        self.inner.as_ref().map_or(Ok(()), |inner| inner.cancel(request))
    }

    fn query(&self, status: &mut Status) -> Result {
        let outcome = self.inner.as_ref().map_or(Ok(()), |inner| inner.query(status));
        self.escort.completed();
        outcome
    }

    fn free(&self) -> Result {
        self.inner.as_ref().map_or(Ok(()), |inner| inner.free())
    }
}

impl Request {
    /// Gives the request an escort, which is dropped at once if the operation has ended already. From then on
    /// [`Request::extension`] finds nothing.
    pub fn escort(self, escort: impl Escort) {
        self.lane().with(|lane| {
            if let Some(entry) = lane.entries.find(self).filter(|_| !self.is_constant()) {
                entry.extension = Some(Arc::new(Escorted { inner: entry.extension.take(), escort }));
            }
        });
    }
}
