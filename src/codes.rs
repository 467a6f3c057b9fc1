//! Error codes, their classes and their strings (MPI 4.1 §9.4 and §9.5). All of it works before `MPI_Init`.
//!
//! A code of ours is its class with a serial number above it. The serial number finds the error's message for as long
//! as it is among the most recent; after that the code still gives its class. Users' codes lie above
//! `MPI_ERR_LASTCODE`. Open MPI's ABI has no room for serial numbers, so there a code is its class, and finds the latest
//! message of that class.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use skein_engine::base::error::{Class, Error, Result};
use skein_engine::error;
use skein_engine::sys::sync::Mutex;

use crate::flavor::*;

/// The bits of a code that hold its class. MPICH's ABI has the same.
const CLASS_BITS: u32 = 7;
/// The lowest serial number puts a code above every predefined class of every ABI.
const SERIALS: RangeInclusive<c_int> = RangeInclusive::new(8, MPI_ERR_LASTCODE >> CLASS_BITS);
/// How many messages are kept.
const RECENT: usize = 100;

macro_rules! numbers {
    ($($class:ident $number:ident,)*) => {
        /// A class's number in this ABI.
        pub fn number(class: Class) -> c_int {
            match class {
                $(Class::$class => $number,)*
            }
        }
    };
}

numbers! {
    Buffer MPI_ERR_BUFFER, Count MPI_ERR_COUNT, Type MPI_ERR_TYPE, Tag MPI_ERR_TAG, Comm MPI_ERR_COMM,
    Rank MPI_ERR_RANK, Request MPI_ERR_REQUEST, Root MPI_ERR_ROOT, Group MPI_ERR_GROUP, Op MPI_ERR_OP,
    Topology MPI_ERR_TOPOLOGY, Dims MPI_ERR_DIMS, Arg MPI_ERR_ARG, Unknown MPI_ERR_UNKNOWN, Truncate MPI_ERR_TRUNCATE,
    Other MPI_ERR_OTHER, Intern MPI_ERR_INTERN, Pending MPI_ERR_PENDING, InStatus MPI_ERR_IN_STATUS,
    Access MPI_ERR_ACCESS, Amode MPI_ERR_AMODE, Assert MPI_ERR_ASSERT, BadFile MPI_ERR_BAD_FILE, Base MPI_ERR_BASE,
    Conversion MPI_ERR_CONVERSION, Disp MPI_ERR_DISP, DupDatarep MPI_ERR_DUP_DATAREP, FileExists MPI_ERR_FILE_EXISTS,
    FileInUse MPI_ERR_FILE_IN_USE, File MPI_ERR_FILE, InfoKey MPI_ERR_INFO_KEY, InfoNokey MPI_ERR_INFO_NOKEY,
    InfoValue MPI_ERR_INFO_VALUE, Info MPI_ERR_INFO, Io MPI_ERR_IO, Keyval MPI_ERR_KEYVAL, Locktype MPI_ERR_LOCKTYPE,
    Name MPI_ERR_NAME, NoMem MPI_ERR_NO_MEM, NotSame MPI_ERR_NOT_SAME, NoSpace MPI_ERR_NO_SPACE,
    NoSuchFile MPI_ERR_NO_SUCH_FILE, Port MPI_ERR_PORT, Quota MPI_ERR_QUOTA, ReadOnly MPI_ERR_READ_ONLY,
    RmaAttach MPI_ERR_RMA_ATTACH, RmaConflict MPI_ERR_RMA_CONFLICT, RmaRange MPI_ERR_RMA_RANGE,
    RmaShared MPI_ERR_RMA_SHARED, RmaSync MPI_ERR_RMA_SYNC, Service MPI_ERR_SERVICE, Size MPI_ERR_SIZE,
    Spawn MPI_ERR_SPAWN, UnsupportedDatarep MPI_ERR_UNSUPPORTED_DATAREP,
    UnsupportedOperation MPI_ERR_UNSUPPORTED_OPERATION, Win MPI_ERR_WIN, RmaFlavor MPI_ERR_RMA_FLAVOR,
    ProcAborted MPI_ERR_PROC_ABORTED, ValueTooLarge MPI_ERR_VALUE_TOO_LARGE, Session MPI_ERR_SESSION,
    Errhandler MPI_ERR_ERRHANDLER, Abi MPI_ERR_ABI, ProcFailed MPIX_ERR_PROC_FAILED,
    ProcFailedPending MPIX_ERR_PROC_FAILED_PENDING, Revoked MPIX_ERR_REVOKED,
}

