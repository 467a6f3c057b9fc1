//! Objects, references to them, and the 32-bit ids that users hold (MPI 4.1 §2.5.1).
//!
//! An object keeps one id for life. The id finds the object only while the user holds a handle, whereas pending
//! operations keep the object itself through a [`Ref`]. Slots never move, so a look-up takes no lock.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use super::error::Result;
use crate::error;
use crate::sys::sync::Mutex;

/// The kinds of object that have ids. The numbers 13 to 15 and 0 are taken by [`Id::of_request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Comm = 1,
    Group,
    Datatype,
    File,
    Errhandler,
    Op,
    Info,
    Win,
    Keyval,
    Message,
    Request,
    Session,
}

/// Names an object that was made at run time: bits `11`, four of kind, three of generation, 23 of index.
///
/// No ABI has a predefined handle with both top bits set, so an id serves as a handle unchanged. The generation
/// makes it likely, not certain, that a stale handle is caught after its slot was reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u32);

impl Id {
    /// How many objects of one kind can exist at once.
    pub const LIMIT: usize = 1 << 23;
    const DYNAMIC: u32 = 0b11 << 30;
    const GENERATION: u32 = 0b111 << 23;
    const SPARE_KINDS: u32 = 13;

    /// The first id of a slot.
    pub const fn new(kind: Kind, index: usize) -> Self {
        Self(Self::DYNAMIC | (kind as u32) << 26 | index as u32)
    }

    /// Whether these bits can be an id at all, as opposed to a predefined handle.
    #[inline]
    pub const fn is_dynamic(self) -> bool {
        self.0 >= Self::DYNAMIC
    }

    #[inline]
    pub const fn is(self, kind: Kind) -> bool {
        self.has_number_of(kind) || matches!(kind, Kind::Request) && self.is_dynamic() && self.spare_kind() < 4
    }

    #[inline(always)]
    const fn has_number_of(self, kind: Kind) -> bool {
        self.0 >> 26 == Self::new(kind, 0).0 >> 26
    }

    #[inline(always)]
    const fn spare_kind(self) -> u32 {
        (self.0 >> 26).wrapping_sub(Self::SPARE_KINDS) % 16
    }

    /// Tells apart all objects of one kind that exist at once, as an index alone does not for requests.
    pub fn slot(self) -> usize {
        let lane = self.lane().filter(|_| self.is(Kind::Request)).unwrap_or(0);
        usize::from(lane) * Self::LIMIT + self.index()
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::LIMIT
    }

    /// The id of the slot's next tenant.
    #[inline]
    pub const fn successor(self) -> Self {
        self.advanced(1 << 23)
    }

    /// The same with the step that [`Id::of_request`] gave.
    #[inline]
    pub const fn advanced(self, step: u32) -> Self {
        Self(self.0 & !Self::GENERATION | self.0.wrapping_add(step) & Self::GENERATION)
    }

    /// The first id of a request's slot in one of 16 lanes, and the step between its generations. Past the first lane,
    /// the number takes the spare kinds and two of the generation's bits.
    pub const fn of_request(lane: usize, index: usize) -> (Self, u32) {
        let (high, low) = (lane as u32 / 4, lane as u32 % 4);
        match lane {
            0 => (Self::new(Kind::Request, index), 1 << 23),
            _ => (Self(Self::DYNAMIC | ((Self::SPARE_KINDS + high) % 16) << 26 | low << 23 | index as u32), 4 << 23),
        }
    }

    /// The lane that these bits name, unless they are of a request in the first.
    #[inline(always)]
    pub fn lane(self) -> Option<u8> {
        (!self.has_number_of(Kind::Request)).then(|| (4 * (self.spare_kind() % 4) + (self.0 >> 23) % 4) as u8)
    }
}

/// A kind of object with a table of its own. Dropping one must not enter the lane or run the user's code.
pub trait Object: Send + Sync + Sized + 'static {
    const KIND: Kind;

    fn table() -> &'static Table<Self>;
}

/// A counted reference, like `Arc`, except that predefined objects are never counted.
pub struct Ref<T: Object>(NonNull<Inner<T>>);

struct Inner<T> {
    predefined: bool,
    /// Zero until the first handle is made.
    id: AtomicU32,
    references: AtomicUsize,
    value: T,
}

// SAFETY: an `Object` is `Send + Sync`, and the count is atomic.
unsafe impl<T: Object> Send for Ref<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Object> Sync for Ref<T> {}

impl<T: Object> Ref<T> {
    pub fn new(value: T) -> Self {
        Self::allocate(value, false)
    }

    /// An object that lives for ever. Keep it in a static; each ABI has its own handle for it.
    pub fn predefined(value: T) -> Self {
        Self::allocate(value, true)
    }

    fn allocate(value: T, predefined: bool) -> Self {
        let inner = Inner { predefined, id: AtomicU32::new(0), references: AtomicUsize::new(1), value };
        Self(NonNull::from(Box::leak(Box::new(inner))))
    }

    #[inline]
    fn inner(&self) -> &Inner<T> {
        // SAFETY: the allocation lives as long as any reference does.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn is_predefined(&self) -> bool {
        self.inner().predefined
    }

