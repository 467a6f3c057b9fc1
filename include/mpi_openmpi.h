/* The C interface of Skein MPI, with the binary interface of Open MPI 4.1 and 5.0 on 64-bit Linux.
 *
 * Types and constants are kept here by hand, by subject; the functions are in the generated
 * mpi_proto.h. Every value, size and struct tag is part of the binary interface and must not change.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef MPI_INCLUDED
#define MPI_INCLUDED

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions ---- */

#define MPI_VERSION    3
#define MPI_SUBVERSION 1

#define SKEIN_MPI 1

/* Programs and build tools recognise the binary interface by these. */
#define OPEN_MPI             1
#define OMPI_MAJOR_VERSION   5
#define OMPI_MINOR_VERSION   0
#define OMPI_RELEASE_VERSION 11

/* ---- Predefined objects ---- */

/* A predefined handle is the address of one of these. */
#define SKEIN_OBJECT(type, object) ((type)(void *)&(object))

extern struct ompi_predefined_communicator_t ompi_mpi_comm_null, ompi_mpi_comm_world, ompi_mpi_comm_self;
extern struct ompi_predefined_datatype_t ompi_mpi_datatype_null, ompi_mpi_char, ompi_mpi_signed_char,
    ompi_mpi_unsigned_char, ompi_mpi_wchar, ompi_mpi_short, ompi_mpi_unsigned_short, ompi_mpi_int, ompi_mpi_unsigned,
    ompi_mpi_long, ompi_mpi_unsigned_long, ompi_mpi_long_long_int, ompi_mpi_unsigned_long_long, ompi_mpi_int8_t,
    ompi_mpi_int16_t, ompi_mpi_int32_t, ompi_mpi_int64_t, ompi_mpi_uint8_t, ompi_mpi_uint16_t, ompi_mpi_uint32_t,
    ompi_mpi_uint64_t, ompi_mpi_float, ompi_mpi_double, ompi_mpi_long_double, ompi_mpi_c_bool,
    ompi_mpi_c_float_complex, ompi_mpi_c_double_complex, ompi_mpi_c_long_double_complex, ompi_mpi_cxx_bool,
    ompi_mpi_cxx_cplex, ompi_mpi_cxx_dblcplex, ompi_mpi_cxx_ldblcplex, ompi_mpi_character, ompi_mpi_integer,
    ompi_mpi_integer1, ompi_mpi_integer2, ompi_mpi_integer4, ompi_mpi_integer8, ompi_mpi_logical, ompi_mpi_logical1,
    ompi_mpi_logical2, ompi_mpi_logical4, ompi_mpi_logical8, ompi_mpi_real, ompi_mpi_real4, ompi_mpi_real8,
    ompi_mpi_real16, ompi_mpi_dblprec, ompi_mpi_cplex, ompi_mpi_complex8, ompi_mpi_complex16, ompi_mpi_complex32,
    ompi_mpi_dblcplex, ompi_mpi_byte, ompi_mpi_packed, ompi_mpi_aint, ompi_mpi_count, ompi_mpi_offset,
    ompi_mpi_short_int, ompi_mpi_2int, ompi_mpi_long_int, ompi_mpi_float_int, ompi_mpi_double_int,
    ompi_mpi_longdbl_int, ompi_mpi_2integer, ompi_mpi_2real, ompi_mpi_2dblprec, ompi_mpi_2cplex, ompi_mpi_2dblcplex;
extern struct ompi_predefined_errhandler_t ompi_mpi_errhandler_null, ompi_mpi_errors_are_fatal,
    ompi_mpi_errors_return, ompi_mpi_errors_abort;
extern struct ompi_predefined_file_t ompi_mpi_file_null;
extern struct ompi_predefined_group_t ompi_mpi_group_null, ompi_mpi_group_empty;
extern struct ompi_predefined_info_t ompi_mpi_info_null, ompi_mpi_info_env;
extern struct ompi_predefined_message_t ompi_message_null, ompi_message_no_proc;
extern struct ompi_predefined_op_t ompi_mpi_op_null, ompi_mpi_op_max, ompi_mpi_op_min, ompi_mpi_op_sum,
    ompi_mpi_op_prod, ompi_mpi_op_land, ompi_mpi_op_band, ompi_mpi_op_lor, ompi_mpi_op_bor, ompi_mpi_op_lxor,
    ompi_mpi_op_bxor, ompi_mpi_op_minloc, ompi_mpi_op_maxloc, ompi_mpi_op_replace, ompi_mpi_op_no_op;
