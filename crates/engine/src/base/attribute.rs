//! Attribute caching (MPI 4.1 §7.7) for communicators, datatypes and windows.
//!
//! Callbacks run with no lock held, so they may call MPI on the same object. Dropping [`Attributes`] runs none: call
//! [`Attributes::clear`] while the object's handle is still valid. Each attribute holds a handle to its keyval, so a
//! freed keyval can be named for as long as it is in use.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::error::Result;
use super::handle::{Id, Kind, Object, Ref, Table};
use crate::sys::sync::Mutex;

/// An attribute's value. Languages read each other's values differently (§19.3.7), so it records how it was set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    /// A C pointer.
    Pointer(usize),
    /// A Fortran `INTEGER(KIND=MPI_ADDRESS_KIND)`.
    Address(isize),
    /// A Fortran `INTEGER`.
    Integer(i32),
}

/// A keyval's callbacks. `owner` is the `Ref` of the object that has the attribute.
pub trait Callbacks: Any + Send + Sync {
    /// The value that a duplicate gets, if any.
    fn copy(&self, owner: &dyn Any, keyval: Id, value: Value) -> Result<Option<Value>>;

    fn delete(&self, owner: &dyn Any, keyval: Id, value: Value) -> Result;
}

/// A key for the attributes of one kind of object.
pub struct Keyval {
    pub kind: Kind,
    pub callbacks: Box<dyn Callbacks>,
    freed: AtomicBool,
}

impl Keyval {
    /// Makes a key and gives the user a handle to it.
    pub fn create(kind: Kind, callbacks: Box<dyn Callbacks>) -> Result<Id> {
        Ref::new(Self { kind, callbacks, freed: AtomicBool::new(false) }).publish()
    }

    /// Gives up the user's handle. Freeing again, as delete callbacks do, is harmless.
    pub fn free(keyval: &Ref<Self>) {
        if !keyval.freed.swap(true, Relaxed) {
            Ref::<Self>::release(id(keyval));
        }
    }
}

impl Object for Keyval {
    const KIND: Kind = Kind::Keyval;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Keyval> = Table::new();
        &TABLE
    }
}

fn id(keyval: &Ref<Keyval>) -> Id {
    keyval.id().expect("a keyval is published from the start")
}

struct Attribute {
    keyval: Ref<Keyval>,
    /// Boxed because C is given the address of a value that Fortran set.
    value: Box<Value>,
}

impl Attribute {
    fn new(keyval: &Ref<Keyval>, value: Value) -> Result<Self> {
        keyval.publish()?;
        Ok(Self { keyval: keyval.clone(), value: Box::new(value) })
    }
}

impl Drop for Attribute {
    fn drop(&mut self) {
        Ref::<Keyval>::release(id(&self.keyval));
    }
}

/// Attributes by keyval and in the order of setting, so that no operation searches.
#[derive(Default)]
struct Store {
    /// Each has its key in `order`.
    by_keyval: FxHashMap<Id, (u64, Attribute)>,
    order: BTreeMap<u64, Id>,
}

impl Store {
    /// Makes it the last. It replaces any that another thread has set meanwhile.
    fn push(&mut self, attribute: Attribute) {
        let keyval = id(&attribute.keyval);
        self.remove(keyval);
        let position = self.order.last_key_value().map_or(0, |(last, _)| last + 1);
        self.order.insert(position, keyval);
        self.by_keyval.insert(keyval, (position, attribute));
    }

    fn remove(&mut self, keyval: Id) {
        if let Some((position, _)) = self.by_keyval.remove(&keyval) {
            self.order.remove(&position);
        }
    }

    fn keyvals(&self) -> impl DoubleEndedIterator<Item = &Ref<Keyval>> {
        self.order.values().map(|keyval| &self.by_keyval[keyval].1.keyval)
    }
}

/// The attributes of one object of type `T`. Most objects never have any.
pub struct Attributes<T>(Mutex<Option<Box<Store>>>, PhantomData<fn(T)>);

