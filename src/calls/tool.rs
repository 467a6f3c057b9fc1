//! The C side of the tool interface. A result's pointer may be null where the standard lets a tool ignore it.

use std::ffi::{c_char, c_int, c_void};

use skein_engine::tool::{Catalog, Category, Class, Interface, Meter, Refusal};
use skein_settings::Entry;
use skein_settings::kind::Shown;

use crate::args::{OutText, text};
use crate::flavor::*;

type Result<T = ()> = std::result::Result<T, Refusal>;

/// A buffer for a string, and the place that gives its capacity and receives the string's length.
pub type Text = (*mut c_char, *mut c_int);

/// Runs the body of a call, if the interface is initialized, and gives its error code.
pub fn run(body: impl FnOnce(&mut Interface) -> Result) -> c_int {
    match Interface::lock().and_then(|mut interface| body(&mut interface)) {
        Ok(()) => MPI_SUCCESS,
        Err(Refusal::NotInitialized) => MPI_T_ERR_NOT_INITIALIZED,
        Err(Refusal::Invalid) => MPI_T_ERR_INVALID,
        Err(Refusal::InvalidIndex) => MPI_T_ERR_INVALID_INDEX,
        Err(Refusal::InvalidName) => MPI_T_ERR_INVALID_NAME,
        Err(Refusal::InvalidHandle) => MPI_T_ERR_INVALID_HANDLE,
        Err(Refusal::InvalidSession) => MPI_T_ERR_INVALID_SESSION,
        Err(Refusal::SetNever) => MPI_T_ERR_CVAR_SET_NEVER,
        Err(Refusal::NoStartStop) => MPI_T_ERR_PVAR_NO_STARTSTOP,
        Err(Refusal::NoWrite) => MPI_T_ERR_PVAR_NO_WRITE,
    }
}

/// A call about an event, a source or an enumeration, of which there are none.
pub fn refuse(refusal: Refusal) -> c_int {
    run(|_| Err(refusal))
}

/// Stores a result that the tool must ask for.
pub unsafe fn put<T>(place: *mut T, value: T) -> Result {
    // SAFETY: the user's pointer is null or valid.
    (!place.is_null()).then(|| unsafe { place.write_unaligned(value) }).ok_or(Refusal::Invalid)
}

pub unsafe fn put_number(place: *mut c_int, number: usize) -> Result {
    // SAFETY: the caller's promise.
    unsafe { put(place, number as c_int) }
}

unsafe fn get<T>(place: *const T) -> Result<T> {
    // SAFETY: the user's pointer is null or valid.
    (!place.is_null()).then(|| unsafe { place.read_unaligned() }).ok_or(Refusal::Invalid)
}

/// Stores a result that the tool may ignore.
unsafe fn offer<T>(place: *mut T, value: T) {
    // SAFETY: the caller's promise.
    let _ignored = unsafe { put(place, value) };
}

/// Stores a string by the convention of §15.3.3.
unsafe fn offer_text((buffer, length): Text, text: &str) {
    // SAFETY: the user's pointers are null or valid, and the buffer has the stated capacity.
    unsafe {
        let Ok(capacity) = get(length) else { return };
        let stored = match usize::try_from(capacity) {
            Ok(capacity @ 1..) => OutText::new("", buffer).and_then(|buffer| buffer.put(text, capacity)).ok(),
            _ => None,
        };
        offer(length, stored.unwrap_or(text.len()) as c_int + 1);
    }
}

fn at<T>(items: &[T], index: c_int) -> Result<&T> {
    usize::try_from(index).ok().and_then(|index| items.get(index)).ok_or(Refusal::InvalidIndex)
}

/// Stores the index of the item that has a name. An item without one is not a candidate.
unsafe fn find<'a>(names: impl IntoIterator<Item = Option<&'a str>>, name: *const c_char, index: *mut c_int) -> Result {
    // SAFETY: the user's pointers are null or valid.
    unsafe {
        let name = text::bytes("name", name).or(Err(Refusal::Invalid))?;
        let found = names.into_iter().position(|other| other.map(str::as_bytes) == Some(name));
        put_number(index, found.ok_or(Refusal::InvalidName)?)
    }
}

pub unsafe fn initialize(required: c_int, provided: *mut c_int) -> c_int {
    if super::env::thread_level(required).is_err() {
        return MPI_T_ERR_INVALID;
    }
    Interface::initialize();
    // SAFETY: the user's pointer is null or valid.
    unsafe { offer(provided, required) };
    MPI_SUCCESS
}

pub fn finalize(interface: &mut Interface) -> Result {
    interface.finalize();
    Ok(())
}

pub fn category(index: c_int) -> Result<&'static Category> {
    at(&Catalog::get().categories, index)
}

pub unsafe fn category_index(name: *const c_char, index: *mut c_int) -> Result {
    // SAFETY: the caller's promise.
    unsafe { find(Catalog::get().categories.iter().map(|category| Some(category.name)), name, index) }
}

/// `counts` are those of its control variables, performance variables and categories.
pub unsafe fn category_info(index: c_int, name: Text, help: Text, counts: [*mut c_int; 3]) -> Result {
    let category = category(index)?;
    // SAFETY: the user's pointers are null or valid.
    unsafe {
        offer_text(name, category.name);
        offer_text(help, "");
        for (place, count) in counts.into_iter().zip([category.controls.len(), category.variables.len(), 0]) {
            offer(place, count as c_int);
        }
    }
    Ok(())
}