    /// Whether both are the same object.
    #[inline]
    pub fn same(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    /// The object that a handle names, unless the handle is freed, stale or rubbish.
    ///
    /// The borrow lasts for the MPI call: the standard forbids freeing a handle while a call is being given it.
    /// Clone the reference to keep it across a wait or a callback.
    #[inline]
    pub fn find<'call>(id: Id) -> Option<&'call Self> {
        let slot = T::table().slot(id)?;
        // Acquire: pairs with the Release in `publish`.
        // SAFETY: a slot that shows an id holds a reference.
        (id.is_dynamic() && slot.id.load(Acquire) == id.0).then(|| unsafe { (*slot.object.get()).assume_init_ref() })
    }

    /// Gives the user one more handle. It is the same id each time, and each needs its own [`Ref::release`].
    pub fn publish(&self) -> Result<Id> {
        let table = T::table();
        let mut vacancies = table.vacancies.lock();
        let id = match self.inner().id.load(Relaxed) {
            0 => {
                let id = table.claim(&mut vacancies)?;
                vacancies.replacement = vacancies.last_released.take().zip(Some(id));
                id
            }
            id => Id(id),
        };
        self.inner().id.store(id.0, Relaxed);
        let slot = table.slot(id).expect("a claimed slot exists");
        if slot.handles.fetch_add(1, Relaxed) == 0 {
            // SAFETY: the table is locked, and nobody reads a slot that shows no id.
            unsafe { (*slot.object.get()).write(self.clone()) };
            // Release: pairs with the Acquire in `find`.
            slot.id.store(id.0, Release);
        }
        Ok(id)
    }

    /// Takes back one handle. After the last, the id finds nothing and the table lets go of the object.
    pub fn release(id: Id) {
        let table = T::table();
        let mut vacancies = table.vacancies.lock();
        let Some(slot) = table.slot(id).filter(|slot| id.is_dynamic() && slot.id.load(Relaxed) == id.0) else { return };
        if slot.handles.fetch_sub(1, Relaxed) == 1 {
            slot.id.store(0, Relaxed);
            vacancies.last_released = Some(id);
            // SAFETY: the slot showed an id, so it holds a reference, and it no longer shows one.
            let object = unsafe { (*slot.object.get()).assume_init_read() };
            drop(vacancies);
            drop(object);
        }
    }

    /// Makes the handles of `placeholder` name this object, which has never had any.
    ///
    /// # Safety
    /// No call is being given such a handle.
    pub unsafe fn supplant(&self, placeholder: &Self) {
        let table = T::table();
        let _vacancies = table.vacancies.lock();
        let Some(id) = placeholder.id() else { return };
        if let Some(slot) = table.slot(id).filter(|slot| slot.id.load(Relaxed) == id.0) {
            self.inner().id.store(placeholder.inner().id.swap(0, Relaxed), Relaxed);
            // SAFETY: the slot shows an id, so it holds a reference, which is not the last. Nobody reads it, as promised.
            *unsafe { (*slot.object.get()).assume_init_mut() } = self.clone();
        }
    }

    /// The newest object, if `id` was the last to be freed before that was made, and none has been freed since.
    pub fn replacement_of<'call>(id: Id) -> Option<&'call Self> {
        let vacancies = T::table().vacancies.lock();
        let (_, newest) = vacancies.replacement.filter(|&(old, _)| old == id && vacancies.last_released.is_none())?;
        Self::find(newest)
    }

    /// How many handles the user holds.
    pub fn handles(&self) -> u32 {
        self.id().and_then(|id| T::table().slot(id)).map_or(0, |slot| slot.handles.load(Relaxed))
    }

    /// The object's id, once it has been published.
    pub fn id(&self) -> Option<Id> {
        Some(Id(self.inner().id.load(Relaxed))).filter(|id| id.is_dynamic())
    }

    /// Every object of this kind to which the user holds a handle.
    pub fn published() -> Vec<Self> {
        let table = T::table();
        let vacancies = table.vacancies.lock();
        let slots = (0..vacancies.used).filter_map(|index| table.slot(Id::new(T::KIND, index)));
        slots.filter_map(|slot| Self::find(Id(slot.id.load(Relaxed))).cloned()).collect()
    }

    #[inline(never)]
    fn destroy(&mut self) {
        if let Some(id) = self.id() {
            T::table().vacancies.lock().freed.push_back(id.successor());
        }
        // SAFETY: this was the last reference, and the pointer came from a `Box`.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

impl<T: Object> Deref for Ref<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner().value
    }
}

impl<T: Object> Clone for Ref<T> {
    #[inline]
    fn clone(&self) -> Self {
        if !self.is_predefined() {
            self.inner().references.fetch_add(1, Relaxed);
        }
        Self(self.0)
    }
}

impl<T: Object> Drop for Ref<T> {
    #[inline]
    fn drop(&mut self) {
        // AcqRel: whoever drops the last reference sees all that the others did.
        if !self.is_predefined() && self.inner().references.fetch_sub(1, AcqRel) == 1 {
            self.destroy();
        }
    }
}

const CHUNK: usize = 1 << 10;

/// Finds the objects of one kind by id. Declare it as a static.
pub struct Table<T: Object> {
    chunks: [AtomicPtr<Slot<T>>; Id::LIMIT / CHUNK],
    vacancies: Mutex<Vacancies>,
}

struct Slot<T: Object> {
    /// The whole id while the user holds a handle, otherwise zero.
    id: AtomicU32,
    handles: AtomicU32,
    object: UnsafeCell<MaybeUninit<Ref<T>>>,
}

struct Vacancies {
    used: usize,
    /// Reused oldest first, so that a stale handle stays invalid for as long as possible.
    freed: VecDeque<Id>,
    /// The id whose last handle went last, unless an object has been made since.
    last_released: Option<Id>,
    /// What that was when the newest object was made, and this object's id.
    replacement: Option<(Id, Id)>,
}

impl<T: Object> Table<T> {
    #[expect(clippy::new_without_default, reason = "a table is only ever a static")]
    pub const fn new() -> Self {
        Self {
            chunks: [const { AtomicPtr::new(ptr::null_mut()) }; Id::LIMIT / CHUNK],
            vacancies: Mutex::new(Vacancies {
                used: 0,
                freed: VecDeque::new(),
                last_released: None,
                replacement: None,
            }),
        }
    }

