//! An open file (MPI 4.1 §14.2, §14.3, §14.6): its life, its size, its view and its pointers.
//!
//! A collective call here succeeds on all ranks or on none. Each first waits for the file's nonblocking accesses, so
//! that the team's own collectives start in the same order everywhere.

use std::fmt;
use std::sync::Arc;

use skein_settings::Locking;

use super::aggregators::Nodes;
use super::collectives::{Collectives, now};
use super::hints::{Hints, NewFile};
use super::mode::{Direction, Mode};
use super::queue::Queue;
use super::shared_pointer::SharedPointer;
use super::storage::{self, Storage};
use super::unheard::Unheard;
use super::view::View;
use crate::base::errhandler::ErrhandlerCell;
use crate::base::error::Result;
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::coll::plain::{self, Plain};
use crate::construct;
use crate::construct::memory_kinds;
use crate::datatype::{Datatype, Recipe};
use crate::error;
use crate::object::{Comm, Group, Team};
use crate::op::Builtin;
use crate::progress::Request;
use crate::sys::sync::{Mutex, MutexGuard};
use crate::transport::peer;

/// From where a seek counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

/// The arguments of `MPI_File_set_view`.
pub struct NewView<'a> {
    /// `None` is `MPI_DISPLACEMENT_CURRENT`.
    pub displacement: Option<usize>,
    pub etype: &'a Ref<Datatype>,
    pub filetype: &'a Ref<Datatype>,
    pub datarep: &'a str,
}

pub struct File {
    pub errhandler: ErrhandlerCell,
    /// As the program gave it.
    name: Box<[u8]>,
    pub team: Arc<Team>,
    pub(super) nodes: Nodes,
    pub(super) mode: Mode,
    pub(super) storage: Storage,
    pub(super) shared: SharedPointer,
    /// The nonblocking collective accesses.
    pub(super) queue: Arc<Queue>,
    /// The nonblocking independent ones, which must not wait for other ranks.
    pub(super) errands: Arc<Queue>,
    pub(super) unheard: Arc<Unheard>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub view: Arc<View>,
    /// The individual file pointer, as a position in the view.
    pub position: usize,
    pub hints: Hints,
    pub atomic: bool,
    /// The split collective that has begun, and its request.
    pub split: Option<(Direction, Request)>,
    closing: bool,
}

impl Object for File {
    const KIND: Kind = Kind::File;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<File> = Table::new();
        &TABLE
    }
}

/// Names the file in a message.
impl fmt::Display for File {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the file {:?}", self.storage.path())
    }
}

/// `MPI_File_delete`
pub fn delete(name: &[u8]) -> Result {
    storage::delete(storage::path_of(name))
}

/// If the library is about to end, does for the data of files that were left open what closing them would have done.
pub fn settle_open_files() -> Result {
    let files = if construct::init::has_one_client() { Ref::<File>::published() } else { Vec::new() };
    let settle = |file: &Ref<File>| {
        file.drain();
        if file.state().closing { Ok(()) } else { file.settle() }
    };
    files.iter().map(settle).fold(Ok(()), Result::and)
}

/// Collective, since the node that serves a file to the others sees no NFS.
fn must_all_lock(team: &Arc<Team>, nodes: &Nodes, storage: &Storage) -> Result<bool> {
    match skein_settings::get().io.io_locks {
        Locking::Auto if nodes.are_several() => {
            let mut is_on_nfs = [u8::from(storage.is_on_nfs)];
            plain::allreduce(team, &mut is_on_nfs, Builtin::Bor).and(Ok(is_on_nfs == [1]))
        }
        locking => Ok(locking == Locking::On),
    }
}

impl File {
    /// `MPI_File_open`. `arguments` are the file's name, mode and hints, or what is wrong with them.
    pub fn open(comm: &Comm, arguments: Result<(&[u8], Mode, Info)>, errhandler: ErrhandlerCell) -> Result<Ref<Self>> {
        let _pursuit = Purpose::FileOpen.pursue();
        let (collectives, ranks) =
            (Collectives { team: construct::comm::require_intra(comm)?, blocking: true }, comm.team.size());
        let arguments = arguments.and_then(|(name, mode, info)| Ok((name, mode.check()?, info)));
        let (name, mode, info) = now(collectives.agree_on("amode", arguments, |arguments| arguments.1.fingerprint()))?;
        let (path, name) = (storage::path_of(name), name.into());

        // One rank creates the file, so that `MPI_MODE_EXCL` means what it says.
        let create = || Storage::open(path, mode, Some(NewFile::of(&info)));
        let created = now(collectives.agree((comm.team.rank() == 0).then(create).transpose()))?;
        let storage = created.map_or_else(|| Storage::open_again(path, mode), Ok);
        let with_position = storage.and_then(|storage| Ok((if mode.append { storage.size()? } else { 0 }, storage)));
        let (position, mut storage) = now(collectives.agree(with_position))?;
        let nodes = Nodes::new(&peer::nodes(comm.team.group().peers()));
        storage.all_lock = must_all_lock(&comm.team, &nodes, &storage)?;

        let stripes = if comm.team.rank() == 0 { storage.stripes() } else { Default::default() };
        let hints =
            Hints::new(nodes.default_aggregators(), stripes).updated(&info, ranks).of_first_rank(collectives)?;
        let team = construct::team::duplicate(&comm.team)?;
        let shared = SharedPointer::new(&team, position)?;
        let state =
            Mutex::new(State { view: Arc::default(), position, hints, atomic: false, split: None, closing: false });
        let (queue, errands, unheard) = Default::default();
        Ok(Ref::new(Self { errhandler, name, team, nodes, mode, storage, shared, queue, errands, unheard, state }))
    }