/// Stores as many of a category's members as fit.
pub unsafe fn members(index: c_int, pick: fn(&Category) -> &[usize], room: c_int, indices: *mut c_int) -> Result {
    let members = pick(category(index)?).iter().take(usize::try_from(room).or(Err(Refusal::Invalid))?);
    // SAFETY: the array is null, which fails at once, or has the stated room.
    members.enumerate().try_for_each(|(at, &member)| unsafe { put_number(indices.wrapping_add(at), member) })
}

/// A setting's datatype, count and bytes. Durations are in seconds.
fn typed(control: &Entry) -> (u32, usize, Vec<u8>) {
    match &control.value {
        Shown::Switch(on) => (MPI_INT, 1, c_int::from(*on).to_ne_bytes().into()),
        Shown::Integer(number) | Shown::Bytes(number) => (MPI_UNSIGNED_LONG, 1, number.to_ne_bytes().into()),
        Shown::Time(time) => (MPI_DOUBLE, 1, time.as_secs_f64().to_ne_bytes().into()),
        Shown::Text(text) => (MPI_CHAR, text.len() + 1, [text.as_bytes(), &[0]].concat()),
    }
}

/// The places for what both kinds of variable tell about themselves.
pub struct About(pub Text, pub Text, pub *mut c_int, pub *mut MPI_Datatype, pub *mut MPI_T_enum, pub *mut c_int);

impl About {
    unsafe fn offer(self, name: &str, help: &str, datatype: u32) {
        let Self(name_place, help_place, verbosity, datatype_place, enumeration, bind) = self;
        // SAFETY: the user's pointers are null or valid.
        unsafe {
            offer_text(name_place, name);
            offer_text(help_place, help);
            offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
            offer(datatype_place, MPI_Datatype::from_code(datatype));
            offer(enumeration, 0);
            offer(bind, MPI_T_BIND_NO_OBJECT);
        }
    }
}

pub unsafe fn control_index(name: *const c_char, index: *mut c_int) -> Result {
    // SAFETY: the caller's promise.
    unsafe { find(Catalog::get().controls.iter().map(|control| Some(&*control.name)), name, index) }
}

pub unsafe fn control_info(index: c_int, about: About, scope: *mut c_int) -> Result {
    let control = at(Catalog::get().controls, index)?;
    // SAFETY: the user's pointers are null or valid.
    unsafe {
        about.offer(&control.name, control.help, typed(control).0);
        offer(scope, MPI_T_SCOPE_READONLY);
    }
    Ok(())
}

pub unsafe fn open_control(interface: &mut Interface, index: c_int, handle: *mut usize, count: *mut c_int) -> Result {
    let control = at(Catalog::get().controls, index)?;
    // SAFETY: the user's pointers are null or valid.
    unsafe { put_number(count, typed(control).1).and_then(|()| put(handle, interface.open_control(control))) }
}

pub unsafe fn read_control(control: &Entry, buffer: *mut c_void) -> Result {
    let mut bytes = typed(control).2.into_iter().enumerate();
    // SAFETY: the buffer is null, which fails at once, or holds the count that the handle came with.
    bytes.try_for_each(|(at, byte)| unsafe { put(buffer.cast::<u8>().wrapping_add(at), byte) })
}

/// Frees a handle or a session, and sets it to null.
pub unsafe fn close(handle: *mut usize, close: impl FnOnce(usize) -> Result) -> Result {
    // SAFETY: the user's pointer is null or valid.
    unsafe { close(get(handle)?).and_then(|()| put(handle, 0)) }
}

fn class_number(class: Class) -> c_int {
    match class {
        Class::Level => MPI_T_PVAR_CLASS_LEVEL,
        Class::Counter => MPI_T_PVAR_CLASS_COUNTER,
        Class::Aggregate => MPI_T_PVAR_CLASS_AGGREGATE,
    }
}

pub unsafe fn variable_index(name: *const c_char, class: c_int, index: *mut c_int) -> Result {
    let names = Catalog::get().variables.iter().map(|it| (class_number(it.class) == class).then_some(&*it.name));
    // SAFETY: the caller's promise.
    unsafe { find(names, name, index) }
}

/// `traits` are its class, and whether it is read-only, continuous and atomic.
pub unsafe fn variable_info(index: c_int, about: About, traits: [*mut c_int; 4]) -> Result {
    let variable = at(&Catalog::get().variables, index)?;
    let fixed = c_int::from(variable.continuous);
    // SAFETY: the user's pointers are null or valid.
    unsafe {
        about.offer(&variable.name, &variable.help, MPI_UNSIGNED_LONG_LONG);
        for (place, value) in traits.into_iter().zip([class_number(variable.class), fixed, fixed, 1 - fixed]) {
            offer(place, value);
        }
    }
    Ok(())
}

pub unsafe fn open_meter(
    interface: &mut Interface,
    session: usize,
    index: c_int,
    handle: *mut usize,
    count: *mut c_int,
) -> Result {
    // SAFETY: the user's pointers are null or valid.
    unsafe { put(count, 1).and_then(|()| put(handle, interface.open_meter(session, index as usize)?)) }
}

/// Starts, stops or resets one meter, or with `MPI_T_PVAR_ALL_HANDLES` all that allow it.
pub fn adjust(interface: &mut Interface, session: usize, handle: usize, action: fn(&mut Meter) -> Result) -> Result {
    if handle == pvar_all_handles() {
        interface.adjustable_meters(session)?.try_for_each(action)
    } else {
        action(interface.meter(session, handle)?)
    }
}

pub unsafe fn write_meter(meter: &mut Meter, buffer: *const c_void) -> Result {
    // SAFETY: the user's pointer is null or valid.
    meter.replace(unsafe { get(buffer.cast()) }?).map(drop)
}
