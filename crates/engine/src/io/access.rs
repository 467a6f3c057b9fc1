//! Reading and writing (MPI 4.1 §14.4): every combination of positioning, coordination and synchronism.
//!
//! A rank whose arguments are wrong still takes part in a collective access, with no data, so that every rank returns.
//! A file pointer moves when an access starts, by the amount that was asked for.

use std::sync::Arc;

use super::collectives::{Collectives, now};
use super::file::File;
use super::hints::Hints;
use super::independent::Transfer;
use super::mode::Direction;
use super::queue::Work;
use super::scratch::Scratch;
use super::two_phase::{self, Aggregation, Summary};
use super::unheard::Witness;
use super::view::View;
use crate::base::error::{Error, Result};
use crate::base::handle::Ref;
use crate::datatype::{Buffer, HeldBuffer};
use crate::error;
use crate::progress::{self, Extension, Owner, Request, Status, deputy};

/// Where an access starts.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// At an explicit offset, in etypes.
    At(i64),
    /// At this process's own file pointer.
    Individual,
    /// At the shared file pointer. In a collective access the ranks' data follows in the order of ranks.
    Shared,
}

/// The arguments of a read or write.
pub struct Access<'a> {
    pub direction: Direction,
    pub start: Start,
    /// The user's buffer, or what is wrong with it.
    pub buffer: Result<Buffer<'a>>,
}

/// An access that has passed its checks.
struct Prepared {
    direction: Direction,
    view: Arc<View>,
    hints: Hints,
    atomic: bool,
    /// The position in the view.
    start: usize,
    /// The data in the file's representation.
    data: HeldBuffer,
    /// If that is not the native one: the user's buffer, and the memory behind `data`.
    converted: Option<(HeldBuffer, Scratch)>,
}

impl Prepared {
    fn transfer<'a>(&'a self, file: &'a File) -> Transfer<'a> {
        Transfer { storage: &file.storage, view: &self.view, start: self.start, data: self.data.get() }
    }

    /// Returns how many bytes of the file were moved.
    fn move_alone(&self, file: &File) -> Result<usize> {
        let transfer = self.transfer(file);
        let access = || match self.direction {
            Direction::Read => transfer.read(self.hints),
            Direction::Write => transfer.write().and(Ok(transfer.data.bytes())),
        };
        match transfer.positions() {
            positions if positions.is_empty() => Ok(0),
            positions if self.atomic || file.storage.needs_locks() => {
                file.storage.locked(self.direction, self.view.span(positions), access)
            }
            _ => access(),
        }
    }

    /// The same with the other ranks. In atomic mode each rank's data must stay one access.
    async fn move_together(&self, file: &File, collectives: Collectives<'_>) -> Result<usize> {
        let all = collectives.allgather(Summary::of(self.transfer(file))).await?;
        match two_phase::plan(&all, self.direction, self.hints, file.storage.all_lock).filter(|_| !self.atomic) {
            Some(hull) => {
                let aggregators = file.nodes.aggregators(self.hints.aggregators);
                Aggregation::run(collectives, self.transfer(file), self.direction, self.hints, aggregators, hull).await
            }
            None => self.move_alone(file),
        }
    }

    /// Returns the bytes of the user's buffer that `moved` bytes of the file stand for.
    fn finish(&self, moved: usize) -> Result<usize> {
        match (&self.converted, self.direction) {
            (None, _) => Ok(moved),
            (Some((user, _)), Direction::Write) => Ok(user.get().bytes()),
            // SAFETY: so many bytes were read into the data.
            (Some((user, _)), Direction::Read) => unsafe {
                let scratch = self.data.get().host_bytes().expect("converted data is in our own memory");
                self.view.representation.convert(Direction::Read, user.get(), scratch, moved)
            },
        }
    }
}

impl File {
    fn without_data(&self, direction: Direction) -> Prepared {
        let state = self.state();
        let (view, hints, atomic) = (state.view.clone(), state.hints, state.atomic);
        Prepared { direction, view, hints, atomic, start: 0, data: Buffer::empty().hold(), converted: None }
    }