extern struct ompi_predefined_request_t ompi_request_null;
extern struct ompi_predefined_instance_t ompi_mpi_instance_null;
extern struct ompi_predefined_win_t ompi_mpi_win_null;

/* ---- Integers ---- */

typedef long MPI_Aint;
typedef long long MPI_Count;
typedef long long MPI_Offset;
typedef int MPI_Fint;

#define MPI_UNDEFINED (-32766)

/* Lengths of strings. */
#define MPI_MAX_DATAREP_STRING         128
#define MPI_MAX_ERROR_STRING           256
#define MPI_MAX_INFO_KEY               36
#define MPI_MAX_INFO_VAL               256
#define MPI_MAX_LIBRARY_VERSION_STRING 256
#define MPI_MAX_OBJECT_NAME            64
#define MPI_MAX_PORT_NAME              1024
#define MPI_MAX_PROCESSOR_NAME         256
#define MPI_MAX_PSET_NAME_LEN          512
#define MPI_MAX_STRINGTAG_LEN          1024

/* ---- Handles ---- */

typedef struct ompi_communicator_t *MPI_Comm;
typedef struct ompi_datatype_t *MPI_Datatype;
typedef struct ompi_errhandler_t *MPI_Errhandler;
typedef struct ompi_file_t *MPI_File;
typedef struct ompi_group_t *MPI_Group;
typedef struct ompi_info_t *MPI_Info;
typedef struct ompi_message_t *MPI_Message;
typedef struct ompi_op_t *MPI_Op;
typedef struct ompi_request_t *MPI_Request;
typedef struct ompi_instance_t *MPI_Session;
typedef struct ompi_win_t *MPI_Win;

#define MPI_COMM_NULL       SKEIN_OBJECT(MPI_Comm, ompi_mpi_comm_null)
#define MPI_DATATYPE_NULL   SKEIN_OBJECT(MPI_Datatype, ompi_mpi_datatype_null)
#define MPI_ERRHANDLER_NULL SKEIN_OBJECT(MPI_Errhandler, ompi_mpi_errhandler_null)
#define MPI_FILE_NULL       SKEIN_OBJECT(MPI_File, ompi_mpi_file_null)
#define MPI_GROUP_NULL      SKEIN_OBJECT(MPI_Group, ompi_mpi_group_null)
#define MPI_INFO_NULL       SKEIN_OBJECT(MPI_Info, ompi_mpi_info_null)
#define MPI_MESSAGE_NULL    SKEIN_OBJECT(MPI_Message, ompi_message_null)
#define MPI_OP_NULL         SKEIN_OBJECT(MPI_Op, ompi_mpi_op_null)
#define MPI_REQUEST_NULL    SKEIN_OBJECT(MPI_Request, ompi_request_null)
#define MPI_SESSION_NULL    SKEIN_OBJECT(MPI_Session, ompi_mpi_instance_null)
#define MPI_WIN_NULL        SKEIN_OBJECT(MPI_Win, ompi_mpi_win_null)

/* ---- Start-up and processes ---- */

#define MPI_THREAD_SINGLE     0
#define MPI_THREAD_FUNNELED   1
#define MPI_THREAD_SERIALIZED 2
#define MPI_THREAD_MULTIPLE   3

#define MPI_INFO_ENV SKEIN_OBJECT(MPI_Info, ompi_mpi_info_env)

#define MPI_ARGV_NULL       ((char **)0)
#define MPI_ARGVS_NULL      ((char ***)0)
#define MPI_ERRCODES_IGNORE ((int *)0)

/* ---- Point-to-point communication ---- */

#define MPI_ANY_SOURCE     (-1)
#define MPI_ANY_TAG        (-1)
#define MPI_PROC_NULL      (-2)
#define MPI_BSEND_OVERHEAD 128

#define MPI_BOTTOM           ((void *)0)
#define MPI_MESSAGE_NO_PROC  SKEIN_OBJECT(MPI_Message, ompi_message_no_proc)

/* The last two fields are private: read them with MPI_Test_cancelled and MPI_Get_count. */
typedef struct ompi_status_public_t {
    int MPI_SOURCE;
    int MPI_TAG;
    int MPI_ERROR;
    int _cancelled;
    size_t _ucount;
} MPI_Status;

#define MPI_STATUS_IGNORE   ((MPI_Status *)0)
#define MPI_STATUSES_IGNORE ((MPI_Status *)0)

/* ---- Datatypes ---- */

