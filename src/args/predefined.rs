//! Which handle names which predefined datatype.

use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use skein_engine::base::handle::Ref;
use skein_engine::datatype::{Datatype, Predefined};

use super::handle::Names;
use crate::flavor::*;

macro_rules! codes {
    ($($(#[$condition:meta])? $predefined:ident $code:ident,)*) => {
        const CODES: &[(u32, Predefined)] = &[$($(#[$condition])? ($code, Predefined::$predefined),)*];
    };
}

codes! {
    Byte MPI_BYTE, Packed MPI_PACKED, Aint MPI_AINT, Offset MPI_OFFSET, Count MPI_COUNT, Char MPI_CHAR, Wchar MPI_WCHAR,
    SignedChar MPI_SIGNED_CHAR, UnsignedChar MPI_UNSIGNED_CHAR, Short MPI_SHORT, UnsignedShort MPI_UNSIGNED_SHORT,
    Int MPI_INT, Unsigned MPI_UNSIGNED, Long MPI_LONG, UnsignedLong MPI_UNSIGNED_LONG, LongLong MPI_LONG_LONG,
    UnsignedLongLong MPI_UNSIGNED_LONG_LONG, Int8 MPI_INT8_T, Int16 MPI_INT16_T, Int32 MPI_INT32_T, Int64 MPI_INT64_T,
    Uint8 MPI_UINT8_T, Uint16 MPI_UINT16_T, Uint32 MPI_UINT32_T, Uint64 MPI_UINT64_T, Float MPI_FLOAT,
    Double MPI_DOUBLE, LongDouble MPI_LONG_DOUBLE, CBool MPI_C_BOOL, CFloatComplex MPI_C_FLOAT_COMPLEX,
    CDoubleComplex MPI_C_DOUBLE_COMPLEX, CLongDoubleComplex MPI_C_LONG_DOUBLE_COMPLEX, CxxBool MPI_CXX_BOOL,
    CxxFloatComplex MPI_CXX_FLOAT_COMPLEX, CxxDoubleComplex MPI_CXX_DOUBLE_COMPLEX,
    CxxLongDoubleComplex MPI_CXX_LONG_DOUBLE_COMPLEX, Character MPI_CHARACTER, Integer MPI_INTEGER,
    Integer1 MPI_INTEGER1, Integer2 MPI_INTEGER2, Integer4 MPI_INTEGER4, Integer8 MPI_INTEGER8, Integer16 MPI_INTEGER16,
    Real MPI_REAL, DoublePrecision MPI_DOUBLE_PRECISION, Real2 MPI_REAL2, Real4 MPI_REAL4, Real8 MPI_REAL8,
    Real16 MPI_REAL16, Complex MPI_COMPLEX, DoubleComplex MPI_DOUBLE_COMPLEX, Complex4 MPI_COMPLEX4,
    Complex8 MPI_COMPLEX8, Complex16 MPI_COMPLEX16, Complex32 MPI_COMPLEX32, Logical MPI_LOGICAL, Logical1 MPI_LOGICAL1,
    Logical2 MPI_LOGICAL2, Logical4 MPI_LOGICAL4, Logical8 MPI_LOGICAL8, Logical16 MPI_LOGICAL16,
    FloatInt MPI_FLOAT_INT, DoubleInt MPI_DOUBLE_INT, LongInt MPI_LONG_INT, ShortInt MPI_SHORT_INT, TwoInt MPI_2INT,
    LongDoubleInt MPI_LONG_DOUBLE_INT, TwoInteger MPI_2INTEGER, TwoReal MPI_2REAL,
    TwoDoublePrecision MPI_2DOUBLE_PRECISION,
    #[cfg(not(flavor = "standard"))] Lb MPI_LB,
    #[cfg(not(flavor = "standard"))] Ub MPI_UB,
    #[cfg(not(flavor = "standard"))] Float16 MPIX_C_FLOAT16,
    #[cfg(flavor = "mpich")] Bfloat16 MPIX_BFLOAT16,
    #[cfg(flavor = "openmpi")] CFloat16Complex MPIX_C_SHORT_FLOAT_COMPLEX,
    #[cfg(flavor = "openmpi")] CxxFloat16Complex MPIX_CXX_SHORT_FLOAT_COMPLEX,
    #[cfg(flavor = "openmpi")] TwoComplex MPI_2COMPLEX,
    #[cfg(flavor = "openmpi")] TwoDoubleComplex MPI_2DOUBLE_COMPLEX,
}

/// A hash under which no two predefined datatypes of any ABI collide.
const fn slot(code: u32) -> usize {
    (code ^ code >> 24) as u8 as usize
}

/// The code that belongs in each slot, and its type. A vacant slot has a code that belongs in another.
static SLOTS: [(u32, Predefined); 256] = {
    let mut slots = [(0, Predefined::Byte); 256];
    slots[0].0 = 1;
    let mut index = 0;
    while index < CODES.len() {
        assert!(slots[slot(CODES[index].0)].0 <= 1);
        slots[slot(CODES[index].0)] = CODES[index];
        index += 1;
    }
    slots
};

/// Each slot's object, from its first use on, so that later calls need not test the engine's lazy table.
static OBJECTS: [AtomicPtr<Ref<Datatype>>; 256] = [const { AtomicPtr::new(ptr::null_mut()) }; 256];

#[cold]
fn first_use(slot: usize) -> &'static Ref<Datatype> {
    let datatype = Datatype::predefined(SLOTS[slot].1);
    // Release: pairs with the Acquire in `predefined`.
    OBJECTS[slot].store(ptr::from_ref(datatype).cast_mut(), Release);
    datatype
}

impl Names for MPI_Datatype {
    type Object = Datatype;

    #[inline(always)]
    fn predefined(code: u32) -> Option<&'static Ref<Datatype>> {
        let slot = slot(code);
        // SAFETY: the pointer is null or came from a static reference.
        (SLOTS[slot].0 == code)
            .then(|| unsafe { OBJECTS[slot].load(Acquire).as_ref() }.unwrap_or_else(|| first_use(slot)))
    }

    fn predefined_code(datatype: &Ref<Datatype>) -> Option<u32> {
        let named = datatype.named()?;
        CODES.iter().find(|entry| entry.1 == named).map(|entry| entry.0)
    }
}
