//! The codes of the predefined handles in the standard ABI.

pub const MPI_COMM_NULL: u32 = 0x100;
pub const MPI_COMM_WORLD: u32 = 0x101;
pub const MPI_COMM_SELF: u32 = 0x102;

pub const MPI_GROUP_NULL: u32 = 0x108;
pub const MPI_GROUP_EMPTY: u32 = 0x109;

pub const MPI_DATATYPE_NULL: u32 = 0x200;
pub const MPI_AINT: u32 = 0x201;
pub const MPI_COUNT: u32 = 0x202;
pub const MPI_OFFSET: u32 = 0x203;
pub const MPI_PACKED: u32 = 0x207;
pub const MPI_SHORT: u32 = 0x208;
pub const MPI_INT: u32 = 0x209;
pub const MPI_LONG: u32 = 0x20a;
pub const MPI_LONG_LONG: u32 = 0x20b;
pub const MPI_UNSIGNED_SHORT: u32 = 0x20c;
pub const MPI_UNSIGNED: u32 = 0x20d;
pub const MPI_UNSIGNED_LONG: u32 = 0x20e;
pub const MPI_UNSIGNED_LONG_LONG: u32 = 0x20f;
pub const MPI_FLOAT: u32 = 0x210;
pub const MPI_C_FLOAT_COMPLEX: u32 = 0x212;
pub const MPI_CXX_FLOAT_COMPLEX: u32 = 0x213;
pub const MPI_DOUBLE: u32 = 0x214;
pub const MPI_C_DOUBLE_COMPLEX: u32 = 0x216;
pub const MPI_CXX_DOUBLE_COMPLEX: u32 = 0x217;
pub const MPI_LOGICAL: u32 = 0x218;
pub const MPI_INTEGER: u32 = 0x219;
pub const MPI_REAL: u32 = 0x21a;
pub const MPI_COMPLEX: u32 = 0x21b;
pub const MPI_DOUBLE_PRECISION: u32 = 0x21c;
pub const MPI_DOUBLE_COMPLEX: u32 = 0x21d;
pub const MPI_CHARACTER: u32 = 0x21e;
pub const MPI_LONG_DOUBLE: u32 = 0x220;
pub const MPI_C_LONG_DOUBLE_COMPLEX: u32 = 0x224;
pub const MPI_CXX_LONG_DOUBLE_COMPLEX: u32 = 0x225;
pub const MPI_FLOAT_INT: u32 = 0x228;
pub const MPI_DOUBLE_INT: u32 = 0x229;
pub const MPI_LONG_INT: u32 = 0x22a;
pub const MPI_2INT: u32 = 0x22b;
pub const MPI_SHORT_INT: u32 = 0x22c;
pub const MPI_LONG_DOUBLE_INT: u32 = 0x22d;
pub const MPI_2REAL: u32 = 0x230;
pub const MPI_2DOUBLE_PRECISION: u32 = 0x231;
pub const MPI_2INTEGER: u32 = 0x232;
pub const MPI_C_BOOL: u32 = 0x238;
pub const MPI_CXX_BOOL: u32 = 0x239;
pub const MPI_WCHAR: u32 = 0x23c;
pub const MPI_INT8_T: u32 = 0x240;
pub const MPI_UINT8_T: u32 = 0x241;
pub const MPI_CHAR: u32 = 0x243;
pub const MPI_SIGNED_CHAR: u32 = 0x244;
pub const MPI_UNSIGNED_CHAR: u32 = 0x245;
pub const MPI_BYTE: u32 = 0x247;
pub const MPI_INT16_T: u32 = 0x248;
pub const MPI_UINT16_T: u32 = 0x249;
pub const MPI_INT32_T: u32 = 0x250;
pub const MPI_UINT32_T: u32 = 0x251;
pub const MPI_INT64_T: u32 = 0x258;
pub const MPI_UINT64_T: u32 = 0x259;
pub const MPI_LOGICAL1: u32 = 0x2c0;
pub const MPI_INTEGER1: u32 = 0x2c1;
pub const MPI_LOGICAL2: u32 = 0x2c8;
pub const MPI_INTEGER2: u32 = 0x2c9;
pub const MPI_REAL2: u32 = 0x2ca;
pub const MPI_LOGICAL4: u32 = 0x2d0;
pub const MPI_INTEGER4: u32 = 0x2d1;
pub const MPI_REAL4: u32 = 0x2d2;
pub const MPI_COMPLEX4: u32 = 0x2d3;
pub const MPI_LOGICAL8: u32 = 0x2d8;
pub const MPI_INTEGER8: u32 = 0x2d9;
pub const MPI_REAL8: u32 = 0x2da;
pub const MPI_COMPLEX8: u32 = 0x2db;
pub const MPI_LOGICAL16: u32 = 0x2e0;
pub const MPI_INTEGER16: u32 = 0x2e1;
pub const MPI_REAL16: u32 = 0x2e2;
pub const MPI_COMPLEX16: u32 = 0x2e3;
pub const MPI_COMPLEX32: u32 = 0x2eb;

pub const MPI_OP_NULL: u32 = 0x20;
pub const MPI_SUM: u32 = 0x21;
pub const MPI_MIN: u32 = 0x22;
pub const MPI_MAX: u32 = 0x23;
pub const MPI_PROD: u32 = 0x24;
pub const MPI_BAND: u32 = 0x28;
pub const MPI_BOR: u32 = 0x29;
pub const MPI_BXOR: u32 = 0x2a;
pub const MPI_LAND: u32 = 0x30;
pub const MPI_LOR: u32 = 0x31;
pub const MPI_LXOR: u32 = 0x32;
pub const MPI_MINLOC: u32 = 0x38;
pub const MPI_MAXLOC: u32 = 0x39;
pub const MPI_REPLACE: u32 = 0x3c;
pub const MPI_NO_OP: u32 = 0x3d;

pub const MPI_ERRHANDLER_NULL: u32 = 0x140;
pub const MPI_ERRORS_ARE_FATAL: u32 = 0x141;
pub const MPI_ERRORS_ABORT: u32 = 0x142;
pub const MPI_ERRORS_RETURN: u32 = 0x143;

pub const MPI_INFO_NULL: u32 = 0x130;
pub const MPI_INFO_ENV: u32 = 0x131;

pub const MPI_WIN_NULL: u32 = 0x110;

pub const MPI_FILE_NULL: u32 = 0x118;

pub const MPI_SESSION_NULL: u32 = 0x120;

pub const MPI_REQUEST_NULL: u32 = 0x180;

pub const MPI_MESSAGE_NULL: u32 = 0x128;
pub const MPI_MESSAGE_NO_PROC: u32 = 0x129;