/* C */
#define MPI_CHAR                  SKEIN_OBJECT(MPI_Datatype, ompi_mpi_char)
#define MPI_SIGNED_CHAR           SKEIN_OBJECT(MPI_Datatype, ompi_mpi_signed_char)
#define MPI_UNSIGNED_CHAR         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_unsigned_char)
#define MPI_WCHAR                 SKEIN_OBJECT(MPI_Datatype, ompi_mpi_wchar)
#define MPI_SHORT                 SKEIN_OBJECT(MPI_Datatype, ompi_mpi_short)
#define MPI_UNSIGNED_SHORT        SKEIN_OBJECT(MPI_Datatype, ompi_mpi_unsigned_short)
#define MPI_INT                   SKEIN_OBJECT(MPI_Datatype, ompi_mpi_int)
#define MPI_UNSIGNED              SKEIN_OBJECT(MPI_Datatype, ompi_mpi_unsigned)
#define MPI_LONG                  SKEIN_OBJECT(MPI_Datatype, ompi_mpi_long)
#define MPI_UNSIGNED_LONG         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_unsigned_long)
#define MPI_LONG_LONG_INT         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_long_long_int)
#define MPI_UNSIGNED_LONG_LONG    SKEIN_OBJECT(MPI_Datatype, ompi_mpi_unsigned_long_long)
#define MPI_INT8_T                SKEIN_OBJECT(MPI_Datatype, ompi_mpi_int8_t)
#define MPI_INT16_T               SKEIN_OBJECT(MPI_Datatype, ompi_mpi_int16_t)
#define MPI_INT32_T               SKEIN_OBJECT(MPI_Datatype, ompi_mpi_int32_t)
#define MPI_INT64_T               SKEIN_OBJECT(MPI_Datatype, ompi_mpi_int64_t)
#define MPI_UINT8_T               SKEIN_OBJECT(MPI_Datatype, ompi_mpi_uint8_t)
#define MPI_UINT16_T              SKEIN_OBJECT(MPI_Datatype, ompi_mpi_uint16_t)
#define MPI_UINT32_T              SKEIN_OBJECT(MPI_Datatype, ompi_mpi_uint32_t)
#define MPI_UINT64_T              SKEIN_OBJECT(MPI_Datatype, ompi_mpi_uint64_t)
#define MPI_FLOAT                 SKEIN_OBJECT(MPI_Datatype, ompi_mpi_float)
#define MPI_DOUBLE                SKEIN_OBJECT(MPI_Datatype, ompi_mpi_double)
#define MPI_LONG_DOUBLE           SKEIN_OBJECT(MPI_Datatype, ompi_mpi_long_double)
#define MPI_C_BOOL                SKEIN_OBJECT(MPI_Datatype, ompi_mpi_c_bool)
#define MPI_C_FLOAT_COMPLEX       SKEIN_OBJECT(MPI_Datatype, ompi_mpi_c_float_complex)
#define MPI_C_DOUBLE_COMPLEX      SKEIN_OBJECT(MPI_Datatype, ompi_mpi_c_double_complex)
#define MPI_C_LONG_DOUBLE_COMPLEX SKEIN_OBJECT(MPI_Datatype, ompi_mpi_c_long_double_complex)
#define MPI_LONG_LONG             SKEIN_OBJECT(MPI_Datatype, ompi_mpi_long_long_int)
#define MPI_C_COMPLEX             SKEIN_OBJECT(MPI_Datatype, ompi_mpi_c_float_complex)

/* C++ */
#define MPI_CXX_BOOL                SKEIN_OBJECT(MPI_Datatype, ompi_mpi_cxx_bool)
#define MPI_CXX_FLOAT_COMPLEX       SKEIN_OBJECT(MPI_Datatype, ompi_mpi_cxx_cplex)
#define MPI_CXX_DOUBLE_COMPLEX      SKEIN_OBJECT(MPI_Datatype, ompi_mpi_cxx_dblcplex)
#define MPI_CXX_LONG_DOUBLE_COMPLEX SKEIN_OBJECT(MPI_Datatype, ompi_mpi_cxx_ldblcplex)

