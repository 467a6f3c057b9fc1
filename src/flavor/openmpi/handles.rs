//! The predefined handles of Open MPI's ABI. Each is the address of an exported object, and its code is its Fortran value.
//!
//! An executable gets its own copy of each object that it names, so the sizes are part of the ABI. The contents are
//! not: the objects stay zero. `crates/fortran` reads the codes from the lines of the table.

use skein_engine::base::handle::Kind;

#[repr(C, align(16))]
pub struct Opaque<const SIZE: usize>([u8; SIZE]);

pub struct Predefined {
    pub kind: Kind,
    pub code: u32,
    pub address: *const u8,
}

// SAFETY: the address is only compared and handed out.
unsafe impl Sync for Predefined {}

macro_rules! objects {
    ($($kind:ident $size:literal { $($name:ident = $code:literal $($object:ident)+,)* })*) => {
        $($(
            pub const $name: u32 = $code;
            $(#[unsafe(no_mangle)] pub static mut $object: Opaque<$size> = Opaque([0; $size]);)+
        )*)*

        pub static PREDEFINED: &[Predefined] =
            &[$($($(Predefined { kind: Kind::$kind, code: $code, address: (&raw const $object).cast() },)+)*)*];
    };
}

objects! {
    Comm 512 {
        MPI_COMM_WORLD = 0 ompi_mpi_comm_world,
        MPI_COMM_SELF = 1 ompi_mpi_comm_self,
        MPI_COMM_NULL = 2 ompi_mpi_comm_null,
    }
    Group 256 {
        MPI_GROUP_NULL = 0 ompi_mpi_group_null,
        MPI_GROUP_EMPTY = 1 ompi_mpi_group_empty,
    }
    Datatype 512 {
        MPI_DATATYPE_NULL = 0 ompi_mpi_datatype_null,
        MPI_BYTE = 1 ompi_mpi_byte,
        MPI_PACKED = 2 ompi_mpi_packed,
        MPI_UB = 3 ompi_mpi_ub,
        MPI_LB = 4 ompi_mpi_lb,
        MPI_CHARACTER = 5 ompi_mpi_character,
        MPI_LOGICAL = 6 ompi_mpi_logical,
        MPI_INTEGER = 7 ompi_mpi_integer,
        MPI_INTEGER1 = 8 ompi_mpi_integer1,
        MPI_INTEGER2 = 9 ompi_mpi_integer2,
        MPI_INTEGER4 = 10 ompi_mpi_integer4,
        MPI_INTEGER8 = 11 ompi_mpi_integer8,
        MPI_INTEGER16 = 12 ompi_mpi_integer16,
        MPI_REAL = 13 ompi_mpi_real,
        MPI_REAL4 = 14 ompi_mpi_real4,
        MPI_REAL8 = 15 ompi_mpi_real8,
        MPI_REAL16 = 16 ompi_mpi_real16,
        MPI_DOUBLE_PRECISION = 17 ompi_mpi_dblprec,
        MPI_COMPLEX = 18 ompi_mpi_cplex,
        MPI_COMPLEX8 = 19 ompi_mpi_complex8,
        MPI_COMPLEX16 = 20 ompi_mpi_complex16,
        MPI_COMPLEX32 = 21 ompi_mpi_complex32,
        MPI_DOUBLE_COMPLEX = 22 ompi_mpi_dblcplex,
        MPI_2REAL = 23 ompi_mpi_2real,
        MPI_2DOUBLE_PRECISION = 24 ompi_mpi_2dblprec,
        MPI_2INTEGER = 25 ompi_mpi_2integer,
        MPI_2COMPLEX = 26 ompi_mpi_2cplex,
        MPI_2DOUBLE_COMPLEX = 27 ompi_mpi_2dblcplex,
        MPI_REAL2 = 28 ompi_mpi_real2,
        MPI_LOGICAL1 = 29 ompi_mpi_logical1,
        MPI_LOGICAL2 = 30 ompi_mpi_logical2,
        MPI_LOGICAL4 = 31 ompi_mpi_logical4,
        MPI_LOGICAL8 = 32 ompi_mpi_logical8,
        MPI_WCHAR = 33 ompi_mpi_wchar,
        MPI_CHAR = 34 ompi_mpi_char,
        MPI_UNSIGNED_CHAR = 35 ompi_mpi_unsigned_char,
        MPI_SIGNED_CHAR = 36 ompi_mpi_signed_char,
        MPI_SHORT = 37 ompi_mpi_short,
        MPI_UNSIGNED_SHORT = 38 ompi_mpi_unsigned_short,
        MPI_INT = 39 ompi_mpi_int,
        MPI_UNSIGNED = 40 ompi_mpi_unsigned,
        MPI_LONG = 41 ompi_mpi_long,
        MPI_UNSIGNED_LONG = 42 ompi_mpi_unsigned_long,
        MPI_LONG_LONG = 43 ompi_mpi_long_long_int,
        MPI_UNSIGNED_LONG_LONG = 44 ompi_mpi_unsigned_long_long,
        MPI_FLOAT = 45 ompi_mpi_float,
        MPI_DOUBLE = 46 ompi_mpi_double,
        MPI_LONG_DOUBLE = 47 ompi_mpi_long_double,
        MPI_FLOAT_INT = 48 ompi_mpi_float_int,
        MPI_DOUBLE_INT = 49 ompi_mpi_double_int,
        MPI_LONG_DOUBLE_INT = 50 ompi_mpi_longdbl_int,
        MPI_LONG_INT = 51 ompi_mpi_long_int,
        MPI_2INT = 52 ompi_mpi_2int,
        MPI_SHORT_INT = 53 ompi_mpi_short_int,
        MPI_CXX_BOOL = 54 ompi_mpi_cxx_bool,
        MPI_CXX_FLOAT_COMPLEX = 55 ompi_mpi_cxx_cplex,
        MPI_CXX_DOUBLE_COMPLEX = 56 ompi_mpi_cxx_dblcplex,
        MPI_CXX_LONG_DOUBLE_COMPLEX = 57 ompi_mpi_cxx_ldblcplex,
        MPI_INT8_T = 58 ompi_mpi_int8_t,
        MPI_UINT8_T = 59 ompi_mpi_uint8_t,
        MPI_INT16_T = 60 ompi_mpi_int16_t,
        MPI_UINT16_T = 61 ompi_mpi_uint16_t,
        MPI_INT32_T = 62 ompi_mpi_int32_t,
        MPI_UINT32_T = 63 ompi_mpi_uint32_t,
        MPI_INT64_T = 64 ompi_mpi_int64_t,
        MPI_UINT64_T = 65 ompi_mpi_uint64_t,
        MPI_AINT = 66 ompi_mpi_aint,
        MPI_OFFSET = 67 ompi_mpi_offset,
        MPI_C_BOOL = 68 ompi_mpi_c_bool,
        MPI_C_FLOAT_COMPLEX = 69 ompi_mpi_c_float_complex ompi_mpi_c_complex,
        MPI_C_DOUBLE_COMPLEX = 70 ompi_mpi_c_double_complex,
        MPI_C_LONG_DOUBLE_COMPLEX = 71 ompi_mpi_c_long_double_complex ompi_mpi_ldblcplex,
        MPI_COUNT = 72 ompi_mpi_count,
        MPI_COMPLEX4 = 73 ompi_mpi_complex4,
        MPIX_C_FLOAT16 = 74 ompi_mpi_short_float,
        MPIX_C_SHORT_FLOAT_COMPLEX = 75 ompi_mpi_c_short_float_complex,
        MPIX_CXX_SHORT_FLOAT_COMPLEX = 76 ompi_mpi_cxx_sfltcplex,
        MPI_LOGICAL16 = 77 ompi_mpi_logical16,
    }
    Op 2048 {
        MPI_OP_NULL = 0 ompi_mpi_op_null,
        MPI_MAX = 1 ompi_mpi_op_max,
        MPI_MIN = 2 ompi_mpi_op_min,
        MPI_SUM = 3 ompi_mpi_op_sum,
        MPI_PROD = 4 ompi_mpi_op_prod,
        MPI_LAND = 5 ompi_mpi_op_land,
        MPI_BAND = 6 ompi_mpi_op_band,
        MPI_LOR = 7 ompi_mpi_op_lor,
        MPI_BOR = 8 ompi_mpi_op_bor,
        MPI_LXOR = 9 ompi_mpi_op_lxor,
        MPI_BXOR = 10 ompi_mpi_op_bxor,
        MPI_MAXLOC = 11 ompi_mpi_op_maxloc,
        MPI_MINLOC = 12 ompi_mpi_op_minloc,
        MPI_REPLACE = 13 ompi_mpi_op_replace,
        MPI_NO_OP = 14 ompi_mpi_op_no_op,
    }
    Errhandler 1024 {
        MPI_ERRHANDLER_NULL = 0 ompi_mpi_errhandler_null,
        MPI_ERRORS_ARE_FATAL = 1 ompi_mpi_errors_are_fatal,
        MPI_ERRORS_RETURN = 2 ompi_mpi_errors_return,
        MPI_ERRORS_ABORT = 3 ompi_mpi_errors_abort,
        ERRORS_THROW_EXCEPTIONS = 4 ompi_mpi_errors_throw_exceptions,
    }
    Info 256 {
        MPI_INFO_NULL = 0 ompi_mpi_info_null,
        MPI_INFO_ENV = 1 ompi_mpi_info_env,
    }
    Win 512 {
        MPI_WIN_NULL = 0 ompi_mpi_win_null,
    }
    File 1536 {
        MPI_FILE_NULL = 0 ompi_mpi_file_null,
    }
    Session 512 {
        MPI_SESSION_NULL = 0 ompi_mpi_instance_null,
    }
    Request 256 {
        MPI_REQUEST_NULL = 0 ompi_request_null,
    }
    Message 256 {
        MPI_MESSAGE_NULL = 0 ompi_message_null,
        MPI_MESSAGE_NO_PROC = 1 ompi_message_no_proc,
    }
}