    /// This rank's last word on its data.
    fn settle(&self) -> Result {
        let flushed = match self.storage.is_written() && !self.mode.delete_on_close {
            true if skein_settings::get().io.io_sync_on_close => self.storage.sync(),
            true => self.storage.flush(),
            false => Ok(()),
        };
        self.unheard.take().and(flushed)
    }

    /// `MPI_File_close`. After a failure the file is still open, and the next call does not repeat what failed. After a
    /// [fault](crate::base::error::Error::is_fault) it is closed.
    pub fn close(&self) -> Result {
        let _pursuit = Purpose::FileClose.pursue();
        match self.close_storage() {
            Err(error) if !error.is_fault() => Err(error),
            closed => closed.and(self.shared.free()),
        }
    }

    fn close_storage(&self) -> Result {
        let collectives = self.collectives()?;
        if !std::mem::replace(&mut self.state().closing, true) {
            now(collectives.agree(self.settle()))?;
            if self.mode.delete_on_close {
                self.on_first_rank(|| storage::delete(self.storage.path()))?;
            }
        }
        Ok(())
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn view(&self) -> Arc<View> {
        self.state().view.clone()
    }

    /// Waits for the nonblocking accesses.
    fn drain(&self) {
        self.errands.drain();
        self.queue.drain();
    }

    /// The way to start a blocking collective.
    pub(super) fn collectives(&self) -> Result<Collectives<'_>> {
        self.drain();
        Ok(Collectives { team: &self.team, blocking: true })
    }