macro_rules! meanings {
    ($($class:ident $meaning:literal,)*) => {
        /// Each predefined class, with its string.
        const CLASSES: &[(c_int, &str)] = &[$(($class, concat!($meaning, " (", stringify!($class), ")")),)*];
    };
}

meanings! {
    MPI_SUCCESS "no error",
    MPI_ERR_BUFFER "invalid buffer",
    MPI_ERR_COUNT "invalid count",
    MPI_ERR_TYPE "invalid datatype",
    MPI_ERR_TAG "invalid tag",
    MPI_ERR_COMM "invalid communicator",
    MPI_ERR_RANK "invalid rank",
    MPI_ERR_REQUEST "invalid request",
    MPI_ERR_ROOT "invalid root",
    MPI_ERR_GROUP "invalid group",
    MPI_ERR_OP "invalid operation",
    MPI_ERR_TOPOLOGY "invalid topology",
    MPI_ERR_DIMS "invalid dimensions",
    MPI_ERR_ARG "invalid argument",
    MPI_ERR_UNKNOWN "unknown error",
    MPI_ERR_TRUNCATE "the message is longer than the buffer",
    MPI_ERR_OTHER "an error of no other class",
    MPI_ERR_INTERN "an error inside the library",
    MPI_ERR_PENDING "the request is still pending",
    MPI_ERR_IN_STATUS "the error codes are in the statuses",
    MPI_ERR_ACCESS "permission denied",
    MPI_ERR_AMODE "invalid access mode",
    MPI_ERR_ASSERT "invalid assertion",
    MPI_ERR_BAD_FILE "invalid file name",
    MPI_ERR_BASE "invalid base address",
    MPI_ERR_CONVERSION "a data conversion function failed",
    MPI_ERR_DISP "invalid displacement",
    MPI_ERR_DUP_DATAREP "the data representation exists already",
    MPI_ERR_FILE_EXISTS "the file exists already",
    MPI_ERR_FILE_IN_USE "the file is in use",
    MPI_ERR_FILE "invalid file handle",
    MPI_ERR_INFO_KEY "invalid info key",
    MPI_ERR_INFO_NOKEY "the info object has no such key",
    MPI_ERR_INFO_VALUE "invalid info value",
    MPI_ERR_INFO "invalid info object",
    MPI_ERR_IO "input or output failed",
    MPI_ERR_KEYVAL "invalid keyval",
    MPI_ERR_LOCKTYPE "invalid lock type",
    MPI_ERR_NAME "no such service name",
    MPI_ERR_NO_MEM "out of memory",
    MPI_ERR_NOT_SAME "the ranks of a collective call disagree",
    MPI_ERR_NO_SPACE "no space left",
    MPI_ERR_NO_SUCH_FILE "no such file",
    MPI_ERR_PORT "invalid port name",
    MPI_ERR_QUOTA "quota exceeded",
    MPI_ERR_READ_ONLY "the file or its file system is read-only",
    MPI_ERR_RMA_ATTACH "the memory cannot be attached",
    MPI_ERR_RMA_CONFLICT "conflicting accesses to a window",
    MPI_ERR_RMA_RANGE "access outside the window",
    MPI_ERR_RMA_SHARED "the memory cannot be shared",
    MPI_ERR_RMA_SYNC "wrong synchronization of a window",
    MPI_ERR_SERVICE "the service name is not published",
    MPI_ERR_SIZE "invalid size",
    MPI_ERR_SPAWN "the processes could not be started",
    MPI_ERR_UNSUPPORTED_DATAREP "unsupported data representation",
    MPI_ERR_UNSUPPORTED_OPERATION "unsupported operation",
    MPI_ERR_WIN "invalid window",
    MPI_ERR_RMA_FLAVOR "the window has the wrong flavor",
    MPI_ERR_PROC_ABORTED "a process has aborted",
    MPI_ERR_VALUE_TOO_LARGE "a value is too large for its type",
    MPI_ERR_SESSION "invalid session",
    MPI_ERR_ERRHANDLER "invalid error handler",
    MPI_ERR_ABI "invalid use of the ABI's settings",
    MPI_T_ERR_CANNOT_INIT "the tool interface cannot be initialized",
    MPI_T_ERR_NOT_ACCESSIBLE "the variable is not accessible",
    MPI_T_ERR_NOT_INITIALIZED "the tool interface is not initialized",
    MPI_T_ERR_NOT_SUPPORTED "the tool interface does not support this",
    MPI_T_ERR_MEMORY "out of memory in the tool interface",
    MPI_T_ERR_INVALID "invalid use of the tool interface",
    MPI_T_ERR_INVALID_INDEX "invalid index",
    MPI_T_ERR_INVALID_ITEM "invalid item of an enumeration",
    MPI_T_ERR_INVALID_SESSION "invalid performance session",
    MPI_T_ERR_INVALID_HANDLE "invalid handle",
    MPI_T_ERR_INVALID_NAME "no variable or category has this name",
    MPI_T_ERR_OUT_OF_HANDLES "no more handles",
    MPI_T_ERR_OUT_OF_SESSIONS "no more performance sessions",
    MPI_T_ERR_CVAR_SET_NOT_NOW "the variable cannot be set now",
    MPI_T_ERR_CVAR_SET_NEVER "the variable cannot be set any more",
    MPI_T_ERR_PVAR_NO_WRITE "the variable cannot be written or reset",
    MPI_T_ERR_PVAR_NO_STARTSTOP "the variable cannot be started or stopped",
    MPI_T_ERR_PVAR_NO_ATOMIC "the variable cannot be read and reset at once",
    MPIX_ERR_PROC_FAILED "a process has failed",
    MPIX_ERR_PROC_FAILED_PENDING "a process that may match has failed",
    MPIX_ERR_REVOKED "the communicator has been revoked",
    MPI_ERR_LASTCODE "the last predefined error code",
}

