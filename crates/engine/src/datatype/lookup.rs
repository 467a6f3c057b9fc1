//! Finding a predefined datatype by its properties (MPI 4.1 §19.1.9, §6.9.4).

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::LazyLock;

use super::{Datatype, Form, FortranKind, Predefined, Recipe};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::error;
use crate::sys::sync::Mutex;

/// The classes of `MPI_Type_match_size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Integer,
    Real,
    Complex,
}

/// gfortran's kinds of integer, by decimal range.
const INTEGERS: [(i32, Predefined); 5] = {
    use Predefined::*;
    [(2, Integer1), (4, Integer2), (9, Integer4), (18, Integer8), (38, Integer16)]
};

/// gfortran's kinds of real, by decimal precision and range, each with its complex kind. Only x86 has kind 10.
const REALS: &[(i32, i32, Predefined, Predefined)] = &[
    (6, 37, Predefined::Real4, Predefined::Complex8),
    (15, 307, Predefined::Real8, Predefined::Complex16),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, Predefined::LongDouble, Predefined::CLongDoubleComplex),
    (33, 4931, Predefined::Real16, Predefined::Complex32),
];

/// A `FortranKind` with every field written. Optimised code compares the enum's unused bytes too, which valgrind reports.
type KindKey = (Discriminant<FortranKind>, [i64; 2]);

impl FortranKind {
    fn key(self) -> KindKey {
        let arguments = match self {
            Self::Integer { range } => [None, Some(range)],
            Self::Real { precision, range } | Self::Complex { precision, range } => [precision, range],
        };
        (discriminant(&self), arguments.map(|argument| argument.map_or(i64::MIN, i64::from)))
    }

    /// The type that `selected_int_kind` or `selected_real_kind` selects.
    fn selected(self) -> Result<Predefined> {
        let (precision, range) = match self {
            Self::Integer { range } => {
                let found = INTEGERS.iter().find(|kind| kind.0 >= range);
                return found
                    .map(|kind| kind.1)
                    .ok_or_else(|| error!(Arg, "r is {range}, but no integer has that range"));
            }
            Self::Real { precision, range } | Self::Complex { precision, range } => (precision, range),
        };
        if precision.or(range).is_none() {
            return Err(error!(Arg, "p and r are both MPI_UNDEFINED"));
        }
        let (precision, range) = (precision.unwrap_or(0), range.unwrap_or(0));
        match REALS.iter().find(|kind| kind.0 >= precision && kind.1 >= range) {
            Some(kind) => Ok(if matches!(self, Self::Real { .. }) { kind.2 } else { kind.3 }),
            None => Err(error!(Arg, "no real has a precision p of {precision} and a range r of {range}")),
        }
    }
}

impl Datatype {
    /// `MPI_Type_create_f90_*`. Equal arguments give the same type, which lives for ever.
    pub fn fortran(kind: FortranKind) -> Result<Ref<Self>> {
        static MADE: LazyLock<Mutex<HashMap<KindKey, Ref<Datatype>>>> = LazyLock::new(Mutex::default);
        let fresh = Self::create(Recipe::Fortran(kind, Self::predefined(kind.selected()?).clone()), false)?;
        Ok(MADE.lock().entry(kind.key()).or_insert(fresh).clone())
    }
}

impl Predefined {
    /// `MPI_Type_match_size`
    pub fn with_size(class: TypeClass, size: i32) -> Result<Self> {
        use Predefined::*;
        let candidates: &[Self] = match class {
            TypeClass::Integer => &[Integer1, Integer2, Integer4, Integer8, Integer16],
            TypeClass::Real => &[Real2, Real4, Real8, Real16],
            TypeClass::Complex => &[Complex4, Complex8, Complex16, Complex32],
        };
        let found = candidates.iter().find(|candidate| candidate.size() as i32 == size);
        found.copied().ok_or_else(|| error!(Arg, "size is {size}, but no type of class {class:?} has that size"))
    }

    /// `MPI_Type_get_value_index`: the named pair of this value and index, if there is one.
    pub fn pair(value: Self, index: Self) -> Option<Self> {
        // Complex numbers have no order, so their pairs are no value and index.
        let is_ordered = !matches!(value.form(), Form::Complex(_));
        Self::ALL.iter().copied().find(|pair| is_ordered && pair.form() == Form::Pair(value, index))
    }
}
