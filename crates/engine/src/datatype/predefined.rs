//! The predefined datatypes (MPI 4.1 §3.2.2, §6.9.2, §6.9.4): their names, and what their bytes mean.
//!
//! C's types are those of 64-bit Linux, and Fortran's are gfortran's defaults.

use std::ffi::c_char;

/// A number as the processor holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    I128,
    U8,
    U16,
    U32,
    U64,
    F16,
    /// The upper half of an `F32`.
    BF16,
    F32,
    F64,
    /// C's `long double`.
    LongDouble,
    F128,
}

impl Scalar {
    /// The size in bytes, which is also the alignment.
    pub const fn size(self) -> usize {
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
            I128 | LongDouble | F128 => 16,
        }
    }
}

/// What a predefined type holds, by the groups that decide which operations apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Integer(Scalar),
    Real(Scalar),
    /// A real and an imaginary part.
    Complex(Scalar),
    Logical(Scalar),
    Byte,
    /// Data on which nothing is computed.
    Opaque(Scalar),
    /// A value and an index, laid out as a C struct.
    Pair(Predefined, Predefined),
    /// A bound without data.
    Marker,
}

use Form::{Complex, Integer, Logical, Marker, Opaque, Pair, Real};
use Scalar::{BF16, F16, F32, F64, F128, I8, I16, I32, I64, I128, LongDouble, U8, U16, U32, U64};

const CHAR: Scalar = if c_char::MIN == 0 { U8 } else { I8 };

macro_rules! predefined {
    ($($variant:ident $name:literal $form:expr,)*) => {
        /// The datatypes that have a name in `mpi.h`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum Predefined {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Predefined {
            /// Every predefined type; `ALL[p as usize]` is `p`.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name in `mpi.h`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What the type's bytes mean.
            pub const fn form(self) -> Form {
                match self {
                    $(Self::$variant => $form,)*
                }
            }
        }
    };
}