/* Fortran */
#define MPI_CHARACTER        SKEIN_OBJECT(MPI_Datatype, ompi_mpi_character)
#define MPI_INTEGER          SKEIN_OBJECT(MPI_Datatype, ompi_mpi_integer)
#define MPI_INTEGER1         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_integer1)
#define MPI_INTEGER2         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_integer2)
#define MPI_INTEGER4         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_integer4)
#define MPI_INTEGER8         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_integer8)
#define MPI_LOGICAL          SKEIN_OBJECT(MPI_Datatype, ompi_mpi_logical)
#define MPI_LOGICAL1         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_logical1)
#define MPI_LOGICAL2         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_logical2)
#define MPI_LOGICAL4         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_logical4)
#define MPI_LOGICAL8         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_logical8)
#define MPI_REAL             SKEIN_OBJECT(MPI_Datatype, ompi_mpi_real)
#define MPI_REAL4            SKEIN_OBJECT(MPI_Datatype, ompi_mpi_real4)
#define MPI_REAL8            SKEIN_OBJECT(MPI_Datatype, ompi_mpi_real8)
#define MPI_REAL16           SKEIN_OBJECT(MPI_Datatype, ompi_mpi_real16)
#define MPI_DOUBLE_PRECISION SKEIN_OBJECT(MPI_Datatype, ompi_mpi_dblprec)
#define MPI_COMPLEX          SKEIN_OBJECT(MPI_Datatype, ompi_mpi_cplex)
#define MPI_COMPLEX8         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_complex8)
#define MPI_COMPLEX16        SKEIN_OBJECT(MPI_Datatype, ompi_mpi_complex16)
#define MPI_COMPLEX32        SKEIN_OBJECT(MPI_Datatype, ompi_mpi_complex32)
#define MPI_DOUBLE_COMPLEX   SKEIN_OBJECT(MPI_Datatype, ompi_mpi_dblcplex)

/* Any language */
#define MPI_BYTE   SKEIN_OBJECT(MPI_Datatype, ompi_mpi_byte)
#define MPI_PACKED SKEIN_OBJECT(MPI_Datatype, ompi_mpi_packed)
#define MPI_AINT   SKEIN_OBJECT(MPI_Datatype, ompi_mpi_aint)
#define MPI_COUNT  SKEIN_OBJECT(MPI_Datatype, ompi_mpi_count)
#define MPI_OFFSET SKEIN_OBJECT(MPI_Datatype, ompi_mpi_offset)

/* A value and an index, for MPI_MINLOC and MPI_MAXLOC */
#define MPI_SHORT_INT         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_short_int)
#define MPI_2INT              SKEIN_OBJECT(MPI_Datatype, ompi_mpi_2int)
#define MPI_LONG_INT          SKEIN_OBJECT(MPI_Datatype, ompi_mpi_long_int)
#define MPI_FLOAT_INT         SKEIN_OBJECT(MPI_Datatype, ompi_mpi_float_int)
#define MPI_DOUBLE_INT        SKEIN_OBJECT(MPI_Datatype, ompi_mpi_double_int)
#define MPI_LONG_DOUBLE_INT   SKEIN_OBJECT(MPI_Datatype, ompi_mpi_longdbl_int)
#define MPI_2INTEGER          SKEIN_OBJECT(MPI_Datatype, ompi_mpi_2integer)
#define MPI_2REAL             SKEIN_OBJECT(MPI_Datatype, ompi_mpi_2real)
#define MPI_2DOUBLE_PRECISION SKEIN_OBJECT(MPI_Datatype, ompi_mpi_2dblprec)

#define MPI_ORDER_C       0
#define MPI_ORDER_FORTRAN 1

#define MPI_DISTRIBUTE_BLOCK     0
#define MPI_DISTRIBUTE_CYCLIC    1
#define MPI_DISTRIBUTE_NONE      2
#define MPI_DISTRIBUTE_DFLT_DARG (-1)

#define MPI_TYPECLASS_REAL    2
#define MPI_TYPECLASS_INTEGER 1
#define MPI_TYPECLASS_COMPLEX 3

#define MPI_COMBINER_NAMED          0
#define MPI_COMBINER_DUP            1
#define MPI_COMBINER_CONTIGUOUS     2
#define MPI_COMBINER_VECTOR         3
#define MPI_COMBINER_HVECTOR        5
#define MPI_COMBINER_INDEXED        6
#define MPI_COMBINER_HINDEXED       8
#define MPI_COMBINER_INDEXED_BLOCK  9
#define MPI_COMBINER_HINDEXED_BLOCK 18
#define MPI_COMBINER_STRUCT         11
#define MPI_COMBINER_SUBARRAY       12
#define MPI_COMBINER_DARRAY         13
#define MPI_COMBINER_F90_REAL       14
#define MPI_COMBINER_F90_COMPLEX    15
#define MPI_COMBINER_F90_INTEGER    16
#define MPI_COMBINER_RESIZED        17