/// The codes last given out, oldest first, with their messages.
static MESSAGES: Mutex<VecDeque<(c_int, String)>> = Mutex::new(VecDeque::new());

/// How many serial numbers have been given out.
static SERIAL: AtomicU32 = AtomicU32::new(0);

/// The user's classes and codes. A class is its own class.
static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

struct Added {
    class: c_int,
    /// How many codes a class has.
    codes: usize,
    string: Option<Vec<u8>>,
}

/// The code to give the user for an error in `call`.
#[cold]
pub fn issue(call: &str, error: &Error) -> c_int {
    if let Some(code) = error.callback_code() {
        return code;
    }
    // Programs compare with these directly, as the standard tells them to.
    if matches!(error.class(), Class::InStatus | Class::Pending) {
        return number(error.class());
    }
    let mut messages = MESSAGES.lock();
    // Programs that grew up on Open MPI compare with the classes of faults directly too.
    let is_bare = SERIALS.is_empty() || error.is_fault();
    let serial = if is_bare {
        0
    } else {
        SERIAL.fetch_add(1, Relaxed) % (SERIALS.end() - SERIALS.start()) as u32 + *SERIALS.start() as u32
    };
    let code = (serial as c_int) << CLASS_BITS | number(error.class());
    if messages.len() == RECENT {
        messages.pop_front();
    }
    messages.push_back((code, format!("{call}: {error}")));
    code
}

fn predefined(class: c_int) -> Option<&'static str> {
    CLASSES.iter().find(|entry| entry.0 == class).map(|entry| entry.1)
}

