//! Data representations (MPI 4.1 §14.5): how long types are in a file, and converting buffers to and from it.

use std::collections::BTreeMap;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::mode::Direction;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::{Buffer, Datatype, Form, Predefined, Recipe};
use crate::error;
use crate::sys::sync::Mutex;

/// The functions given to `MPI_Register_datarep`, wrapped for their ABI.
pub trait Conversion: Send + Sync {
    /// The length of a basic type in the file.
    fn extent(&self, basic: Predefined) -> Result<usize>;

    /// Converts the first `elements` basic elements of `user` from or to `file`. Returns `false` if there is no function
    /// for this direction, in which case the file holds native data.
    ///
    /// # Safety
    /// Both must have that many elements.
    unsafe fn convert(&self, direction: Direction, user: Buffer, elements: usize, file: *mut u8) -> Result<bool>;
}

#[derive(Clone)]
pub(super) enum Representation {
    Native,
    External32,
    User(Arc<dyn Conversion>),
}

static REGISTERED: Mutex<BTreeMap<String, Arc<dyn Conversion>>> = Mutex::new(BTreeMap::new());

/// `MPI_Register_datarep`
pub fn register_representation(name: &str, conversion: Arc<dyn Conversion>) -> Result {
    let mut registered = REGISTERED.lock();
    if Representation::standard(name).is_some() || registered.contains_key(name) {
        return Err(error!(DupDatarep, "datarep is {name:?}, which is defined already"));
    }
    registered.insert(name.into(), conversion);
    Ok(())
}

/// The whole basic elements at the start of a buffer, and their lengths.
#[derive(Default)]
struct Prefix {
    elements: usize,
    native: usize,
    in_file: usize,
}

impl Representation {
    fn standard(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "native" | "internal" => Some(Self::Native),
            "external32" => Some(Self::External32),
            _ => None,
        }
    }

    pub fn find(name: &str) -> Result<Self> {
        let found = Self::standard(name).or_else(|| REGISTERED.lock().get(name).cloned().map(Self::User));
        found.ok_or_else(|| {
            error!(
                UnsupportedDatarep,
                "datarep is {name:?}, not \"native\", \"internal\", \"external32\" or a registered one"
            )
        })
    }

    pub fn is_native(&self) -> bool {
        matches!(self, Self::Native)
    }

    pub fn calls_back(&self) -> bool {
        matches!(self, Self::User(_))
    }

    fn size_of(&self, predefined: Predefined) -> Result<usize> {
        match (self, predefined.form()) {
            (Self::Native, _) => Ok(predefined.size()),
            (Self::External32, _) => Ok(predefined.external_size()),
            (_, Form::Pair(value, index)) => Ok(self.size_of(value)? + self.size_of(index)?),
            (Self::User(conversion), _) => conversion.extent(predefined),
        }
    }

    /// The type as it lies in the file. Displacements that count elements are scaled, and those in bytes are not.
    pub fn in_file(&self, datatype: &Ref<Datatype>) -> Result<Ref<Datatype>> {
        if self.is_native() { Ok(datatype.clone()) } else { self.rebuild(datatype, &mut FxHashMap::default()) }
    }

    fn rebuild(
        &self,
        datatype: &Ref<Datatype>,
        done: &mut FxHashMap<*const Datatype, Ref<Datatype>>,
    ) -> Result<Ref<Datatype>> {
        if let Some(rebuilt) = done.get(&(&raw const **datatype)) {
            return Ok(rebuilt.clone());
        }
        let mut recipe = datatype.recipe().clone();
        for old in recipe.types_mut() {
            *old = self.rebuild(old, done)?;
        }
        if let Some(predefined) = datatype.named().filter(|named| named.form() != Form::Marker) {
            let old = Datatype::predefined(Predefined::Byte).clone();
            recipe = Recipe::Contiguous { count: self.size_of(predefined)?, old };
        }
        let rebuilt = Datatype::create(recipe, false)?;
        done.insert(&raw const **datatype, rebuilt.clone());
        Ok(rebuilt)
    }

    /// The length of a buffer's data in the file.
    pub fn length(&self, buffer: Buffer) -> Result<usize> {
        match self {
            Self::Native => Ok(buffer.bytes()),
            Self::External32 => Ok(buffer.external_bytes()),
            Self::User(_) => self.in_file(buffer.datatype())?.bytes(buffer.count()),
        }
    }

    fn prefix(&self, buffer: Buffer, limit: usize) -> Result<Prefix> {
        let (mut prefix, mut outcome) = (Prefix::default(), Ok(()));
        let _ = buffer.datatype().visit_signature(buffer.count(), &mut |basic, wanted| {
            let Ok(size) = self.size_of(basic).map_err(|error| outcome = Err(error)) else { return Break(()) };
            let count = wanted.min((limit - prefix.in_file) / size);
            prefix.elements += count;
            prefix.native += count * basic.size();
            prefix.in_file += count * size;
            if count == wanted { Continue(()) } else { Break(()) }
        });
        outcome.and(Ok(prefix))
    }

    /// Converts between a buffer and `len` bytes of file data, which for a write are all of it. Returns the native
    /// length of the whole basic elements among them.
    ///
    /// # Safety
    /// `file` must have `len` bytes.
    pub unsafe fn convert(&self, direction: Direction, user: Buffer, file: *mut u8, len: usize) -> Result<usize> {
        // SAFETY: the caller's promise; no length is more than either side has.
        unsafe {
            let unconverted = |len| match direction {
                Direction::Read => user.try_unpack(0, file, len),
                Direction::Write => user.try_pack(0, file, len),
            };
            match (self, direction) {
                (Self::Native, _) => unreachable!("native data is moved as it is"),
                (Self::External32, Direction::Read) => return user.unpack_external(file, len),
                (Self::External32, Direction::Write) => user.pack_external(file)?,
                (Self::User(conversion), _) => {
                    let Prefix { elements, native, in_file } = self.prefix(user, len)?;
                    let convert = |user: Buffer| conversion.convert(direction, user, elements, file);
                    if elements > 0 && !user.on_host(direction == Direction::Read, convert)? {
                        if native != in_file {
                            return Err(error!(Conversion, "datarep has no conversion function, but changes extents"));
                        }
                        unconverted(native)?;
                    }
                    return Ok(native);
                }
            }
        }
        Ok(user.bytes())
    }
}
