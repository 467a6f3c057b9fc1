//! Handing a buffer for buffered sends back to the user.

use std::ffi::c_void;
use std::ptr;

use skein_engine::base::error::Result;
use skein_engine::pt2pt::buffered::{Attachment, Pool};

use crate::args::out::OrUndefined;
use crate::flavor::*;

/// The address and size that were attached. With no buffer, they are null and zero.
pub fn detach(pool: &Pool) -> Result<(*mut c_void, OrUndefined)> {
    let (address, size) = match pool.detach()? {
        Some(Attachment::Memory { address, size }) => (address, size),
        Some(Attachment::Automatic) => (MPI_BUFFER_AUTOMATIC, 0),
        None => (0, 0),
    };
    Ok((ptr::with_exposed_provenance_mut(address), OrUndefined(Some(size))))
}
