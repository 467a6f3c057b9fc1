//! Failures of nonblocking accesses whose requests the program has freed, and so cannot tell it (MPI 4.1 §3.7.3).
//! The next call that vouches for the file's data does that instead.

use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::progress::{Extension, Status};
use crate::sys::sync::Mutex;

/// The first such failure on a file.
#[derive(Default)]
pub(super) struct Unheard(Mutex<Option<Error>>);

impl Unheard {
    /// Gives each failure once.
    pub fn take(&self) -> Result {
        let Some(error) = self.0.lock().take() else { return Ok(()) };
        Err(Error::new(
            error.class(),
            format_args!("an access whose request was freed has failed: {}", error.message()),
        ))
    }
}

/// Goes with a request, and passes its failure on if it ends without a wait or test having seen that.
pub(super) struct Witness {
    failure: Mutex<Option<Error>>,
    unheard: Arc<Unheard>,
}

impl Witness {
    pub fn new(unheard: &Arc<Unheard>) -> Arc<Self> {
        Arc::new(Self { failure: Mutex::default(), unheard: unheard.clone() })
    }

    /// It must come before the request completes.
    pub fn note(&self, failure: Option<&Error>) {
        *self.failure.lock() = failure.cloned();
    }
}

impl Extension for Witness {
    fn query(&self, _: &mut Status) -> Result {
        self.note(None);
        Ok(())
    }

    fn free(&self) -> Result {
        if let Some(failure) = self.failure.lock().take() {
            self.unheard.0.lock().get_or_insert(failure);
        }
        Ok(())
    }
}
