//! A place in an object for the state of a layer above it.

use std::any::{Any, TypeId};
use std::sync::OnceLock;

/// Holds one value, made at first use, of a type that this layer cannot name.
#[derive(Default)]
pub struct Annex(OnceLock<(TypeId, Box<dyn Any + Send + Sync>)>);

impl Annex {
    /// The value, if one of this type was made. It takes no lock and makes no indirect call.
    #[inline]
    pub fn get<T: Any>(&self) -> Option<&T> {
        let (kind, value) = self.0.get()?;
        // SAFETY: the box holds a `T`, as the id beside it shows.
        (*kind == TypeId::of::<T>()).then(|| unsafe { &*(&raw const **value).cast::<T>() })
    }

    #[inline]
    pub fn get_or_init<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(|| (TypeId::of::<T>(), Box::new(make())));
        self.get().expect("an annex is used for one type")
    }
}