    /// Lets rank 0 do something, and gives every rank the outcome.
    pub(super) fn on_first_rank<T: Plain>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let collectives = self.collectives()?;
        let value = now(collectives.agree((self.team.rank() == 0).then(action).transpose()))?;
        now(collectives.broadcast(value.unwrap_or(T::zeroed()), 0))
    }

    pub(super) fn check_not_sequential(&self) -> Result {
        match self.mode.sequential {
            true => Err(error!(UnsupportedOperation, "{self} was opened with MPI_MODE_SEQUENTIAL")),
            false => Ok(()),
        }
    }

    /// `MPI_File_get_amode`
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// `MPI_File_get_group`
    pub fn group(&self) -> &Ref<Group> {
        self.team.group()
    }

    /// `MPI_File_get_size`
    pub fn size(&self) -> Result<usize> {
        self.storage.size()
    }

    fn change_size(&self, size: i64, change: fn(&Storage, usize) -> Result) -> Result {
        let checked = match usize::try_from(size) {
            Err(_) => Err(error!(Arg, "size is {size}, but must not be negative")),
            Ok(_) if !self.mode.write => Err(error!(ReadOnly, "{self} was opened with MPI_MODE_RDONLY")),
            Ok(size) => self.check_not_sequential().and(Ok(size)),
        };
        let size = now(self.collectives()?.agree_on("size", checked, |&size| size as u64))?;
        self.on_first_rank(|| change(&self.storage, size))
    }

    /// `MPI_File_set_size`
    pub fn set_size(&self, size: i64) -> Result {
        let _pursuit = Purpose::FileSize.pursue();
        self.change_size(size, Storage::resize)
    }

    /// `MPI_File_preallocate`
    pub fn preallocate(&self, size: i64) -> Result {
        let _pursuit = Purpose::FilePreallocate.pursue();
        self.change_size(size, Storage::preallocate)
    }

    /// `MPI_File_sync`
    pub fn sync(&self) -> Result {
        let _pursuit = Purpose::FileSync.pursue();
        let collectives = self.collectives()?;
        let synced = if self.mode.write { self.storage.sync() } else { Ok(()) };
        now(collectives.agree(self.unheard.take().and(synced)))
    }

    /// `MPI_File_set_info`. The ranks must act alike, so rank 0's hints count.
    pub fn set_info(&self, info: Result<Info>) -> Result {
        let _pursuit = Purpose::FileInfo.pursue();
        self.take_hints(&now(self.collectives()?.agree(info))?)
    }

    fn take_hints(&self, info: &Info) -> Result {
        let hints = self.state().hints.updated(info, self.team.size());
        hints.of_first_rank(self.collectives()?).map(|hints| self.state().hints = hints)
    }

    /// `MPI_File_get_info`
    pub fn info(&self) -> Info {
        let mut info = self.state().hints.info();
        info.set(memory_kinds::KEY, memory_kinds::of(self.team.group()));
        info.set("filename", &*self.name);
        info
    }

    /// `MPI_File_set_atomicity`
    pub fn set_atomic(&self, atomic: bool) -> Result {
        let _pursuit = Purpose::FileAtomicity.pursue();
        now(self.collectives()?.agree_on("flag", Ok(()), |()| atomic.into())).map(|()| self.state().atomic = atomic)
    }

    /// `MPI_File_get_atomicity`
    pub fn is_atomic(&self) -> bool {
        self.state().atomic
    }

    fn check_view(&self, new: NewView) -> Result<(View, Option<usize>)> {
        match (new.displacement, self.mode.sequential) {
            (Some(disp), true) => {
                Err(error!(Arg, "disp is {disp}, but MPI_MODE_SEQUENTIAL needs MPI_DISPLACEMENT_CURRENT"))
            }
            (None, false) => Err(error!(Arg, "disp is MPI_DISPLACEMENT_CURRENT, which needs MPI_MODE_SEQUENTIAL")),
            _ => Ok((View::new(new.etype, new.filetype, new.datarep, self.mode.write)?, new.displacement)),
        }
    }

    /// `MPI_File_set_view`
    pub fn set_view(&self, new: Result<NewView>, info: Result<Info>) -> Result {
        let _pursuit = Purpose::FileView.pursue();
        let checked = new.and_then(|new| Ok((self.check_view(new)?, info?)));
        let ((mut view, displacement), info) = now(self.collectives()?.agree(checked))?;
        let old_position = self.on_first_rank(|| self.shared.replace(0))?;
        self.take_hints(&info)?;
        view.displacement = displacement.map_or_else(|| self.view().checked_offset(old_position), Ok)?;
        let mut state = self.state();
        (state.view, state.position) = (Arc::new(view), 0);
        Ok(())
    }

    /// `MPI_File_get_view`: the displacement, etype, filetype and representation. Derived types are new ones.
    pub fn describe_view(&self) -> Result<(usize, Ref<Datatype>, Ref<Datatype>, String)> {
        let view = self.view();
        let copy = |datatype: &Ref<Datatype>| match datatype.is_derived() {
            true => Datatype::create(Recipe::Dup(datatype.clone()), false),
            false => Ok(datatype.clone()),
        };
        Ok((view.displacement, copy(&view.etype)?, copy(&view.filetype)?, view.datarep.clone()))
    }

    /// `MPI_File_get_type_extent`
    pub fn type_extent(&self, datatype: &Ref<Datatype>) -> Result<isize> {
        self.view().representation.in_file(datatype).map(|in_file| in_file.extent())
    }

    /// `MPI_File_get_byte_offset`
    pub fn byte_offset(&self, offset: i64) -> Result<usize> {
        let view = self.view();
        view.checked_offset(view.position_of(offset)?)
    }

    /// Where a seek leads from the position `current`.
    fn sought(&self, offset: i64, whence: Whence, current: usize) -> Result<usize> {
        self.check_not_sequential()?;
        let view = self.view();
        let base = match whence {
            Whence::Start => return view.position_of(offset),
            Whence::Current => current,
            Whence::End => view.end_of_file(self.size()?)?,
        };
        match ((base / view.unit) as i64).saturating_add(offset) {
            ..0 => Err(error!(Arg, "offset is {offset}, which leads before the start of the view")),
            target => view.position_of(target),
        }
    }

    /// `MPI_File_seek`
    pub fn seek(&self, offset: i64, whence: Whence) -> Result {
        let current = self.state().position;
        self.sought(offset, whence, current).map(|position| self.state().position = position)
    }

    /// `MPI_File_seek_shared`
    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result {
        let _pursuit = Purpose::FileSeek.pursue();
        let key = |&whence: &Whence| (offset as u64) << 2 | whence as u64;
        let whence = now(self.collectives()?.agree_on("offset and whence", whence, key))?;
        self.on_first_rank(|| self.shared.replace(self.sought(offset, whence, self.shared.advance(0)?)?).map(drop))
    }

    /// `MPI_File_get_position`, in etypes.
    pub fn position(&self) -> Result<usize> {
        self.check_not_sequential()?;
        let state = self.state();
        Ok(state.position / state.view.unit)
    }

    /// `MPI_File_get_position_shared`, in etypes.
    pub fn shared_position(&self) -> Result<usize> {
        Ok(self.shared.advance(0)? / self.view().unit)
    }
}