    #[inline]
    fn slot(&self, id: Id) -> Option<&Slot<T>> {
        // Acquire: pairs with the Release in `claim`.
        let chunk = NonNull::new(self.chunks[id.index() / CHUNK].load(Acquire))?;
        // SAFETY: a chunk has `CHUNK` slots and is never freed.
        Some(unsafe { chunk.add(id.index() % CHUNK).as_ref() })
    }

    fn claim(&self, vacancies: &mut Vacancies) -> Result<Id> {
        // Resting a chunk's worth of slots lets 8,192 objects come and go before an id returns.
        if (vacancies.freed.len() >= CHUNK || vacancies.used == Id::LIMIT)
            && let Some(id) = vacancies.freed.pop_front()
        {
            return Ok(id);
        }
        let index = vacancies.used;
        if index == Id::LIMIT {
            return Err(error!(NoMem, "{} objects of kind {:?} exist already, which is the limit", Id::LIMIT, T::KIND));
        }
        if index.is_multiple_of(CHUNK) {
            let vacant = |_| Slot { id: 0.into(), handles: 0.into(), object: UnsafeCell::new(MaybeUninit::uninit()) };
            // Release: pairs with the Acquire in `slot`.
            self.chunks[index / CHUNK].store((0..CHUNK).map(vacant).collect::<Vec<_>>().leak().as_mut_ptr(), Release);
        }
        vacancies.used += 1;
        Ok(Id::new(T::KIND, index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Thing(u32);

    impl Object for Thing {
        const KIND: Kind = Kind::Info;

        fn table() -> &'static Table<Self> {
            static TABLE: Table<Thing> = Table::new();
            &TABLE
        }
    }

    #[test]
    fn an_id_finds_its_object_only_while_a_handle_is_held() {
        let thing = Ref::new(Thing(7));
        let id = thing.publish().unwrap();
        assert_eq!(thing.publish().unwrap(), id);
        Ref::<Thing>::release(id);
        assert_eq!(Ref::<Thing>::find(id).unwrap().0, thing.0);
        Ref::<Thing>::release(id);
        assert!(Ref::<Thing>::find(id).is_none());
        assert_eq!(thing.publish().unwrap(), id);
        assert_eq!((**Ref::<Thing>::find(id).unwrap()).0, 7);
    }

    #[test]
    fn a_requests_id_keeps_its_lane_and_index_and_is_of_no_other_kind() {
        for lane in 0..16 {
            let (first, step) = Id::of_request(lane, Id::LIMIT - 1);
            assert_ne!(first.advanced(step), first);
            for id in std::iter::successors(Some(first), |id| Some(id.advanced(step))).take(20) {
                assert_eq!((id.lane().map_or(0, usize::from), id.index()), (lane, Id::LIMIT - 1));
                assert_eq!(id.slot(), (lane + 1) * Id::LIMIT - 1);
                assert!(
                    id.is(Kind::Request) && (lane == 0 || !(1..=Kind::Session as u32).contains(&(id.0 >> 26 & 15)))
                );
            }
        }
    }

    #[test]
    fn stale_and_rubbish_ids_find_nothing() {
        let stale = Ref::new(Thing(0)).publish().unwrap();
        Ref::<Thing>::release(stale);
        for value in 0..4 * CHUNK as u32 {
            let id = Ref::new(Thing(value)).publish().unwrap();
            assert!(Ref::<Thing>::find(stale).is_none());
            assert!(Ref::<Thing>::find(Id::new(Kind::Comm, id.index())).is_none());
            Ref::<Thing>::release(id);
        }
        for bits in [0, 1, 0x4400_0000, 0xdead_beef, u32::MAX] {
            assert!(Ref::<Thing>::find(Id(bits)).is_none());
        }
    }
}
