//! Reading and changing an info object. Each function that may miss its key returns the call's flag.

use std::env;
use std::ffi::{OsString, c_char, c_int};

use skein_engine::base::error::Result;
use skein_engine::base::info::{Info, InfoObject};
use skein_engine::{error, runtime};

use crate::args::{Out, OutText, array, scalar, text};
use crate::flavor::*;

pub fn delete(info: &InfoObject, key: &[u8]) -> Result {
    let missing = || error!(InfoNokey, "key is \"{}\", which the info object does not have", key.escape_ascii());
    info.lock().remove(key).then_some(()).ok_or_else(missing)
}

/// `length` does not count the terminator.
pub unsafe fn get(info: &InfoObject, key: &[u8], length: usize, value: OutText) -> Result<bool> {
    // SAFETY: the standard demands room for the terminator too.
    info.lock().bytes(key).map_or(Ok(false), |found| unsafe { value.put(found, length + 1) }.and(Ok(true)))
}

/// `capacity` counts the terminator, and receives what the whole value needs.
pub unsafe fn get_string(info: &InfoObject, key: &[u8], capacity: Out<c_int>, value: OutText) -> Result<bool> {
    let room = scalar::natural(capacity.name(), capacity.get())?;
    let info = info.lock();
    let Some(found) = info.bytes(key) else { return Ok(false) };
    // SAFETY: the user stated the capacity.
    unsafe { value.put(found, room) }?;
    capacity.put(found.len() + 1).and(Ok(true))
}

pub fn get_length(info: &InfoObject, key: &[u8], length: Out<c_int>) -> Result<bool> {
    info.lock().bytes(key).map_or(Ok(false), |found| length.put(found.len()).and(Ok(true)))
}

pub unsafe fn nth_key(info: &InfoObject, n: usize, key: OutText) -> Result {
    let info = info.lock();
    let found = info.nth_key(n).ok_or_else(|| error!(Arg, "n is {n}, but there are {} keys", info.len()))?;
    // SAFETY: the standard demands room for the longest key.
    unsafe { key.put(found, MPI_MAX_INFO_KEY) }.map(drop)
}

/// How this process was started (MPI 4.1 §11.2.1), given its command line. It is the same before and after `MPI_Init`.
pub fn environment(mut words: impl Iterator<Item = Vec<u8>>) -> Info {
    let (command, arguments) = (words.next(), words.collect::<Vec<_>>());
    let hints = [
        ("command", command),
        ("argv", (!arguments.is_empty()).then(|| arguments.join(&b' '))),
        ("maxprocs", env::var_os("PMI_SIZE").map(OsString::into_encoded_bytes)),
        ("mpi_initial_errhandler", Some(skein_settings::get().startup.initial_errhandler.word().into())),
        ("host", Some(runtime::host_name().into())),
        ("arch", Some(env::consts::ARCH.into())),
        ("wdir", env::current_dir().ok().map(|folder| folder.into_os_string().into_encoded_bytes())),
    ];
    let fitting =
        |(key, value): (_, Option<Vec<u8>>)| Some((key, value.filter(|value| value.len() < MPI_MAX_INFO_VAL)?));
    hints.into_iter().filter_map(fitting).collect()
}

/// `MPI_Info_create_env`. Without arguments it takes the process's own.
pub unsafe fn environment_of(argc: c_int, argv: *mut *mut c_char) -> Result<Info> {
    if argc == 0 || argv.is_null() {
        return Ok(environment(env::args_os().map(OsString::into_encoded_bytes)));
    }
    // SAFETY: the user passes `argc` strings.
    let words = unsafe {
        let words = array::read("argv", argv, scalar::natural("argc", argc)?)?;
        words.iter().map(|&word| text::bytes("an element of argv", word).map(Vec::from)).collect::<Result<Vec<_>>>()
    };
    Ok(environment(words?.into_iter()))
}