impl<T> Default for Attributes<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Attributes<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None), PhantomData)
    }

    /// Shows the value to `read`, at an address that holds until the attribute is deleted or set again.
    pub fn inspect<R>(&self, keyval: &Ref<Keyval>, read: impl FnOnce(&Value) -> R) -> Option<R> {
        self.with_store(|store| store.by_keyval.get(&id(keyval)).map(|(_, found)| read(&found.value)))?
    }

    fn with_store<R>(&self, work: impl FnOnce(&mut Store) -> R) -> Option<R> {
        self.0.lock().as_deref_mut().map(work)
    }

    fn push(&self, attribute: Attribute) {
        self.0.lock().get_or_insert_default().push(attribute);
    }
}

impl<T: Object> Attributes<T> {
    /// Sets an attribute of `owner`, first deleting its old value.
    pub fn set(&self, owner: &Ref<T>, keyval: &Ref<Keyval>, value: Value) -> Result {
        let attribute = Attribute::new(keyval, value)?;
        self.delete(owner, &attribute.keyval)?;
        self.push(attribute);
        Ok(())
    }

    /// Deletes an attribute of `owner`, if it is set. It stays if its callback fails.
    pub fn delete(&self, owner: &Ref<T>, keyval: &Ref<Keyval>) -> Result {
        let keyval = keyval.clone();
        if let Some(value) = self.inspect(&keyval, |value| *value) {
            keyval.callbacks.delete(owner, id(&keyval), value)?;
            self.with_store(|store| store.remove(id(&keyval)));
        }
        Ok(())
    }

    /// Deletes all attributes of `owner`, last set first, and stops at a callback that fails.
    pub fn clear(&self, owner: &Ref<T>) -> Result {
        let last = || self.with_store(|store| store.keyvals().next_back().cloned()).flatten();
        while let Some(keyval) = last() {
            self.delete(owner, &keyval)?;
        }
        Ok(())
    }

    /// Runs the copy callbacks of `owner`'s attributes for its duplicate, whose attributes are `copies`.
    pub fn copy_to(&self, owner: &Ref<T>, copies: &Self) -> Result {
        for keyval in self.with_store(|store| Vec::from_iter(store.keyvals().cloned())).unwrap_or_default() {
            if let Some(value) = self.inspect(&keyval, |value| *value)
                && let Some(copy) = keyval.callbacks.copy(owner, id(&keyval), value)?
            {
                copies.push(Attribute::new(&keyval, copy)?);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[derive(Default)]
    struct Owner(Attributes<Owner>);

    impl Object for Owner {
        const KIND: Kind = Kind::Comm;

        fn table() -> &'static Table<Self> {
            static TABLE: Table<Owner> = Table::new();
            &TABLE
        }
    }

    /// Copies even values, and logs each deletion after looking at its owner again.
    struct Log(Arc<Mutex<Vec<Value>>>);

    impl Callbacks for Log {
        fn copy(&self, _: &dyn Any, _: Id, value: Value) -> Result<Option<Value>> {
            Ok(matches!(value, Value::Pointer(even) if even % 2 == 0).then_some(value))
        }

        fn delete(&self, owner: &dyn Any, keyval: Id, value: Value) -> Result {
            let owner: &Ref<Owner> = owner.downcast_ref().unwrap();
            assert_eq!(owner.0.inspect(Ref::find(keyval).unwrap(), |value| *value), Some(value));
            self.0.lock().push(value);
            Ok(())
        }
    }

    #[test]
    fn callbacks_may_re_enter_and_run_last_set_first() {
        let log = Arc::new(Mutex::new(Vec::new()));
        let (owner, duplicate) = (Ref::new(Owner::default()), Ref::new(Owner::default()));
        let ids = [(); 3].map(|()| Keyval::create(Kind::Comm, Box::new(Log(log.clone()))).unwrap());
        for (key, value) in [(0, 1), (1, 2), (2, 3), (0, 4)] {
            owner.0.set(&owner, Ref::find(ids[key]).unwrap(), Value::Pointer(value)).unwrap();
        }
        ids.iter().for_each(|&id| Keyval::free(Ref::find(id).unwrap()));
        owner.0.copy_to(&owner, &duplicate.0).unwrap();
        owner.0.clear(&owner).unwrap();
        duplicate.0.clear(&duplicate).unwrap();
        assert_eq!(*log.lock(), [1, 4, 3, 2, 4, 2].map(Value::Pointer));
        assert!(ids.iter().all(|&id| Ref::<Keyval>::find(id).is_none()));
    }
}
