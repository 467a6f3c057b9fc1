//! Reduction operations (MPI 4.1 §6.9): the predefined ones and the user's.
//!
//! A predefined operation applies to any datatype whose data is all of one suitable predefined type. Its result does not
//! depend on the count, the alignment or the processor's vector width.

mod function;
mod kernel;
mod reducer;
#[cfg(test)]
mod tests;
mod wide;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::any::Any;
use std::sync::LazyLock;

pub use kernel::Kernel;
pub use reducer::{Reducer, Spare};

use crate::base::error::{Error, Result};
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::base::leniency;
use crate::datatype::{Datatype, Predefined};
use crate::error;

macro_rules! builtins {
    ($($variant:ident $name:literal,)*) => {
        /// The predefined operations.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Builtin {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Builtin {
            /// Every predefined operation; `ALL[b as usize]` is `b`.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in `mpi.h`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

builtins! {
    Max "MPI_MAX", Min "MPI_MIN", Sum "MPI_SUM", Prod "MPI_PROD", Land "MPI_LAND", Band "MPI_BAND", Lor "MPI_LOR",
    Bor "MPI_BOR", Lxor "MPI_LXOR", Bxor "MPI_BXOR", Minloc "MPI_MINLOC", Maxloc "MPI_MAXLOC", Replace "MPI_REPLACE",
    NoOp "MPI_NO_OP",
}

/// A user's function, wrapped for its ABI and language. Any closure with the arguments of `call` is one.
pub trait UserFunction: Any + Send + Sync {
    /// Sets `inout` to `input` op `inout`.
    ///
    /// # Safety
    /// Each must hold `count` elements, which is not zero.
    unsafe fn call(&self, input: *const u8, inout: *mut u8, count: usize, datatype: &Ref<Datatype>);
}

impl<F: Fn(*const u8, *mut u8, usize, &Ref<Datatype>) + Send + Sync + 'static> UserFunction for F {
    unsafe fn call(&self, input: *const u8, inout: *mut u8, count: usize, datatype: &Ref<Datatype>) {
        self(input, inout, count, datatype)
    }
}

/// A reduction operation.
pub struct Op {
    action: Action,
}

#[expect(clippy::large_enum_variant, reason = "the kernel of a predefined operation is one load away")]
enum Action {
    Builtin { builtin: Builtin, kernels: [Option<Kernel>; Predefined::ALL.len()] },
    User { function: Box<dyn UserFunction>, commutative: bool },
}

impl Object for Op {
    const KIND: Kind = Kind::Op;

    #[inline]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<Op> = Table::new();
        &TABLE
    }
}

impl Op {
    /// The operation that a name in `mpi.h` stands for.
    #[inline]
    pub fn predefined(builtin: Builtin) -> &'static Ref<Self> {
        static ALL: LazyLock<[Ref<Op>; Builtin::ALL.len()]> = LazyLock::new(|| {
            let limit = skein_settings::get().op.simd;
            std::array::from_fn(|index| {
                let builtin = Builtin::ALL[index];
                let kernels = std::array::from_fn(|element| Kernel::find(builtin, Predefined::ALL[element], limit));
                Ref::predefined(Op { action: Action::Builtin { builtin, kernels } })
            })
        });
        &ALL[builtin as usize]
    }

    /// `MPI_Op_create`
    pub fn user(function: impl UserFunction, commutative: bool) -> Ref<Self> {
        Ref::new(Self { action: Action::User { function: Box::new(function), commutative } })
    }

    /// What was given to [`Op::user`], if it is an `F`.
    pub fn function<F: UserFunction>(&self) -> Option<&F> {
        match &self.action {
            Action::User { function, .. } => (&**function as &dyn Any).downcast_ref(),
            Action::Builtin { .. } => None,
        }
    }

    /// Which predefined operation this is, if any.
    #[inline]
    pub fn builtin(&self) -> Option<Builtin> {
        match self.action {
            Action::Builtin { builtin, .. } => Some(builtin),
            Action::User { .. } => None,
        }
    }

    /// `MPI_Op_commutative`
    #[inline]
    pub fn is_commutative(&self) -> bool {
        match self.action {
            Action::Builtin { builtin, .. } => !matches!(builtin, Builtin::Replace | Builtin::NoOp),
            Action::User { commutative, .. } => commutative,
        }
    }

    /// The code for a one-sided accumulate on the packed data of `datatype`, which takes only predefined operations.
    /// It counts `MPI_BYTE` as an unsigned integer: programs such as mpi4py's tests rely on MPICH accepting that.
    #[inline]
    pub fn kernel(&self, datatype: &Datatype) -> Result<Kernel> {
        match (&self.action, datatype.element()) {
            (Action::Builtin { kernels, .. }, Some(Predefined::Byte)) => {
                kernels[Predefined::Uint8 as usize].ok_or_else(|| self.refusal(datatype))
            }
            _ => self.standard_kernel(datatype),
        }
    }

    /// The code for the pairs of a predefined operation and a datatype that reductions take.
    #[inline]
    fn standard_kernel(&self, datatype: &Datatype) -> Result<Kernel> {
        let Action::Builtin { kernels, .. } = &self.action else { return Err(self.refusal(datatype)) };
        let kernel = match datatype.element() {
            Some(element) => kernels[element as usize],
            // Without data any kernel will do, and those that take opaque data take a mixture too.
            None if datatype.size() == 0 => kernels.iter().find_map(|&kernel| kernel),
            None => kernels[Predefined::Packed as usize],
        };
        kernel.map_or_else(|| self.lenient_kernel(datatype), Ok)
    }

    /// Open MPI computes on bytes and on logicals of a stated size as on integers.
    #[cold]
    fn lenient_kernel(&self, datatype: &Datatype) -> Result<Kernel> {
        let integer = match datatype.element() {
            Some(Predefined::Byte) => Some(Predefined::Uint8),
            Some(Predefined::Logical1) => Some(Predefined::Int8),
            Some(Predefined::Logical2) => Some(Predefined::Int16),
            Some(Predefined::Logical8) => Some(Predefined::Int64),
            _ => None,
        };
        let kernel = integer.and_then(|integer| self.standard_kernel(Datatype::predefined(integer)).ok());
        kernel.filter(|_| leniency::forgives(|| self.refusal(datatype))).ok_or_else(|| self.refusal(datatype))
    }

    #[cold]
    fn refusal(&self, datatype: &Datatype) -> Error {
        match self.builtin() {
            Some(builtin) => error!(Op, "op is {}, which is not defined for {datatype}", builtin.name()),
            None => error!(Op, "op is user-defined, but one-sided calls take only predefined operations"),
        }
    }
}

impl Ref<Op> {
    /// Binds the operation to a datatype, unless a reduction may not apply it to that type.
    #[inline]
    pub fn reducer(&self, datatype: &Ref<Datatype>) -> Result<Reducer> {
        let kernel = match self.builtin() {
            Some(builtin @ (Builtin::Replace | Builtin::NoOp)) => {
                return Err(error!(Op, "op is {}, which is only for one-sided calls", builtin.name()));
            }
            Some(_) => Some(self.standard_kernel(datatype)?),
            None => None,
        };
        Ok(Reducer::new(kernel, self, datatype))
    }
}
