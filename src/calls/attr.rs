//! Keyvals and attributes, for communicators, datatypes and windows alike.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use skein_engine::base::attribute::{Attributes, Keyval, Value};
use skein_engine::base::error::Result;
use skein_engine::base::handle::{Id, Kind, Ref};
use skein_engine::datatype::Datatype;
use skein_engine::error;
use skein_engine::object::Comm;
use skein_engine::runtime::Job;
use skein_engine::sys::sync::Mutex;

use crate::args::Out;
use crate::args::handle::Names;
use crate::callback::{self, KeyvalFunctions, State};
use crate::codes;
use crate::flavor::*;

/// The handle of an object that has attributes.
pub trait Attributed: Names {
    fn attributes(object: &Self::Object) -> &Attributes<Self::Object>;

    /// If the keyval is predefined for these objects, its value, which may be unset.
    fn predefined_attribute(_object: &Self::Object, _keyval: c_int) -> Option<Option<Value>> {
        None
    }
}

impl Attributed for MPI_Comm {
    fn attributes(comm: &Comm) -> &Attributes<Comm> {
        &comm.attributes
    }

    /// Every communicator has the attributes of `MPI_COMM_WORLD`, since programs ask any of them.
    fn predefined_attribute(_: &Comm, keyval: c_int) -> Option<Option<Value>> {
        let client = Job::get().and_then(Job::client);
        let value = match keyval {
            MPI_TAG_UB => Some(c_int::MAX),
            MPI_HOST => Some(MPI_PROC_NULL),
            MPI_IO => Some(MPI_ANY_SOURCE),
            MPI_WTIME_IS_GLOBAL => Some(0),
            MPI_LASTUSEDCODE => Some(codes::last_class()),
            MPI_UNIVERSE_SIZE => client.and_then(|client| client.universe_size()?.try_into().ok()),
            MPI_APPNUM => client.and_then(|client| client.appnum()?.try_into().ok()),
            MPIX_FT => Some(skein_engine::runtime::deaths::are_announced().into()),
            _ => return None,
        };
        Some(value.map(Value::Integer))
    }
}

impl Attributed for MPI_Datatype {
    fn attributes(datatype: &Datatype) -> &Attributes<Datatype> {
        &datatype.attributes
    }
}

pub fn create<H: Names>(copy: Option<CopyFn<H>>, delete: Option<DeleteFn<H>>, state: *mut c_void) -> Result<c_int> {
    let functions = KeyvalFunctions { copy, delete, state: State::new(state), proxies: OnceLock::new() };
    Ok(Keyval::create(H::KIND, Box::new(functions))?.0 as c_int)
}

/// The user's keyval for objects with handles of type `H`.
pub fn find<'call, H: Handle>(keyval: c_int) -> Result<&'call Ref<Keyval>> {
    match Ref::<Keyval>::find(Id(keyval as u32)) {
        Some(found) if found.kind == H::KIND => Ok(found),
        Some(_) => Err(error!(Keyval, "the keyval is {keyval:#x}, which was not made for a {}", H::NOUN)),
        None if keyval == MPI_KEYVAL_INVALID => Err(error!(Keyval, "the keyval is MPI_KEYVAL_INVALID")),
        None if Id(keyval as u32).is(Kind::Keyval) => {
            Err(error!(Keyval, "the keyval is {keyval:#x}, which has been freed"))
        }
        None => Err(error!(Keyval, "the keyval is {keyval:#x}, which is not one that the program made")),
    }
}

pub fn free<H: Handle>(keyval: Out<c_int>) -> Result {
    Keyval::free(&find::<H>(keyval.get())?.clone());
    keyval.put(MPI_KEYVAL_INVALID)
}

pub fn set<H: Attributed>(object: &Ref<H::Object>, keyval: c_int, pointer: *mut c_void) -> Result {
    set_value::<H>(object, keyval, Value::Pointer(pointer as usize))
}

pub fn set_value<H: Attributed>(object: &Ref<H::Object>, keyval: c_int, value: Value) -> Result {
    H::attributes(object).set(object, find::<H>(keyval)?, value)
}

pub fn delete<H: Attributed>(object: &Ref<H::Object>, keyval: c_int) -> Result {
    H::attributes(object).delete(object, find::<H>(keyval)?)
}

/// Stores the value as C sees it, and tells whether there is one.
pub fn get<H: Attributed>(object: &Ref<H::Object>, keyval: c_int, place: Out<*mut c_void>) -> Result<bool> {
    let word = inspect::<H>(object, keyval, callback::seen_from_c)?;
    Ok(word.map(|word| place.set(word)).is_some())
}

/// What `read` makes of a value, which it sees at an address that the user may keep.
pub fn inspect<H: Attributed>(
    object: &Ref<H::Object>,
    keyval: c_int,
    read: fn(&Value) -> *mut c_void,
) -> Result<Option<*mut c_void>> {
    match H::predefined_attribute(object, keyval) {
        Some(Some(value @ Value::Pointer(_))) => Ok(Some(read(&value))),
        Some(value) => Ok(value.map(|value| read(lasting(value)))),
        None => Ok(H::attributes(object).inspect(find::<H>(keyval)?, read)),
    }
}

/// A copy of a predefined attribute's number that is never freed. Equal numbers share one.
fn lasting(value: Value) -> &'static Value {
    static COPIES: Mutex<BTreeMap<Value, &'static Value>> = Mutex::new(BTreeMap::new());
    COPIES.lock().entry(value).or_insert_with(|| Box::leak(Box::new(value)))
}