/* ---- Collectives and reductions ---- */

#define MPI_IN_PLACE ((void *)1)
#define MPI_ROOT     (-4)

#define MPI_MAX     SKEIN_OBJECT(MPI_Op, ompi_mpi_op_max)
#define MPI_MIN     SKEIN_OBJECT(MPI_Op, ompi_mpi_op_min)
#define MPI_SUM     SKEIN_OBJECT(MPI_Op, ompi_mpi_op_sum)
#define MPI_PROD    SKEIN_OBJECT(MPI_Op, ompi_mpi_op_prod)
#define MPI_LAND    SKEIN_OBJECT(MPI_Op, ompi_mpi_op_land)
#define MPI_BAND    SKEIN_OBJECT(MPI_Op, ompi_mpi_op_band)
#define MPI_LOR     SKEIN_OBJECT(MPI_Op, ompi_mpi_op_lor)
#define MPI_BOR     SKEIN_OBJECT(MPI_Op, ompi_mpi_op_bor)
#define MPI_LXOR    SKEIN_OBJECT(MPI_Op, ompi_mpi_op_lxor)
#define MPI_BXOR    SKEIN_OBJECT(MPI_Op, ompi_mpi_op_bxor)
#define MPI_MINLOC  SKEIN_OBJECT(MPI_Op, ompi_mpi_op_minloc)
#define MPI_MAXLOC  SKEIN_OBJECT(MPI_Op, ompi_mpi_op_maxloc)
#define MPI_REPLACE SKEIN_OBJECT(MPI_Op, ompi_mpi_op_replace)
#define MPI_NO_OP   SKEIN_OBJECT(MPI_Op, ompi_mpi_op_no_op)

/* ---- Groups, communicators and topologies ---- */

#define MPI_COMM_WORLD  SKEIN_OBJECT(MPI_Comm, ompi_mpi_comm_world)
#define MPI_COMM_SELF   SKEIN_OBJECT(MPI_Comm, ompi_mpi_comm_self)
#define MPI_GROUP_EMPTY SKEIN_OBJECT(MPI_Group, ompi_mpi_group_empty)

#define MPI_IDENT     0
#define MPI_CONGRUENT 1
#define MPI_SIMILAR   2
#define MPI_UNEQUAL   3

#define MPI_COMM_TYPE_SHARED          0
#define MPI_COMM_TYPE_HW_GUIDED       13
#define MPI_COMM_TYPE_HW_UNGUIDED     12

#define MPI_GRAPH      2
#define MPI_CART       1
#define MPI_DIST_GRAPH 3

#define MPI_UNWEIGHTED    ((int *)2)
#define MPI_WEIGHTS_EMPTY ((int *)3)

/* ---- Attributes ---- */

#define MPI_KEYVAL_INVALID    (-1)
#define MPI_TAG_UB            0
#define MPI_HOST              1
#define MPI_IO                2
#define MPI_WTIME_IS_GLOBAL   3
#define MPI_UNIVERSE_SIZE     6
#define MPI_LASTUSEDCODE      5
#define MPI_APPNUM            4
#define MPI_WIN_BASE          7
#define MPI_WIN_SIZE          8
#define MPI_WIN_DISP_UNIT     9
#define MPI_WIN_CREATE_FLAVOR 10
#define MPI_WIN_MODEL         11

#define MPI_COMM_DUP_FN         OMPI_C_MPI_COMM_DUP_FN
#define MPI_COMM_NULL_COPY_FN   OMPI_C_MPI_COMM_NULL_COPY_FN
#define MPI_COMM_NULL_DELETE_FN OMPI_C_MPI_COMM_NULL_DELETE_FN
#define MPI_TYPE_DUP_FN         OMPI_C_MPI_TYPE_DUP_FN
#define MPI_TYPE_NULL_COPY_FN   OMPI_C_MPI_TYPE_NULL_COPY_FN
#define MPI_TYPE_NULL_DELETE_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN
#define MPI_WIN_DUP_FN          OMPI_C_MPI_WIN_DUP_FN
#define MPI_WIN_NULL_COPY_FN    OMPI_C_MPI_WIN_NULL_COPY_FN
#define MPI_WIN_NULL_DELETE_FN  OMPI_C_MPI_WIN_NULL_DELETE_FN

/* ---- One-sided communication ---- */

#define MPI_WIN_FLAVOR_CREATE   1
#define MPI_WIN_FLAVOR_ALLOCATE 2
#define MPI_WIN_FLAVOR_DYNAMIC  3
#define MPI_WIN_FLAVOR_SHARED   4

