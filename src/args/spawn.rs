//! The arguments of dynamic processes. Most count only at the root, so the engine asks for them there.

use std::ffi::{c_char, c_int};

use skein_engine::base::error::{Class, Result};
use skein_engine::base::info::Info;
use skein_engine::construct::comm::require_intra;
use skein_engine::construct::dynamic::spawn::Command;
use skein_engine::error;
use skein_engine::object::Comm;

use super::{Lazy, array, info, pt2pt, scalar, text};
use crate::flavor::*;

/// The root of a call that needs an intracommunicator.
pub fn root(name: &str, root: c_int, comm: &Comm) -> Result<usize> {
    let size = require_intra(comm)?.size();
    let rank = usize::try_from(root).ok().filter(|&rank| rank < size);
    rank.ok_or_else(|| pt2pt::no_such_rank(Class::Root, name, root, comm))
}

/// A port's name that `MPI_Lookup_name` will be able to return.
pub unsafe fn port_name<'call>(name: &str, port: *const c_char) -> Result<&'call [u8]> {
    // SAFETY: the caller's promise.
    match unsafe { text::bytes(name, port) }? {
        port if (1..MPI_MAX_PORT_NAME).contains(&port.len()) => Ok(port),
        port => Err(error!(Port, "{name} has {} characters, not 1 to {}", port.len(), MPI_MAX_PORT_NAME - 1)),
    }
}

pub unsafe fn port_and_hints<'call>(port: Lazy<*const c_char>, hints: Lazy<MPI_Info>) -> Result<(&'call [u8], Info)> {
    // SAFETY: the caller's promise.
    Ok((unsafe { text::bytes(port.name, port.raw) }?, info::hints(hints.name, hints.raw)?))
}

/// The arguments of `MPI_Comm_spawn`.
pub unsafe fn single<'call>(
    command: Lazy<*const c_char>,
    argv: *mut *mut c_char,
    maxprocs: Lazy<c_int>,
    hints: Lazy<MPI_Info>,
) -> Result<Vec<Command<'call>>> {
    Ok(vec![Command {
        // SAFETY: the caller's promise.
        command: unsafe { text::bytes(command.name, command.raw) }?,
        // SAFETY: the same.
        arguments: unsafe { words(argv) },
        count: scalar::natural(maxprocs.name, maxprocs.raw)?,
        info: info::hints(hints.name, hints.raw)?,
    }])
}

/// The arguments of `MPI_Comm_spawn_multiple`.
pub unsafe fn multiple<'call>(
    count: c_int,
    commands: *mut *mut c_char,
    argvs: *mut *mut *mut c_char,
    maxprocs: *const c_int,
    hints: *const MPI_Info,
) -> Result<Vec<Command<'call>>> {
    let count = usize::try_from(count)
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| error!(Arg, "count is {count}, but must be positive"))?;
    // SAFETY: the caller promises arrays of that length, and strings in them.
    unsafe {
        let commands = array::read("array_of_commands", commands, count)?;
        let maxprocs = array::read("array_of_maxprocs", maxprocs, count)?;
        let hints = array::read("array_of_info", hints, count)?;
        let command = |at: usize| {
            Ok(Command {
                command: text::bytes(&format!("array_of_commands[{at}]"), commands[at])?,
                arguments: if argvs.is_null() { Vec::new() } else { words(argvs.add(at).read()) },
                count: scalar::natural(&format!("array_of_maxprocs[{at}]"), maxprocs[at])?,
                info: info::hints(&format!("array_of_info[{at}]"), hints[at])?,
            })
        };
        (0..count).map(command).collect()
    }
}

/// The strings before the first null pointer. `MPI_ARGV_NULL` has none.
unsafe fn words<'call>(argv: *mut *mut c_char) -> Vec<&'call [u8]> {
    // SAFETY: the caller promises that the list ends in a null pointer.
    (0..)
        .take_while(|_| !argv.is_null())
        .map_while(|at| unsafe { text::bytes("argv", argv.add(at).read()) }.ok())
        .collect()
}