    /// Checks an access and converts what it writes. It has no position yet.
    fn prepare(&self, Access { direction, start, buffer }: Access) -> Result<Prepared> {
        let (user, mut prepared) = (buffer?, self.without_data(direction));
        match direction {
            Direction::Read if !self.mode.read => Err(error!(Access, "{self} was opened with MPI_MODE_WRONLY")),
            Direction::Write if !self.mode.write => Err(error!(ReadOnly, "{self} was opened with MPI_MODE_RDONLY")),
            _ if matches!(start, Start::Shared) => Ok(()),
            _ => self.check_not_sequential(),
        }?;
        let view = &prepared.view;
        let len = view.representation.length(user)?;
        if !len.is_multiple_of(view.unit) {
            return Err(error!(Type, "the data has {len} bytes, which is no multiple of the etype's {}", view.unit));
        }
        if len > 0 && view.is_empty() {
            return Err(error!(Type, "the data has {len} bytes, but the view's filetype has none"));
        }
        prepared.data = user.hold();
        if !view.representation.is_native() {
            let mut scratch = Scratch::default();
            let address = scratch.room(len)?;
            // SAFETY: the scratch has `len` bytes, and is kept beside the buffer that names it.
            unsafe {
                if direction == Direction::Write {
                    view.representation.convert(direction, user, address, len)?;
                }
                prepared.data = Buffer::bytes_at(address, len).hold();
            }
            prepared.converted = Some((user.hold(), scratch));
        }
        Ok(prepared)
    }

    /// Prepares an access that needs no other rank to find its position.
    fn place(&self, access: Access) -> Result<Prepared> {
        let start = access.start;
        let prepared = self.prepare(access)?;
        let (view, len) = (&prepared.view, prepared.data.get().bytes());
        let checked = |start: usize| view.reach(start.saturating_add(len)).and(Ok(start));
        let start = match start {
            Start::At(offset) => checked(view.position_of(offset)?)?,
            Start::Shared => checked(self.shared.advance(len)?)?,
            Start::Individual => {
                let mut state = self.state();
                checked(state.position).inspect(|start| state.position = start + len)?
            }
        };
        Ok(Prepared { start, ..prepared })
    }

    /// Prepares an ordered access. No rank goes on before the shared pointer has moved.
    fn place_in_order(&self, access: Access) -> Result<Prepared> {
        let (prepared, collectives, rank) = (self.prepare(access), self.collectives()?, self.team.rank());
        let lengths = now(collectives.allgather(prepared.as_ref().map_or(0, |prepared| prepared.data.get().bytes())))?;
        let sum = |ranks: usize| lengths[..ranks].iter().copied().fold(0, usize::saturating_add);
        let first = self.on_first_rank(|| self.shared.advance(sum(lengths.len())));
        let (prepared, first) = (prepared?, first?);
        prepared.view.reach(first.saturating_add(sum(rank + 1)))?;
        Ok(Prepared { start: first + sum(rank), ..prepared })
    }

    /// An independent access. Returns the bytes for its status.
    pub fn access(&self, access: Access) -> Result<usize> {
        let prepared = self.place(access)?;
        prepared.finish(prepared.move_alone(self)?)
    }

    /// A blocking collective access.
    pub fn access_all(&self, access: Access) -> Result<usize> {
        let direction = access.direction;
        if let Start::Shared = access.start {
            let prepared = self.place_in_order(access)?;
            return prepared.finish(prepared.move_alone(self)?);
        }
        now(self.together(self.collectives()?, direction, self.place(access)))
    }

    async fn together(
        &self,
        collectives: Collectives<'_>,
        direction: Direction,
        prepared: Result<Prepared>,
    ) -> Result<usize> {
        match prepared {
            Ok(prepared) => prepared.finish(prepared.move_together(self, collectives).await?),
            Err(error) => self.without_data(direction).move_together(self, collectives).await.and(Err(error)),
        }
    }

