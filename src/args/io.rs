//! The arguments of calls on files.
//!
//! In a collective call every rank must return, so most conversions here give the engine their error, not the caller.

use std::ffi::{c_char, c_int};

use skein_engine::base::errhandler::ErrhandlerCell;
use skein_engine::base::error::{Class, Result};
use skein_engine::base::info::Info;
use skein_engine::datatype::Buffer;
use skein_engine::error;
use skein_engine::io::{File, Mode, Whence};

use super::array::Pointer;
use super::handle::{self, Names};
use super::out::Encode;
use super::scalar::{self, Int};
use super::{Lazy, Out, OutStatus, buffer, info, text};
use crate::entry::{Blame, Culprit, Handles, NoFile};
use crate::flavor::*;

impl Names for MPI_File {
    type Object = File;
}

impl Handles for MPI_File {
    fn errhandler(file: &File) -> &ErrhandlerCell {
        &file.errhandler
    }
}

impl Blame for MPI_File {
    fn culprit(self) -> Option<Culprit> {
        handle::find(self).map(Culprit::of::<Self>).or_else(|| NoFile.culprit())
    }
}

/// The error handler of a file or of `MPI_FILE_NULL`.
pub fn errhandler<'call>(name: &str, file: MPI_File) -> Result<&'call ErrhandlerCell> {
    Ok(handle::optional(name, file)?.map_or(NoFile::errhandler(), |file| &file.errhandler))
}

pub unsafe fn data<'call>(
    name: &str,
    address: impl Pointer,
    count: Lazy<impl Int>,
    datatype: Lazy<MPI_Datatype>,
) -> Result<Result<Buffer<'call>>> {
    let (count, datatype) = (scalar::count(count.name, count.raw), buffer::committed(datatype.name, datatype.raw));
    // SAFETY: the caller's promise.
    Ok(count.and_then(|count| unsafe { buffer::buffer(name, address, count, datatype?) }))
}

pub fn hints(name: &str, hints: MPI_Info) -> Result<Result<Info>> {
    Ok(info::hints(name, hints))
}

pub unsafe fn status(name: &str, status: *mut MPI_Status) -> Result<Result<OutStatus>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { OutStatus::new(name, status) })
}

pub unsafe fn place<C: Copy>(name: &'static str, place: *mut C) -> Result<Result<Out<C>>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { Out::new(name, place) })
}

/// The flags of `amode` apart from the three of which it has exactly one.
fn options(mode: &mut Mode) -> [(c_int, &mut bool); 6] {
    [
        (MPI_MODE_CREATE, &mut mode.create),
        (MPI_MODE_EXCL, &mut mode.exclusive),
        (MPI_MODE_DELETE_ON_CLOSE, &mut mode.delete_on_close),
        (MPI_MODE_UNIQUE_OPEN, &mut mode.unique_open),
        (MPI_MODE_SEQUENTIAL, &mut mode.sequential),
        (MPI_MODE_APPEND, &mut mode.append),
    ]
}

pub fn mode(name: &str, amode: c_int) -> Result<Result<Mode>> {
    let (mut mode, mut rest) = (Mode::default(), amode);
    for (bit, flag) in options(&mut mode) {
        (*flag, rest) = (rest & bit != 0, rest & !bit);
    }
    Ok(match rest {
        MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR => {
            Ok(Mode { read: rest != MPI_MODE_WRONLY, write: rest != MPI_MODE_RDONLY, ..mode })
        }
        _ => Err(error!(
            Amode,
            "{name} is {amode}, but needs exactly one of MPI_MODE_RDONLY, _WRONLY and _RDWR, and no unknown flag"
        )),
    })
}

impl Encode<c_int> for Mode {
    fn encode(mut self, _: &str) -> Result<c_int> {
        let access = match (self.read, self.write) {
            (true, true) => MPI_MODE_RDWR,
            (true, false) => MPI_MODE_RDONLY,
            (false, _) => MPI_MODE_WRONLY,
        };
        Ok(options(&mut self).into_iter().fold(access, |amode, (bit, flag)| if *flag { amode | bit } else { amode }))
    }
}

pub fn whence(name: &str, whence: c_int) -> Result<Result<Whence>> {
    Ok(match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(error!(Arg, "{name} is {whence}, not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    })
}

/// `None` is `MPI_DISPLACEMENT_CURRENT`.
pub fn displacement(name: &str, disp: MPI_Offset) -> Result<Result<Option<usize>>> {
    Ok((disp != MPI_DISPLACEMENT_CURRENT).then(|| scalar::non_negative(Class::Arg, name, disp)).transpose())
}

/// The name of a new representation.
pub unsafe fn datarep<'call>(name: &str, datarep: *const c_char) -> Result<&'call str> {
    // SAFETY: the caller's promise.
    match unsafe { text::text(name, datarep) }? {
        datarep if (1..MPI_MAX_DATAREP_STRING).contains(&datarep.len()) => Ok(datarep),
        datarep => Err(error!(Arg, "{name} has {} characters, not 1 to {}", datarep.len(), MPI_MAX_DATAREP_STRING - 1)),
    }
}