#define MPI_WIN_SEPARATE 1
#define MPI_WIN_UNIFIED  0

#define MPI_LOCK_EXCLUSIVE 1
#define MPI_LOCK_SHARED    2

#define MPI_MODE_NOCHECK   1
#define MPI_MODE_NOSTORE   8
#define MPI_MODE_NOPUT     4
#define MPI_MODE_NOPRECEDE 2
#define MPI_MODE_NOSUCCEED 16

/* ---- Files ---- */

#define MPI_MODE_CREATE          1
#define MPI_MODE_RDONLY          2
#define MPI_MODE_WRONLY          4
#define MPI_MODE_RDWR            8
#define MPI_MODE_DELETE_ON_CLOSE 16
#define MPI_MODE_UNIQUE_OPEN     32
#define MPI_MODE_EXCL            64
#define MPI_MODE_APPEND          128
#define MPI_MODE_SEQUENTIAL      256

#define MPI_SEEK_SET 600
#define MPI_SEEK_CUR 602
#define MPI_SEEK_END 604

#define MPI_DISPLACEMENT_CURRENT (-54278278)

#define MPI_CONVERSION_FN_NULL   ((MPI_Datarep_conversion_function *)0)

/* Programs written for ROMIO name the request of a file operation so. */
#define MPIO_Request MPI_Request

/* ---- Errors ---- */

#define MPI_ERRORS_ARE_FATAL SKEIN_OBJECT(MPI_Errhandler, ompi_mpi_errors_are_fatal)
#define MPI_ERRORS_RETURN    SKEIN_OBJECT(MPI_Errhandler, ompi_mpi_errors_return)
#define MPI_ERRORS_ABORT     SKEIN_OBJECT(MPI_Errhandler, ompi_mpi_errors_abort)

#define MPI_SUCCESS                   0
#define MPI_ERR_BUFFER                1
#define MPI_ERR_COUNT                 2
#define MPI_ERR_TYPE                  3
#define MPI_ERR_TAG                   4
#define MPI_ERR_COMM                  5
#define MPI_ERR_RANK                  6
#define MPI_ERR_ROOT                  8
#define MPI_ERR_GROUP                 9
#define MPI_ERR_OP                    10
#define MPI_ERR_TOPOLOGY              11
#define MPI_ERR_DIMS                  12
#define MPI_ERR_ARG                   13
#define MPI_ERR_UNKNOWN               14
#define MPI_ERR_TRUNCATE              15
#define MPI_ERR_OTHER                 16
#define MPI_ERR_INTERN                17
#define MPI_ERR_IN_STATUS             18
#define MPI_ERR_PENDING               19
#define MPI_ERR_REQUEST               7
#define MPI_ERR_ACCESS                20
#define MPI_ERR_AMODE                 21
#define MPI_ERR_BAD_FILE              23
#define MPI_ERR_CONVERSION            25
#define MPI_ERR_DUP_DATAREP           27
#define MPI_ERR_FILE_EXISTS           28
#define MPI_ERR_FILE_IN_USE           29
#define MPI_ERR_FILE                  30
#define MPI_ERR_INFO                  34
#define MPI_ERR_INFO_KEY              31
#define MPI_ERR_INFO_VALUE            33
#define MPI_ERR_INFO_NOKEY            32
#define MPI_ERR_IO                    35
#define MPI_ERR_NAME                  38
#define MPI_ERR_NO_MEM                39
#define MPI_ERR_NOT_SAME              40
#define MPI_ERR_NO_SPACE              41
#define MPI_ERR_NO_SUCH_FILE          42
#define MPI_ERR_PORT                  43
#define MPI_ERR_QUOTA                 44
#define MPI_ERR_READ_ONLY             45
#define MPI_ERR_SERVICE               48
#define MPI_ERR_SPAWN                 50
#define MPI_ERR_UNSUPPORTED_DATAREP   51
#define MPI_ERR_UNSUPPORTED_OPERATION 52
#define MPI_ERR_WIN                   53
#define MPI_ERR_BASE                  24
#define MPI_ERR_LOCKTYPE              37
#define MPI_ERR_KEYVAL                36
#define MPI_ERR_RMA_CONFLICT          46
#define MPI_ERR_RMA_SYNC              47
#define MPI_ERR_SIZE                  49
#define MPI_ERR_DISP                  26
#define MPI_ERR_ASSERT                22
#define MPI_ERR_RMA_RANGE             68
#define MPI_ERR_RMA_ATTACH            69
#define MPI_ERR_RMA_SHARED            71
#define MPI_ERR_RMA_FLAVOR            70
#define MPI_ERR_SESSION               78
#define MPI_ERR_PROC_ABORTED          74
#define MPI_ERR_VALUE_TOO_LARGE       79
#define MPI_ERR_LASTCODE              92