predefined! {
    Byte "MPI_BYTE" Form::Byte,
    Packed "MPI_PACKED" Opaque(U8),
    Lb "MPI_LB" Marker,
    Ub "MPI_UB" Marker,
    Aint "MPI_AINT" Integer(I64),
    Offset "MPI_OFFSET" Integer(I64),
    Count "MPI_COUNT" Integer(I64),

    Char "MPI_CHAR" Integer(CHAR),
    Wchar "MPI_WCHAR" Opaque(U32),
    SignedChar "MPI_SIGNED_CHAR" Integer(I8),
    UnsignedChar "MPI_UNSIGNED_CHAR" Integer(U8),
    Short "MPI_SHORT" Integer(I16),
    UnsignedShort "MPI_UNSIGNED_SHORT" Integer(U16),
    Int "MPI_INT" Integer(I32),
    Unsigned "MPI_UNSIGNED" Integer(U32),
    Long "MPI_LONG" Integer(I64),
    UnsignedLong "MPI_UNSIGNED_LONG" Integer(U64),
    LongLong "MPI_LONG_LONG_INT" Integer(I64),
    UnsignedLongLong "MPI_UNSIGNED_LONG_LONG" Integer(U64),
    Int8 "MPI_INT8_T" Integer(I8),
    Int16 "MPI_INT16_T" Integer(I16),
    Int32 "MPI_INT32_T" Integer(I32),
    Int64 "MPI_INT64_T" Integer(I64),
    Uint8 "MPI_UINT8_T" Integer(U8),
    Uint16 "MPI_UINT16_T" Integer(U16),
    Uint32 "MPI_UINT32_T" Integer(U32),
    Uint64 "MPI_UINT64_T" Integer(U64),
    Float16 "MPIX_C_FLOAT16" Real(F16),
    Bfloat16 "MPIX_BFLOAT16" Real(BF16),
    Float "MPI_FLOAT" Real(F32),
    Double "MPI_DOUBLE" Real(F64),
    LongDouble "MPI_LONG_DOUBLE" Real(LongDouble),
    CFloat16Complex "MPIX_C_SHORT_FLOAT_COMPLEX" Complex(F16),
    CBool "MPI_C_BOOL" Logical(U8),
    CFloatComplex "MPI_C_COMPLEX" Complex(F32),
    CDoubleComplex "MPI_C_DOUBLE_COMPLEX" Complex(F64),
    CLongDoubleComplex "MPI_C_LONG_DOUBLE_COMPLEX" Complex(LongDouble),

    CxxBool "MPI_CXX_BOOL" Logical(U8),
    CxxFloat16Complex "MPIX_CXX_SHORT_FLOAT_COMPLEX" Complex(F16),
    CxxFloatComplex "MPI_CXX_FLOAT_COMPLEX" Complex(F32),
    CxxDoubleComplex "MPI_CXX_DOUBLE_COMPLEX" Complex(F64),
    CxxLongDoubleComplex "MPI_CXX_LONG_DOUBLE_COMPLEX" Complex(LongDouble),

    Character "MPI_CHARACTER" Integer(CHAR),
    Integer "MPI_INTEGER" Integer(I32),
    Integer1 "MPI_INTEGER1" Integer(I8),
    Integer2 "MPI_INTEGER2" Integer(I16),
    Integer4 "MPI_INTEGER4" Integer(I32),
    Integer8 "MPI_INTEGER8" Integer(I64),
    Integer16 "MPI_INTEGER16" Integer(I128),
    Real "MPI_REAL" Real(F32),
    DoublePrecision "MPI_DOUBLE_PRECISION" Real(F64),
    Real2 "MPI_REAL2" Real(F16),
    Real4 "MPI_REAL4" Real(F32),
    Real8 "MPI_REAL8" Real(F64),
    Real16 "MPI_REAL16" Real(F128),
    Complex "MPI_COMPLEX" Complex(F32),
    DoubleComplex "MPI_DOUBLE_COMPLEX" Complex(F64),
    Complex4 "MPI_COMPLEX4" Complex(F16),
    Complex8 "MPI_COMPLEX8" Complex(F32),
    Complex16 "MPI_COMPLEX16" Complex(F64),
    Complex32 "MPI_COMPLEX32" Complex(F128),
    Logical "MPI_LOGICAL" Logical(I32),
    Logical1 "MPI_LOGICAL1" Logical(I8),
    Logical2 "MPI_LOGICAL2" Logical(I16),
    Logical4 "MPI_LOGICAL4" Logical(I32),
    Logical8 "MPI_LOGICAL8" Logical(I64),
    Logical16 "MPI_LOGICAL16" Logical(I128),

    FloatInt "MPI_FLOAT_INT" Pair(Self::Float, Self::Int),
    DoubleInt "MPI_DOUBLE_INT" Pair(Self::Double, Self::Int),
    LongInt "MPI_LONG_INT" Pair(Self::Long, Self::Int),
    ShortInt "MPI_SHORT_INT" Pair(Self::Short, Self::Int),
    TwoInt "MPI_2INT" Pair(Self::Int, Self::Int),
    LongDoubleInt "MPI_LONG_DOUBLE_INT" Pair(Self::LongDouble, Self::Int),
    TwoInteger "MPI_2INTEGER" Pair(Self::Integer, Self::Integer),
    TwoReal "MPI_2REAL" Pair(Self::Real, Self::Real),
    TwoDoublePrecision "MPI_2DOUBLE_PRECISION" Pair(Self::DoublePrecision, Self::DoublePrecision),
    TwoComplex "MPI_2COMPLEX" Pair(Self::Complex, Self::Complex),
    TwoDoubleComplex "MPI_2DOUBLE_COMPLEX" Pair(Self::DoubleComplex, Self::DoubleComplex),
}

impl Predefined {
    /// The bytes of data, without a pair's padding.
    pub const fn size(self) -> usize {
        match self.form() {
            Integer(scalar) | Real(scalar) | Logical(scalar) | Opaque(scalar) => scalar.size(),
            Complex(scalar) => 2 * scalar.size(),
            Form::Byte => 1,
            Pair(value, index) => value.size() + index.size(),
            Marker => 0,
        }
    }

    /// The alignment of the type as a member of a C struct.
    pub fn alignment(self) -> usize {
        match self.form() {
            Complex(scalar) => scalar.size(),
            Pair(value, index) => value.alignment().max(index.alignment()),
            _ => self.size().max(1),
        }
    }
}
