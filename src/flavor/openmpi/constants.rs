//! The other constants of Open MPI's ABI.

use std::ffi::c_int;

pub const MPI_MODE_APPEND: c_int = 128;
pub const MPI_MODE_CREATE: c_int = 1;
pub const MPI_MODE_DELETE_ON_CLOSE: c_int = 16;
pub const MPI_MODE_EXCL: c_int = 64;
pub const MPI_MODE_RDONLY: c_int = 2;
pub const MPI_MODE_RDWR: c_int = 8;
pub const MPI_MODE_SEQUENTIAL: c_int = 256;
pub const MPI_MODE_UNIQUE_OPEN: c_int = 32;
pub const MPI_MODE_WRONLY: c_int = 4;

pub const MPI_MODE_NOCHECK: c_int = 1;
pub const MPI_MODE_NOPRECEDE: c_int = 2;
pub const MPI_MODE_NOPUT: c_int = 4;
pub const MPI_MODE_NOSTORE: c_int = 8;
pub const MPI_MODE_NOSUCCEED: c_int = 16;

pub const MPI_ANY_SOURCE: c_int = -1;
pub const MPI_ANY_TAG: c_int = -1;
pub const MPI_PROC_NULL: c_int = -2;
pub const MPI_ROOT: c_int = -4;
pub const MPI_UNDEFINED: c_int = -32766;

pub const MPI_THREAD_SINGLE: c_int = 0;
pub const MPI_THREAD_FUNNELED: c_int = 1;
pub const MPI_THREAD_SERIALIZED: c_int = 2;
pub const MPI_THREAD_MULTIPLE: c_int = 3;

pub const MPI_ORDER_C: c_int = 0;
pub const MPI_ORDER_FORTRAN: c_int = 1;
pub const MPI_DISTRIBUTE_NONE: c_int = 2;
pub const MPI_DISTRIBUTE_BLOCK: c_int = 0;
pub const MPI_DISTRIBUTE_CYCLIC: c_int = 1;
pub const MPI_DISTRIBUTE_DFLT_DARG: c_int = -1;

pub const MPI_COMBINER_NAMED: c_int = 0;
pub const MPI_COMBINER_DUP: c_int = 1;
pub const MPI_COMBINER_CONTIGUOUS: c_int = 2;
pub const MPI_COMBINER_VECTOR: c_int = 3;
pub const MPI_COMBINER_HVECTOR: c_int = 5;
pub const MPI_COMBINER_INDEXED: c_int = 6;
pub const MPI_COMBINER_HINDEXED: c_int = 8;
pub const MPI_COMBINER_INDEXED_BLOCK: c_int = 9;
pub const MPI_COMBINER_HINDEXED_BLOCK: c_int = 18;
pub const MPI_COMBINER_STRUCT: c_int = 11;
pub const MPI_COMBINER_SUBARRAY: c_int = 12;
pub const MPI_COMBINER_DARRAY: c_int = 13;
pub const MPI_COMBINER_F90_REAL: c_int = 14;
pub const MPI_COMBINER_F90_COMPLEX: c_int = 15;
pub const MPI_COMBINER_F90_INTEGER: c_int = 16;
pub const MPI_COMBINER_RESIZED: c_int = 17;

pub const MPI_TYPECLASS_INTEGER: c_int = 1;
pub const MPI_TYPECLASS_REAL: c_int = 2;
pub const MPI_TYPECLASS_COMPLEX: c_int = 3;

pub const MPI_IDENT: c_int = 0;
pub const MPI_CONGRUENT: c_int = 1;
pub const MPI_SIMILAR: c_int = 2;
pub const MPI_UNEQUAL: c_int = 3;

pub const MPI_CART: c_int = 1;
pub const MPI_GRAPH: c_int = 2;
pub const MPI_DIST_GRAPH: c_int = 3;

pub const MPI_COMM_TYPE_SHARED: c_int = 0;
pub const MPI_COMM_TYPE_HW_UNGUIDED: c_int = 12;
pub const MPI_COMM_TYPE_HW_GUIDED: c_int = 13;

pub const MPI_LOCK_EXCLUSIVE: c_int = 1;
pub const MPI_LOCK_SHARED: c_int = 2;
pub const MPI_WIN_FLAVOR_CREATE: c_int = 1;
pub const MPI_WIN_FLAVOR_ALLOCATE: c_int = 2;
pub const MPI_WIN_FLAVOR_DYNAMIC: c_int = 3;
pub const MPI_WIN_FLAVOR_SHARED: c_int = 4;
pub const MPI_WIN_UNIFIED: c_int = 0;
pub const MPI_WIN_SEPARATE: c_int = 1;

pub const MPI_SEEK_CUR: c_int = 602;
pub const MPI_SEEK_END: c_int = 604;
pub const MPI_SEEK_SET: c_int = 600;

pub const MPI_KEYVAL_INVALID: c_int = -1;
pub const MPI_TAG_UB: c_int = 0;
pub const MPI_IO: c_int = 2;
pub const MPI_HOST: c_int = 1;
pub const MPI_WTIME_IS_GLOBAL: c_int = 3;
pub const MPIX_FT: c_int = 12;
pub const MPI_APPNUM: c_int = 4;
pub const MPI_LASTUSEDCODE: c_int = 5;
pub const MPI_UNIVERSE_SIZE: c_int = 6;

pub const MPI_WIN_BASE: c_int = 7;
pub const MPI_WIN_DISP_UNIT: c_int = 9;
pub const MPI_WIN_SIZE: c_int = 8;
pub const MPI_WIN_CREATE_FLAVOR: c_int = 10;
pub const MPI_WIN_MODEL: c_int = 11;

pub const MPI_DISPLACEMENT_CURRENT: i64 = -54278278;

pub const MPI_MAX_DATAREP_STRING: usize = 128;
pub const MPI_MAX_ERROR_STRING: usize = 256;
pub const MPI_MAX_INFO_KEY: usize = 36;
pub const MPI_MAX_INFO_VAL: usize = 256;
pub const MPI_MAX_LIBRARY_VERSION_STRING: usize = 256;
pub const MPI_MAX_OBJECT_NAME: usize = 64;
pub const MPI_MAX_PORT_NAME: usize = 1024;
pub const MPI_MAX_PROCESSOR_NAME: usize = 256;
pub const MPI_MAX_STRINGTAG_LEN: usize = 1024;
pub const MPI_MAX_PSET_NAME_LEN: usize = 512;
pub const MPI_BSEND_OVERHEAD: usize = 128;

// Addresses with a special meaning.
pub const MPI_IN_PLACE: usize = 1;
pub const MPI_STATUS_IGNORE: usize = 0;
pub const MPI_STATUSES_IGNORE: usize = 0;

// Newer than Open MPI 5.0, which leaves these values free.
pub const MPI_COMBINER_VALUE_INDEX: c_int = 19;
pub const MPI_COMM_TYPE_RESOURCE_GUIDED: c_int = 14;
pub const MPI_BUFFER_AUTOMATIC: usize = 4;
