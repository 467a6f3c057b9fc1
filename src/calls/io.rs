//! Opening and closing files, their views, and users' data representations (MPI 4.1 §14).

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use skein_engine::base::error::{Error, Result};
use skein_engine::base::handle::Ref;
use skein_engine::base::info::Info;
use skein_engine::datatype::{Buffer, Datatype, Predefined};
use skein_engine::error;
use skein_engine::io::{self, Access, Conversion, Direction, File, Mode, NewView, Start};
use skein_engine::object::Comm;
use skein_engine::progress::Status;

use crate::args::scalar::Int;
use crate::args::{Lazy, Out, OutStatus, OutText, buffer, handle, text};
use crate::callback::State;
use crate::entry::NoFile;
use crate::flavor::*;

pub fn read(start: Start, buffer: Result<Buffer>) -> Access {
    Access { direction: Direction::Read, start, buffer }
}

pub fn write(start: Start, buffer: Result<Buffer>) -> Access {
    Access { direction: Direction::Write, start, buffer }
}

/// A rank with no place for its result takes part like one with a bad buffer.
fn needing<'call, T>(access: Access<'call>, place: &Result<T>) -> Access<'call> {
    Access { buffer: access.buffer.and_then(|buffer| place.as_ref().map(|_| buffer).map_err(Error::clone)), ..access }
}

pub fn access_all(file: &File, access: Access, status: Result<OutStatus>) -> Result {
    let bytes = file.access_all(needing(access, &status))?;
    status?.put(Status::of_bytes(bytes))
}

pub fn start_all(file: &Ref<File>, access: Access, request: Result<Out<MPI_Request>>) -> Result {
    let started = file.start_all(needing(access, &request))?;
    request?.put(started)
}

/// The handle is null after a failure.
pub unsafe fn open(
    comm: &Comm,
    name: Lazy<*const c_char>,
    mode: Result<Mode>,
    info: Result<Info>,
    file: Result<Out<MPI_File>>,
) -> Result {
    let file = file.inspect(|file| file.set(MPI_File::null()));
    // SAFETY: the user promises a string.
    let name = file.clone().and(unsafe { text::bytes(name.name, name.raw) });
    let opened = File::open(comm, name.and_then(|name| Ok((name, mode?, info?))), NoFile::errhandler().clone())?;
    file?.put(opened)
}

pub unsafe fn view<'call>(
    displacement: Result<Option<usize>>,
    etype: Lazy<MPI_Datatype>,
    filetype: Lazy<MPI_Datatype>,
    datarep: Lazy<*const c_char>,
) -> Result<NewView<'call>> {
    Ok(NewView {
        displacement: displacement?,
        etype: buffer::committed(etype.name, etype.raw)?,
        filetype: buffer::committed(filetype.name, filetype.raw)?,
        // SAFETY: the user promises a string.
        datarep: unsafe { text::text(datarep.name, datarep.raw) }?,
    })
}

pub unsafe fn get_view(file: &File, datarep: OutText) -> Result<(usize, Ref<Datatype>, Ref<Datatype>)> {
    let (displacement, etype, filetype, name) = file.describe_view()?;
    // SAFETY: the standard demands room for the longest name.
    unsafe { datarep.put(name, MPI_MAX_DATAREP_STRING) }.and(Ok((displacement, etype, filetype)))
}

struct Functions<C> {
    read: Option<ConversionFn<C>>,
    write: Option<ConversionFn<C>>,
    extent: ExtentFn,
    state: State,
}

impl<C: Int> Conversion for Functions<C> {
    fn extent(&self, basic: Predefined) -> Result<usize> {
        let (mut extent, handle) = (0, handle::of(Datatype::predefined(basic)));
        // SAFETY: the user gave the function for this purpose.
        match (unsafe { (self.extent)(handle, &mut extent, self.state.get()) }, extent) {
            (MPI_SUCCESS, 1..) => Ok(extent as usize),
            (MPI_SUCCESS, _) => {
                Err(error!(Conversion, "the datarep's extent function gave {extent} for {}", basic.name()))
            }
            (code, _) => Err(error!(Conversion, "the datarep's extent function returned error code {code}")),
        }
    }

    unsafe fn convert(&self, direction: Direction, user: Buffer, elements: usize, file: *mut u8) -> Result<bool> {
        let Some(function) = (if direction == Direction::Read { self.read } else { self.write }) else {
            return Ok(false);
        };
        let Ok(count) = C::try_from(elements as i64) else {
            return Err(error!(Conversion, "{elements} elements need a datarep from MPI_Register_datarep_c"));
        };
        // SAFETY: the user gave the function for this purpose, and the caller promises the elements.
        let call = |datatype| unsafe {
            function(user.pointer_for_callback().cast(), datatype, count, file.cast(), 0, self.state.get())
        };
        match handle::lend(user.datatype(), call)? {
            MPI_SUCCESS => Ok(true),
            code => Err(error!(Conversion, "the datarep's conversion function returned error code {code}")),
        }
    }
}

pub fn register<C: Int>(
    name: &str,
    read: Option<ConversionFn<C>>,
    write: Option<ConversionFn<C>>,
    extent: ExtentFn,
    state: *mut c_void,
) -> Result {
    io::register_representation(name, Arc::new(Functions { read, write, extent, state: State::new(state) }))
}

pub fn close(file: crate::args::Held<MPI_File>) -> Result {
    let kept = Ref::clone(&file);
    let release = || {
        file.release();
        Ok(())
    };
    super::recovery::free_anyway(kept.close(), || Some(crate::entry::Culprit::of::<MPI_File>(&kept)), release)
}