/* ---- The tool information interface ---- */

typedef struct mca_base_var_enum_t *MPI_T_enum;
typedef struct ompi_mpit_cvar_handle_t *MPI_T_cvar_handle;
typedef struct mca_base_pvar_handle_t *MPI_T_pvar_handle;
typedef struct mca_base_pvar_session_t *MPI_T_pvar_session;
typedef struct mca_base_event_t *MPI_T_event_instance;
typedef struct mca_base_event_registration_t *MPI_T_event_registration;

#define MPI_T_ENUM_NULL         ((MPI_T_enum)0)
#define MPI_T_CVAR_HANDLE_NULL  ((MPI_T_cvar_handle)0)
#define MPI_T_PVAR_HANDLE_NULL  ((MPI_T_pvar_handle)0)
#define MPI_T_PVAR_SESSION_NULL ((MPI_T_pvar_session)0)

#define MPI_T_PVAR_ALL_HANDLES ((MPI_T_pvar_handle)-1)

#define MPI_T_VERBOSITY_USER_BASIC    0
#define MPI_T_VERBOSITY_USER_DETAIL   1
#define MPI_T_VERBOSITY_USER_ALL      2
#define MPI_T_VERBOSITY_TUNER_BASIC   3
#define MPI_T_VERBOSITY_TUNER_DETAIL  4
#define MPI_T_VERBOSITY_TUNER_ALL     5
#define MPI_T_VERBOSITY_MPIDEV_BASIC  6
#define MPI_T_VERBOSITY_MPIDEV_DETAIL 7
#define MPI_T_VERBOSITY_MPIDEV_ALL    8

#define MPI_T_BIND_NO_OBJECT      0
#define MPI_T_BIND_MPI_COMM       1
#define MPI_T_BIND_MPI_DATATYPE   2
#define MPI_T_BIND_MPI_ERRHANDLER 3
#define MPI_T_BIND_MPI_FILE       4
#define MPI_T_BIND_MPI_GROUP      5
#define MPI_T_BIND_MPI_OP         6
#define MPI_T_BIND_MPI_REQUEST    7
#define MPI_T_BIND_MPI_WIN        8
#define MPI_T_BIND_MPI_MESSAGE    9
#define MPI_T_BIND_MPI_INFO       10

#define MPI_T_SCOPE_CONSTANT 0
#define MPI_T_SCOPE_READONLY 1
#define MPI_T_SCOPE_LOCAL    2
#define MPI_T_SCOPE_GROUP    3
#define MPI_T_SCOPE_GROUP_EQ 4
#define MPI_T_SCOPE_ALL      5
#define MPI_T_SCOPE_ALL_EQ   6

#define MPI_T_PVAR_CLASS_STATE         0
#define MPI_T_PVAR_CLASS_LEVEL         1
#define MPI_T_PVAR_CLASS_SIZE          2
#define MPI_T_PVAR_CLASS_PERCENTAGE    3
#define MPI_T_PVAR_CLASS_HIGHWATERMARK 4
#define MPI_T_PVAR_CLASS_LOWWATERMARK  5
#define MPI_T_PVAR_CLASS_COUNTER       6
#define MPI_T_PVAR_CLASS_AGGREGATE     7
#define MPI_T_PVAR_CLASS_TIMER         8
#define MPI_T_PVAR_CLASS_GENERIC       9

typedef enum MPI_T_cb_safety {
    MPI_T_CB_REQUIRE_NONE = 0,
    MPI_T_CB_REQUIRE_MPI_RESTRICTED = 1,
    MPI_T_CB_REQUIRE_THREAD_SAFE = 2,
    MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE = 3
} MPI_T_cb_safety;

typedef enum MPI_T_source_order {
    MPI_T_SOURCE_ORDERED = 0,
    MPI_T_SOURCE_UNORDERED = 1
} MPI_T_source_order;

