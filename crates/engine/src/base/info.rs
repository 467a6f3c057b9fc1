//! Info objects (MPI 4.1 §10): hints as keys and values, in the order in which they were first set.
//!
//! The engine passes the plain [`Info`] around. Only the user's handle leads to a shared [`InfoObject`].

use std::collections::{BTreeMap, VecDeque};
use std::str::FromStr;

use super::handle::{Kind, Object, Table};
use crate::sys::sync::{Mutex, MutexGuard};

/// A set of hints. Keys and values are bytes, because C strings need not be UTF-8.
#[derive(Clone, Debug, Default)]
pub struct Info {
    /// Their serial numbers rise.
    hints: VecDeque<Hint>,
    serials: BTreeMap<Vec<u8>, u64>,
}

#[derive(Clone, Debug)]
struct Hint {
    serial: u64,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Info {
    /// No hints, which is also what `MPI_INFO_NULL` means.
    pub const fn new() -> Self {
        Self { hints: VecDeque::new(), serials: BTreeMap::new() }
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.hints.binary_search_by_key(self.serials.get(key)?, |hint| hint.serial).ok()
    }

    /// Sets a hint. A key that exists keeps its place.
    pub fn set(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let (key, value) = (key.as_ref(), value.as_ref().to_vec());
        if let Some(position) = self.position(key) {
            self.hints[position].value = value;
            return;
        }
        let serial = self.hints.back().map_or(0, |last| last.serial + 1);
        self.serials.insert(key.to_vec(), serial);
        self.hints.push_back(Hint { serial, key: key.to_vec(), value });
    }

    /// Removes a hint, and tells whether it was there.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> bool {
        let hint = self.position(key.as_ref()).and_then(|position| self.hints.remove(position));
        hint.is_some_and(|hint| self.serials.remove(&hint.key).is_some())
    }

    /// A value exactly as it was set.
    pub fn bytes(&self, key: impl AsRef<[u8]>) -> Option<&[u8]> {
        Some(&self.hints[self.position(key.as_ref())?].value)
    }

    pub fn nth_key(&self, n: usize) -> Option<&[u8]> {
        Some(&self.hints.get(n)?.key)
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
        self.hints.iter().map(|hint| (&hint.key[..], &hint.value[..]))
    }

    pub fn len(&self) -> usize {
        self.hints.len()
    }

    pub fn is_empty(&self) -> bool {
        self.hints.is_empty()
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
        self.0.lock()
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
