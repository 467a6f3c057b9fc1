//! Communicators (MPI 4.1 §7): a team, and all that the user can hang on it.

use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{fmt, ptr};

use super::annex::Annex;
use super::team::Team;
use super::topology::Topology;
use crate::base::attribute::Attributes;
use crate::base::errhandler::ErrhandlerCell;
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::base::info::Info;
use crate::sys::sync::Mutex;

pub struct Comm {
    pub team: Arc<Team>,
    pub topology: Option<Arc<Topology>>,
    pub errhandler: ErrhandlerCell,
    pub attributes: Attributes<Comm>,
    pub name: Mutex<Vec<u8>>,
    /// The hints that are in use.
    pub info: Mutex<Info>,
    /// The buffer for buffered sends. Belongs to `pt2pt`.
    pub buffer: Annex,
}

/// The place of a predefined communicator, which is empty before `MPI_Init` and after `MPI_Finalize`.
pub struct Builtin(AtomicPtr<Ref<Comm>>);

/// `MPI_COMM_WORLD`
pub static WORLD: Builtin = Builtin(AtomicPtr::new(ptr::null_mut()));

/// `MPI_COMM_SELF`
pub static SELF: Builtin = Builtin(AtomicPtr::new(ptr::null_mut()));

/// Communicators that can no longer be named. They are kept whole, and within the sight of leak checkers.
static CLOSED: Mutex<Vec<&'static Ref<Comm>>> = Mutex::new(Vec::new());

/// Takes back every handle that the user still holds, so that using one is an error.
pub(crate) fn close_all() {
    for comm in Ref::<Comm>::published() {
        let id = comm.id().expect("it is published");
        (0..comm.handles()).for_each(|_| Ref::<Comm>::release(id));
        CLOSED.lock().push(Box::leak(Box::new(comm)));
    }
}

impl Builtin {
    #[inline]
    pub fn get(&self) -> Option<&'static Ref<Comm>> {
        // Acquire: pairs with the Release in `open`.
        // SAFETY: the pointer is null or leaked.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub(crate) fn open(&self, name: &str, team: Arc<Team>) {
        let comm = Comm { name: Mutex::new(name.into()), ..Comm::new(team, ErrhandlerCell::initial()) };
        self.0.store(Box::leak(Box::new(Ref::predefined(comm))), Release);
    }

    pub(crate) fn close(&self) {
        CLOSED.lock().extend(self.get());
        self.0.store(ptr::null_mut(), Release);
    }
}

impl Comm {
    pub fn new(team: Arc<Team>, errhandler: ErrhandlerCell) -> Self {
        Self {
            team,
            topology: None,
            errhandler,
            attributes: Attributes::new(),
            name: Mutex::default(),
            info: Mutex::default(),
            buffer: Annex::default(),
        }
    }
}

/// What messages call the communicator.
impl fmt::Display for Comm {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name.lock();
        out.write_str(&if name.is_empty() { "the communicator".into() } else { String::from_utf8_lossy(&name) })
    }
}

impl Object for Comm {
    const KIND: Kind = Kind::Comm;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Comm> = Table::new();
        &TABLE
    }
}