/// `MPI_Error_class`
pub fn class(code: c_int) -> Result<c_int> {
    let low = code & ((1 << CLASS_BITS) - 1);
    let class = if code > MPI_ERR_LASTCODE {
        ADDED.lock().get(&code).map(|added| added.class)
    } else if predefined(code).is_some() {
        Some(code)
    } else {
        (SERIALS.contains(&(code >> CLASS_BITS)) && low != MPI_SUCCESS && predefined(low).is_some()).then_some(low)
    };
    class.ok_or_else(|| error!(Arg, "errorcode is {code}, which is not an error code"))
}

/// `MPI_Error_string`
pub fn string(code: c_int) -> Result<Vec<u8>> {
    if code > MPI_ERR_LASTCODE {
        return Ok(ADDED.lock().get(&code).and_then(|added| added.string.clone()).unwrap_or_default());
    }
    let message = MESSAGES.lock().iter().rfind(|entry| entry.0 == code).map(|entry| entry.1.clone());
    Ok(message.unwrap_or(predefined(class(code)?).unwrap_or_default().into()).into())
}

/// The value of the attribute `MPI_LASTUSEDCODE`: the highest class.
pub fn last_class() -> c_int {
    let added = ADDED.lock();
    added.iter().rev().find(|(code, added)| **code == added.class).map_or(MPI_ERR_LASTCODE, |(code, _)| *code)
}

fn add(class: Option<c_int>) -> Result<c_int> {
    let mut added = ADDED.lock();
    let last = added.last_key_value().map_or(MPI_ERR_LASTCODE, |(code, _)| *code);
    let code = last.checked_add(1).ok_or_else(|| error!(Other, "there are no more error codes"))?;
    added.insert(code, Added { class: class.unwrap_or(code), codes: 0, string: None });
    if let Some(class) = class.and_then(|class| added.get_mut(&class)) {
        class.codes += 1;
    }
    Ok(code)
}

/// `MPI_Add_error_class`
pub fn add_class() -> Result<c_int> {
    add(None)
}

/// `MPI_Add_error_code`
pub fn add_code(errorclass: c_int) -> Result<c_int> {
    if !class(errorclass).is_ok_and(|class| class == errorclass) {
        return Err(error!(Arg, "errorclass is {errorclass}, which is not an error class"));
    }
    add(Some(errorclass))
}

fn not_added(name: &str, code: c_int) -> Error {
    error!(Arg, "{name} is {code}, which the program has not added")
}

/// `MPI_Add_error_string`
pub fn add_string(code: c_int, string: &[u8]) -> Result {
    if string.len() > MPI_MAX_ERROR_STRING {
        return Err(error!(Arg, "string has {} characters, but the limit is {MPI_MAX_ERROR_STRING}", string.len()));
    }
    ADDED.lock().get_mut(&code).ok_or_else(|| not_added("errorcode", code))?.string = Some(string.into());
    Ok(())
}

/// `MPI_Remove_error_string`
pub fn remove_string(code: c_int) -> Result {
    let string = ADDED.lock().get_mut(&code).ok_or_else(|| not_added("errorcode", code))?.string.take();
    string.map(drop).ok_or_else(|| error!(Arg, "errorcode is {code}, which has no string"))
}

/// `MPI_Remove_error_class`
pub fn remove_class(class: c_int) -> Result {
    remove("errorclass", class, true)
}

/// `MPI_Remove_error_code`
pub fn remove_code(code: c_int) -> Result {
    remove("errorcode", code, false)
}

fn remove(name: &str, code: c_int, is_class: bool) -> Result {
    let mut added = ADDED.lock();
    let entry = added.get(&code).filter(|entry| (entry.class == code) == is_class);
    let &Added { class, codes, ref string } = entry.ok_or_else(|| not_added(name, code))?;
    if string.is_some() || codes > 0 {
        let rest = if codes > 0 { "codes" } else { "string" };
        return Err(error!(Other, "{name} is {code}, whose {rest} must be removed first"));
    }
    added.remove(&code);
    added.entry(class).and_modify(|class| class.codes -= 1);
    Ok(())
}
