//! Error handlers (MPI 4.1 §9.3). The engine only keeps them; the shell calls them, holding nothing.

use std::any::Any;
use std::sync::LazyLock;

use skein_settings::InitialErrhandler;

use super::handle::{Kind, Object, Ref, Table};
use crate::sys::sync::Mutex;

/// What happens when a call fails.
pub enum Errhandler {
    /// `MPI_ERRORS_ARE_FATAL`
    Fatal,
    /// `MPI_ERRORS_ABORT`
    Abort,
    /// `MPI_ERRORS_RETURN`
    Return,
    /// The user's function, for objects of one kind.
    User { kind: Kind, function: Box<dyn UserHandler> },
}

/// A user's error handler, wrapped for its ABI and language.
pub trait UserHandler: Any + Send + Sync {
    /// Takes the object's handle and the error code, which mean nothing to the engine. Gives the code for the call to
    /// return, which the user may have changed.
    fn call(&self, handle: u32, code: i32) -> i32;
}

impl Errhandler {
    /// `MPI_ERRORS_ARE_FATAL`
    pub fn fatal() -> &'static Ref<Self> {
        static FATAL: LazyLock<Ref<Errhandler>> = LazyLock::new(|| Ref::predefined(Errhandler::Fatal));
        &FATAL
    }

    /// `MPI_ERRORS_ABORT`
    pub fn abort() -> &'static Ref<Self> {
        static ABORT: LazyLock<Ref<Errhandler>> = LazyLock::new(|| Ref::predefined(Errhandler::Abort));
        &ABORT
    }

    /// `MPI_ERRORS_RETURN`
    pub fn returning() -> &'static Ref<Self> {
        static RETURN: LazyLock<Ref<Errhandler>> = LazyLock::new(|| Ref::predefined(Errhandler::Return));
        &RETURN
    }

    /// The one that is in force before the program chooses any (MPI 4.1 §9.3).
    pub fn initial() -> &'static Ref<Self> {
        match skein_settings::get().startup.initial_errhandler {
            InitialErrhandler::Fatal => Self::fatal(),
            InitialErrhandler::Abort => Self::abort(),
            InitialErrhandler::Return => Self::returning(),
        }
    }

    /// Whether objects of this kind may have this handler.
    pub fn suits(&self, object: Kind) -> bool {
        !matches!(self, Self::User { kind, .. } if *kind != object)
    }
}

impl Object for Errhandler {
    const KIND: Kind = Kind::Errhandler;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Errhandler> = Table::new();
        &TABLE
    }
}

/// Holds an object's current handler. The default is fatal, and a clone is what a new object inherits.
#[derive(Default)]
pub struct ErrhandlerCell(Mutex<Option<Ref<Errhandler>>>);

impl ErrhandlerCell {
    pub fn new(handler: &Ref<Errhandler>) -> Self {
        Self(Mutex::new(Some(handler.clone())))
    }

    /// For the communicators that `MPI_Init` makes.
    pub fn initial() -> Self {
        let handler = Errhandler::initial();
        if matches!(**handler, Errhandler::Fatal) { Self::default() } else { Self::new(handler) }
    }

    pub fn get(&self) -> Ref<Errhandler> {
        self.0.lock().clone().unwrap_or_else(|| Errhandler::fatal().clone())
    }

    pub fn set(&self, handler: &Ref<Errhandler>) {
        *self.0.lock() = Some(handler.clone());
    }

    /// Whether the program has never chosen a handler for the object, nor for those that it inherited from.
    pub fn is_default(&self) -> bool {
        self.0.lock().is_none()
    }
}

impl Clone for ErrhandlerCell {
    fn clone(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}