#define MPI_T_ERR_MEMORY            54
#define MPI_T_ERR_NOT_INITIALIZED   55
#define MPI_T_ERR_CANNOT_INIT       56
#define MPI_T_ERR_INVALID_INDEX     57
#define MPI_T_ERR_INVALID_ITEM      58
#define MPI_T_ERR_INVALID_HANDLE    59
#define MPI_T_ERR_OUT_OF_HANDLES    60
#define MPI_T_ERR_OUT_OF_SESSIONS   61
#define MPI_T_ERR_INVALID_SESSION   62
#define MPI_T_ERR_CVAR_SET_NOT_NOW  63
#define MPI_T_ERR_CVAR_SET_NEVER    64
#define MPI_T_ERR_PVAR_NO_STARTSTOP 65
#define MPI_T_ERR_PVAR_NO_WRITE     66
#define MPI_T_ERR_PVAR_NO_ATOMIC    67
#define MPI_T_ERR_INVALID_NAME      73
#define MPI_T_ERR_INVALID           72

/* ---- Fortran's statuses ---- */

#define MPI_F_STATUS_SIZE 6
#define MPI_F_SOURCE      0
#define MPI_F_TAG         1
#define MPI_F_ERROR       2

typedef struct ompi_f08_status_public_t {
    MPI_Fint MPI_SOURCE;
    MPI_Fint MPI_TAG;
    MPI_Fint MPI_ERROR;
    MPI_Fint internal[3];
} MPI_F08_status;

extern MPI_Fint *MPI_F_STATUS_IGNORE;
extern MPI_Fint *MPI_F_STATUSES_IGNORE;
extern MPI_F08_status *MPI_F08_STATUS_IGNORE;
extern MPI_F08_status *MPI_F08_STATUSES_IGNORE;

/* ---- Names that the standard has deprecated or removed ---- */

#define MPI_DUP_FN         OMPI_C_MPI_DUP_FN
#define MPI_NULL_COPY_FN   OMPI_C_MPI_NULL_COPY_FN
#define MPI_NULL_DELETE_FN OMPI_C_MPI_NULL_DELETE_FN

/* ---- Open MPI's extensions ---- */

#define MPI_CXX_COMPLEX     SKEIN_OBJECT(MPI_Datatype, ompi_mpi_cxx_cplex)
#define MPI_2COMPLEX        SKEIN_OBJECT(MPI_Datatype, ompi_mpi_2cplex)
#define MPI_2DOUBLE_COMPLEX SKEIN_OBJECT(MPI_Datatype, ompi_mpi_2dblcplex)

#define OMPI_COMM_TYPE_NODE     0
#define OMPI_COMM_TYPE_HWTHREAD 1
#define OMPI_COMM_TYPE_CORE     2
#define OMPI_COMM_TYPE_L1CACHE  3
#define OMPI_COMM_TYPE_L2CACHE  4
#define OMPI_COMM_TYPE_L3CACHE  5
#define OMPI_COMM_TYPE_SOCKET   6
#define OMPI_COMM_TYPE_NUMA     7
#define OMPI_COMM_TYPE_BOARD    8
#define OMPI_COMM_TYPE_HOST     9
#define OMPI_COMM_TYPE_CU       10
#define OMPI_COMM_TYPE_CLUSTER  11

#define MPI_FT                      12
#define MPI_ATTR_PREDEFINED_KEY_MAX 13

#define MPI_ERR_PROC_FAILED         75
#define MPI_ERR_PROC_FAILED_PENDING 76
#define MPI_ERR_REVOKED             77

/* ---- Functions ---- */

#include "mpi_callbacks.h"
#include "mpi_proto.h"

MPI_Comm_copy_attr_function OMPI_C_MPI_COMM_NULL_COPY_FN, OMPI_C_MPI_COMM_DUP_FN;
MPI_Comm_delete_attr_function OMPI_C_MPI_COMM_NULL_DELETE_FN;
MPI_Type_copy_attr_function OMPI_C_MPI_TYPE_NULL_COPY_FN, OMPI_C_MPI_TYPE_DUP_FN;
MPI_Type_delete_attr_function OMPI_C_MPI_TYPE_NULL_DELETE_FN;
MPI_Win_copy_attr_function OMPI_C_MPI_WIN_NULL_COPY_FN, OMPI_C_MPI_WIN_DUP_FN;
MPI_Win_delete_attr_function OMPI_C_MPI_WIN_NULL_DELETE_FN;
MPI_Copy_function OMPI_C_MPI_NULL_COPY_FN, OMPI_C_MPI_DUP_FN;
MPI_Delete_function OMPI_C_MPI_NULL_DELETE_FN;

#ifdef __cplusplus
}
#endif

#endif
