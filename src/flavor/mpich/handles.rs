//! The codes of the predefined handles in MPICH's ABI.

pub const MPI_COMM_NULL: u32 = 0x0400_0000;
pub const MPI_COMM_WORLD: u32 = 0x4400_0000;
pub const MPI_COMM_SELF: u32 = 0x4400_0001;

pub const MPI_GROUP_NULL: u32 = 0x0800_0000;
pub const MPI_GROUP_EMPTY: u32 = 0x4800_0000;

pub const MPI_DATATYPE_NULL: u32 = 0x0c00_0000;
pub const MPI_AINT: u32 = 0x4c00_0843;
pub const MPI_COUNT: u32 = 0x4c00_0845;
pub const MPI_OFFSET: u32 = 0x4c00_0844;
pub const MPI_PACKED: u32 = 0x4c00_010f;
pub const MPI_SHORT: u32 = 0x4c00_0203;
pub const MPI_INT: u32 = 0x4c00_0405;
pub const MPI_LONG: u32 = 0x4c00_0807;
pub const MPI_LONG_LONG: u32 = 0x4c00_0809;
pub const MPI_UNSIGNED_SHORT: u32 = 0x4c00_0204;
pub const MPI_UNSIGNED: u32 = 0x4c00_0406;
pub const MPI_UNSIGNED_LONG: u32 = 0x4c00_0808;
pub const MPI_UNSIGNED_LONG_LONG: u32 = 0x4c00_0819;
pub const MPI_FLOAT: u32 = 0x4c00_040a;
pub const MPI_C_FLOAT_COMPLEX: u32 = 0x4c00_0840;
pub const MPI_CXX_FLOAT_COMPLEX: u32 = 0x4c00_0834;
pub const MPI_DOUBLE: u32 = 0x4c00_080b;
pub const MPI_C_DOUBLE_COMPLEX: u32 = 0x4c00_1041;
pub const MPI_CXX_DOUBLE_COMPLEX: u32 = 0x4c00_1035;
pub const MPI_LOGICAL: u32 = 0x4c00_041d;
pub const MPI_INTEGER: u32 = 0x4c00_041b;
pub const MPI_REAL: u32 = 0x4c00_041c;
pub const MPI_COMPLEX: u32 = 0x4c00_081e;
pub const MPI_DOUBLE_PRECISION: u32 = 0x4c00_081f;
pub const MPI_DOUBLE_COMPLEX: u32 = 0x4c00_1022;
pub const MPI_CHARACTER: u32 = 0x4c00_011a;
pub const MPI_LONG_DOUBLE: u32 = 0x4c00_100c;
pub const MPI_C_LONG_DOUBLE_COMPLEX: u32 = 0x4c00_2042;
pub const MPI_CXX_LONG_DOUBLE_COMPLEX: u32 = 0x4c00_2036;
pub const MPI_FLOAT_INT: u32 = 0x8c00_0000;
pub const MPI_DOUBLE_INT: u32 = 0x8c00_0001;
pub const MPI_LONG_INT: u32 = 0x8c00_0002;
pub const MPI_2INT: u32 = 0x4c00_0816;
pub const MPI_SHORT_INT: u32 = 0x8c00_0003;
pub const MPI_LONG_DOUBLE_INT: u32 = 0x8c00_0004;
pub const MPI_2REAL: u32 = 0x4c00_0821;
pub const MPI_2DOUBLE_PRECISION: u32 = 0x4c00_1023;
pub const MPI_2INTEGER: u32 = 0x4c00_0820;
pub const MPI_C_BOOL: u32 = 0x4c00_013f;
pub const MPI_CXX_BOOL: u32 = 0x4c00_0133;
pub const MPI_WCHAR: u32 = 0x4c00_040e;
pub const MPI_INT8_T: u32 = 0x4c00_0137;
pub const MPI_UINT8_T: u32 = 0x4c00_013b;
pub const MPI_CHAR: u32 = 0x4c00_0101;
pub const MPI_SIGNED_CHAR: u32 = 0x4c00_0118;
pub const MPI_UNSIGNED_CHAR: u32 = 0x4c00_0102;
pub const MPI_BYTE: u32 = 0x4c00_010d;
pub const MPI_INT16_T: u32 = 0x4c00_0238;
pub const MPI_UINT16_T: u32 = 0x4c00_023c;
pub const MPI_INT32_T: u32 = 0x4c00_0439;
pub const MPI_UINT32_T: u32 = 0x4c00_043d;
pub const MPI_INT64_T: u32 = 0x4c00_083a;
pub const MPI_UINT64_T: u32 = 0x4c00_083e;
pub const MPI_LOGICAL1: u32 = 0x4c00_0147;
pub const MPI_INTEGER1: u32 = 0x4c00_012d;
pub const MPI_LOGICAL2: u32 = 0x4c00_0248;
pub const MPI_INTEGER2: u32 = 0x4c00_022f;
pub const MPI_REAL2: u32 = 0x4c00_0226;
pub const MPI_LOGICAL4: u32 = 0x4c00_0449;
pub const MPI_INTEGER4: u32 = 0x4c00_0430;
pub const MPI_REAL4: u32 = 0x4c00_0427;
pub const MPI_COMPLEX4: u32 = 0x4c00_042e;
pub const MPI_LOGICAL8: u32 = 0x4c00_084a;
pub const MPI_INTEGER8: u32 = 0x4c00_0831;
pub const MPI_REAL8: u32 = 0x4c00_0829;
pub const MPI_COMPLEX8: u32 = 0x4c00_0828;
pub const MPI_LOGICAL16: u32 = 0x4c00_104b;
pub const MPI_INTEGER16: u32 = 0x4c00_1032;
pub const MPI_REAL16: u32 = 0x4c00_102b;
pub const MPI_COMPLEX16: u32 = 0x4c00_102a;
pub const MPI_COMPLEX32: u32 = 0x4c00_202c;
pub const MPI_LB: u32 = 0x4c00_0010;
pub const MPI_UB: u32 = 0x4c00_0011;
pub const MPIX_C_FLOAT16: u32 = 0x4c00_0246;
pub const MPIX_BFLOAT16: u32 = 0x4c00_024c;

