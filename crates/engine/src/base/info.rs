//! Info objects (MPI 4.1 §10): hints as keys and values, in the order in which they were first set.
//!
//! The engine passes the plain [`Info`] around. Only the user's handle leads to a shared [`InfoObject`].

use std::str::FromStr;
use std::sync::{Mutex, MutexGuard};

use super::handle::{Kind, Object, Table};

/// A set of hints. Keys and values are bytes, because C strings need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(Vec<(Vec<u8>, Vec<u8>)>);

impl Info {
    /// No hints, which is also what `MPI_INFO_NULL` means.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Sets a hint. A key that exists keeps its place.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().to_vec());
        match self.0.iter_mut().find(|entry| entry.0 == key) {
            Some(entry) => entry.1 = value,
            None => self.0.push((key.to_vec(), value)),
        }
    }

    /// Removes a hint, and tells whether it was there.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> bool {
        let index = self.0.iter().position(|entry| entry.0 == key.as_ref());
        index.map(|index| self.0.remove(index)).is_some()
    }

    /// A value exactly as it was set.
    pub fn bytes(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.iter().find(|entry| entry.0 == key.as_ref()).map(|entry| entry.1)
    }

    /// A value as text, without the spaces around it.
    pub fn get(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.bytes(key)?).ok().map(str::trim)
    }

    /// A value that is `true` or `false`, in any letter case.
    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key)?.to_ascii_lowercase().parse().ok()
    }

    /// A value that reads as a `T`. A hint that does not is ignored, as the standard allows.
    pub fn parse<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.parse().ok()
    }

    /// Keys and values, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        self.0.iter().map(|(key, value)| (&key[..], &value[..]))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> Extend<(K, V)> for Info {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, hints: I) {
        hints.into_iter().for_each(|(key, value)| self.set(key, value));
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(hints: I) -> Self {
        let mut info = Self::new();
        info.extend(hints);
        info
    }
}

/// What an `MPI_Info` handle names.
pub struct InfoObject(Mutex<Info>);

impl InfoObject {
    pub fn new(info: Info) -> Self {
        Self(Mutex::new(info))
    }

    pub fn lock(&self) -> MutexGuard<'_, Info> {
        self.0.lock().unwrap()
    }
}

impl Object for InfoObject {
    const KIND: Kind = Kind::Info;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<InfoObject> = Table::new();
        &TABLE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_first_place() {
        let mut info = Info::from_iter([("a", "1"), ("b", "2"), ("c", "3"), ("a", "4")]);
        assert!(info.remove("b"));
        assert!(!info.remove("b"));
        assert_eq!(info.iter().collect::<Vec<_>>(), [(&b"a"[..], &b"4"[..]), (b"c", b"3")]);
    }

    #[test]
    fn hints_read_as_users_type_them() {
        let info = Info::from_iter([("flag", " TRUE\r\n"), ("size", "\t42 "), ("odd", "yes")]);
        assert_eq!((info.flag("flag"), info.parse("size"), info.flag("odd")), (Some(true), Some(42), None));
        assert_eq!(info.bytes("size").unwrap(), b"\t42 ");
    }
}
