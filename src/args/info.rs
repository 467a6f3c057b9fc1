//! Info objects, their keys and their values.

use std::ffi::{OsString, c_char};
use std::sync::LazyLock;

use skein_engine::base::error::{Class, Error, Result};
use skein_engine::base::handle::Ref;
use skein_engine::base::info::{Info, InfoObject};

use super::handle::{self, Names};
use super::out::Encode;
use crate::calls::info::environment;
use crate::flavor::*;

impl Names for MPI_Info {
    type Object = InfoObject;

    fn predefined(code: u32) -> Option<&'static Ref<InfoObject>> {
        static ENVIRONMENT: LazyLock<Ref<InfoObject>> = LazyLock::new(|| {
            Ref::predefined(InfoObject::new(environment(std::env::args_os().map(OsString::into_encoded_bytes))))
        });
        (code == MPI_INFO_ENV).then(|| &*ENVIRONMENT)
    }
}

/// A copy of the hints as they are now.
pub fn hints(name: &str, info: MPI_Info) -> Result<Info> {
    Ok(handle::optional(name, info)?.map(|info| info.lock().clone()).unwrap_or_default())
}

impl Encode<MPI_Info> for Info {
    fn encode(self, _: &str) -> Result<MPI_Info> {
        handle::publish(&Ref::new(InfoObject::new(self)))
    }
}

impl Encode<MPI_Info> for Option<Info> {
    fn encode(self, name: &str) -> Result<MPI_Info> {
        self.map(|info| Ref::new(InfoObject::new(info))).encode(name)
    }
}

pub unsafe fn key<'call>(name: &str, key: *const c_char) -> Result<&'call [u8]> {
    // SAFETY: the caller's promise.
    unsafe { bounded(Class::InfoKey, name, key, 1, MPI_MAX_INFO_KEY - 1) }
}

pub unsafe fn value<'call>(name: &str, value: *const c_char) -> Result<&'call [u8]> {
    // SAFETY: the caller's promise.
    unsafe { bounded(Class::InfoValue, name, value, 0, MPI_MAX_INFO_VAL) }
}

unsafe fn bounded<'call>(class: Class, name: &str, text: *const c_char, min: usize, max: usize) -> Result<&'call [u8]> {
    // SAFETY: the caller's promise.
    match unsafe { super::text::bytes(name, text) } {
        Ok(text) if (min..=max).contains(&text.len()) => Ok(text),
        Ok(text) => Err(Error::new(class, format_args!("{name} has {} characters, not {min} to {max}", text.len()))),
        Err(error) => Err(Error::new(class, format_args!("{}", error.message()))),
    }
}