pub const MPI_OP_NULL: u32 = 0x1800_0000;
pub const MPI_SUM: u32 = 0x5800_0003;
pub const MPI_MIN: u32 = 0x5800_0002;
pub const MPI_MAX: u32 = 0x5800_0001;
pub const MPI_PROD: u32 = 0x5800_0004;
pub const MPI_BAND: u32 = 0x5800_0006;
pub const MPI_BOR: u32 = 0x5800_0008;
pub const MPI_BXOR: u32 = 0x5800_000a;
pub const MPI_LAND: u32 = 0x5800_0005;
pub const MPI_LOR: u32 = 0x5800_0007;
pub const MPI_LXOR: u32 = 0x5800_0009;
pub const MPI_MINLOC: u32 = 0x5800_000b;
pub const MPI_MAXLOC: u32 = 0x5800_000c;
pub const MPI_REPLACE: u32 = 0x5800_000d;
pub const MPI_NO_OP: u32 = 0x5800_000e;

pub const MPI_ERRHANDLER_NULL: u32 = 0x1400_0000;
pub const MPI_ERRORS_ARE_FATAL: u32 = 0x5400_0000;
pub const MPI_ERRORS_ABORT: u32 = 0x5400_0003;
pub const MPI_ERRORS_RETURN: u32 = 0x5400_0001;
pub const MPIR_ERRORS_THROW_EXCEPTIONS: u32 = 0x5400_0002;

pub const MPI_INFO_NULL: u32 = 0x1c00_0000;
pub const MPI_INFO_ENV: u32 = 0x5c00_0001;

pub const MPI_WIN_NULL: u32 = 0x2000_0000;

pub const MPI_FILE_NULL: u32 = 0x0;

pub const MPI_SESSION_NULL: u32 = 0x3800_0000;

pub const MPI_REQUEST_NULL: u32 = 0x2c00_0000;

pub const MPI_MESSAGE_NULL: u32 = 0x2c00_0000;
pub const MPI_MESSAGE_NO_PROC: u32 = 0x6c00_0000;