    /// The end of a split collective. Returns the bytes for its status.
    pub fn end(&self, direction: Direction) -> Result<usize> {
        let split = self.state().split.take_if(|split| split.0 == direction);
        let (_, request) =
            split.ok_or_else(|| error!(Io, "{self} has no split collective of this kind that has begun"))?;
        let (status, outcome) = request.wait();
        outcome.and(Ok(status.bytes))
    }

    /// Whether an access gets a thread. A short one that needs no lock is over sooner than that could be started.
    fn wants_thread(&self, prepared: &Prepared) -> bool {
        let is_long = prepared.data.get().bytes() >= skein_settings::get().io.io_background_size;
        (is_long || prepared.atomic || self.storage.needs_locks())
            && deputy::is_enabled()
            && (deputy::may_call_back() || !prepared.view.representation.calls_back())
    }
}

/// The request of an access that has been queued.
struct Promise(Request, Arc<Witness>);

impl Promise {
    fn keep(self, outcome: Result<usize>) {
        let status = Status::of_bytes(*outcome.as_ref().unwrap_or(&0));
        self.1.note(outcome.as_ref().err());
        self.0.complete(status, outcome.map(drop)).expect("the request is active, and its witness never fails");
    }
}

impl Ref<File> {
    fn request(&self, extension: Option<Arc<dyn Extension>>) -> Result<Request> {
        Request::new(self.id().map_or(Owner::Nobody, Owner::Handle), extension)
    }

    fn promise(&self) -> Result<Promise> {
        let witness = Witness::new(&self.unheard);
        Ok(Promise(self.request(Some(witness.clone()))?, witness))
    }

    /// A nonblocking independent access.
    pub fn start(&self, access: Access) -> Result<Request> {
        self.start_alone(self.place(access)?)
    }

    fn start_alone(&self, prepared: Prepared) -> Result<Request> {
        let calls_back = prepared.view.representation.calls_back();
        if !self.wants_thread(&prepared) && self.errands.is_idle() {
            let (bytes, request) = (prepared.finish(prepared.move_alone(self)?)?, self.request(None)?);
            return request.complete(Status::of_bytes(bytes), Ok(())).and(Ok(request));
        }
        let (file, promise) = (self.clone(), self.promise()?);
        let request = promise.0;
        let work = async move { promise.keep(prepared.move_alone(&file).and_then(|moved| prepared.finish(moved))) };
        // SAFETY: all that keeps the work from being `Send` is the addresses of buffers.
        unsafe { self.errands.start(calls_back, Work { future: Box::pin(work), wants_thread: true }) };
        Ok(request)
    }

    /// A nonblocking collective access. It waits for no other rank.
    pub fn start_all(&self, access: Access) -> Result<Request> {
        let (file, direction) = (self.clone(), access.direction);
        let (prepared, promise) = match self.place(access).and_then(|prepared| Ok((prepared, self.promise()?))) {
            Ok((prepared, promise)) => (Ok(prepared), Ok(promise)),
            Err(error) => (Err(error.clone()), Err(error)),
        };
        let wants_thread = prepared.as_ref().is_ok_and(|prepared| self.wants_thread(prepared));
        let calls_back = self.state().view.representation.calls_back();
        let request = promise.as_ref().map(|promise| promise.0).map_err(Error::clone);
        let work = async move {
            let outcome = file.together(Collectives { team: &file.team, blocking: false }, direction, prepared).await;
            if let Ok(promise) = promise {
                promise.keep(outcome);
            }
        };
        // SAFETY: all that keeps the work from being `Send` is the addresses of buffers.
        unsafe { self.queue.start(calls_back, Work { future: Box::pin(work), wants_thread }) };
        request
    }

    /// The start of a split collective. An ordered one waits for the other ranks, to learn its position.
    pub fn begin(&self, mut access: Access) -> Result {
        let direction = access.direction;
        if self.state().split.is_some() {
            access.buffer = Err(error!(Io, "{} has a split collective that has begun and not ended", **self));
        }
        let request = match access.start {
            Start::Shared => self.start_alone(self.place_in_order(access)?),
            _ => self.start_all(access),
        };
        self.state().split = Some((direction, request?));
        progress::leave_running();
        Ok(())
    }
}
