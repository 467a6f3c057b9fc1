//! What a tool holds: sessions and handles. Each is a serial number that is never used again, so a stale one is caught.

use std::collections::{BTreeMap, BTreeSet};

use skein_settings::Entry;

use super::{Catalog, Variable};
use crate::sys::sync::{Mutex, MutexGuard};

/// Why a call of the tool interface fails. These errors never go to a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NotInitialized,
    Invalid,
    InvalidIndex,
    InvalidName,
    InvalidHandle,
    InvalidSession,
    SetNever,
    NoStartStop,
    NoWrite,
}

type Result<T = ()> = std::result::Result<T, Refusal>;

/// The numbers below this are left for the ABIs' predefined handles.
const FIRST_NUMBER: usize = 16;

/// The state of the tool interface.
pub struct Interface {
    /// Initializations that have not been finalized.
    users: usize,
    issued: usize,
    controls: BTreeMap<usize, &'static Entry>,
    sessions: BTreeSet<usize>,
    /// By session and handle.
    meters: BTreeMap<(usize, usize), Meter>,
}

/// One handle's view of a performance variable, which others neither see nor disturb.
pub struct Meter {
    variable: &'static Variable,
    /// The value when it was last stopped or written.
    value: u64,
    /// While it runs, the variable's own value at that time or at the start.
    since: Option<u64>,
}

impl Interface {
    const fn new(issued: usize) -> Self {
        Self { users: 0, issued, controls: BTreeMap::new(), sessions: BTreeSet::new(), meters: BTreeMap::new() }
    }

    fn state() -> MutexGuard<'static, Self> {
        static STATE: Mutex<Interface> = Mutex::new(Interface::new(FIRST_NUMBER));
        STATE.lock()
    }

    /// `MPI_T_init_thread`
    pub fn initialize() {
        Self::state().users += 1;
    }

    /// The interface, if it is initialized.
    pub fn lock() -> Result<MutexGuard<'static, Self>> {
        Some(Self::state()).filter(|state| state.users > 0).ok_or(Refusal::NotInitialized)
    }

    /// `MPI_T_finalize`. The last one frees all handles.
    pub fn finalize(&mut self) {
        self.users -= 1;
        if self.users == 0 {
            *self = Self::new(self.issued);
        }
    }

    fn issue(&mut self) -> usize {
        self.issued += 1;
        self.issued
    }

    pub fn open_control(&mut self, control: &'static Entry) -> usize {
        let handle = self.issue();
        self.controls.insert(handle, control);
        handle
    }

    pub fn control(&self, handle: usize) -> Result<&'static Entry> {
        self.controls.get(&handle).copied().ok_or(Refusal::InvalidHandle)
    }

    pub fn close_control(&mut self, handle: usize) -> Result {
        self.controls.remove(&handle).map(drop).ok_or(Refusal::InvalidHandle)
    }

    pub fn open_session(&mut self) -> usize {
        let session = self.issue();
        self.sessions.insert(session);
        session
    }

    fn check(&self, session: usize) -> Result {
        self.sessions.contains(&session).then_some(()).ok_or(Refusal::InvalidSession)
    }

    pub fn close_session(&mut self, session: usize) -> Result {
        self.meters.retain(|key, _| key.0 != session);
        self.sessions.remove(&session).then_some(()).ok_or(Refusal::InvalidSession)
    }

    /// A handle for the performance variable at `index`. A counter starts stopped, at zero.
    pub fn open_meter(&mut self, session: usize, index: usize) -> Result<usize> {
        self.check(session)?;
        let variable = Catalog::get().variables.get(index).ok_or(Refusal::InvalidIndex)?;
        let handle = self.issue();
        self.meters.insert((session, handle), Meter { variable, value: 0, since: variable.continuous.then_some(0) });
        Ok(handle)
    }

    pub fn meter(&mut self, session: usize, handle: usize) -> Result<&mut Meter> {
        self.check(session)?;
        self.meters.get_mut(&(session, handle)).ok_or(Refusal::InvalidHandle)
    }

    /// The meters of a session that can be started, stopped and reset.
    pub fn adjustable_meters(&mut self, session: usize) -> Result<impl Iterator<Item = &mut Meter>> {
        self.check(session)?;
        let meters = self.meters.range_mut((session, 0)..=(session, usize::MAX)).map(|(_, meter)| meter);
        Ok(meters.filter(|meter| !meter.variable.continuous))
    }

    pub fn close_meter(&mut self, session: usize, handle: usize) -> Result {
        self.check(session)?;
        self.meters.remove(&(session, handle)).map(drop).ok_or(Refusal::InvalidHandle)
    }
}

impl Meter {
    fn at(&self, now: u64) -> u64 {
        self.value.wrapping_add(self.since.map_or(0, |since| now.wrapping_sub(since)))
    }

    pub fn read(&self) -> u64 {
        self.at((self.variable.read)())
    }

    /// Starts or stops counting.
    pub fn run(&mut self, running: bool) -> Result {
        if self.variable.continuous {
            return Err(Refusal::NoStartStop);
        }
        let now = (self.variable.read)();
        (self.value, self.since) = (self.at(now), running.then_some(now));
        Ok(())
    }

    /// Sets the value and gives the old one, losing no event in between.
    pub fn replace(&mut self, value: u64) -> Result<u64> {
        if self.variable.continuous {
            return Err(Refusal::NoWrite);
        }
        let now = (self.variable.read)();
        let old = self.at(now);
        (self.value, self.since) = (value, self.since.and(Some(now)));
        Ok(old)
    }
}
