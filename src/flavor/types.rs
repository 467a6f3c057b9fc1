//! The C types of `mpi.h`, built on what the chosen flavor says.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

use skein_engine::base::error::Class;
use skein_engine::base::handle::Kind;

use super::chosen::*;

pub type MPI_Aint = isize;
pub type MPI_Count = i64;
pub type MPI_Offset = i64;
pub type MPI_Fint = c_int;
pub type MPI_F08_status = MPI_Status;

/// One of the handle types.
pub trait Handle: Copy + Send + Sync + 'static {
    const KIND: Kind;
    /// The class of the error for an invalid one.
    const CLASS: Class;
    /// What messages call the object.
    const NOUN: &str;
    /// The code of the null handle, and its name.
    const NULL: u32;
    const NULL_NAME: &str;

    fn code(self) -> u32;

    fn from_code(code: u32) -> Self;

    #[inline]
    fn null() -> Self {
        Self::from_code(Self::NULL)
    }
}

macro_rules! handles {
    ($($name:ident($word:ty) $kind:ident $class:ident $null:ident $noun:literal,)*) => {$(
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($word);

        impl Handle for $name {
            const KIND: Kind = Kind::$kind;
            const CLASS: Class = Class::$class;
            const NOUN: &str = $noun;
            const NULL: u32 = $null;
            const NULL_NAME: &str = stringify!($null);

            #[inline(always)]
            fn code(self) -> u32 {
                code_of_handle(Self::KIND, self.0 as usize)
            }

            #[inline(always)]
            fn from_code(code: u32) -> Self {
                Self(handle_of_code(Self::KIND, code) as $word)
            }
        }
    )*};
}

handles! {
    MPI_Comm(HandleWord) Comm Comm MPI_COMM_NULL "communicator",
    MPI_Group(HandleWord) Group Group MPI_GROUP_NULL "group",
    MPI_Datatype(HandleWord) Datatype Type MPI_DATATYPE_NULL "datatype",
    MPI_Op(HandleWord) Op Op MPI_OP_NULL "operation",
    MPI_Errhandler(HandleWord) Errhandler Errhandler MPI_ERRHANDLER_NULL "error handler",
    MPI_Info(HandleWord) Info Info MPI_INFO_NULL "info object",
    MPI_Win(HandleWord) Win Win MPI_WIN_NULL "window",
    MPI_File(usize) File File MPI_FILE_NULL "file",
    MPI_Session(HandleWord) Session Session MPI_SESSION_NULL "session",
    MPI_Request(HandleWord) Request Request MPI_REQUEST_NULL "request",
    MPI_Message(HandleWord) Message Request MPI_MESSAGE_NULL "message",
}

// The handles of the tool interface are pointers in every ABI, which the library may treat as numbers.
pub type MPI_T_enum = usize;
pub type MPI_T_cvar_handle = usize;
pub type MPI_T_pvar_handle = usize;
pub type MPI_T_pvar_session = usize;
pub type MPI_T_event_registration = usize;
pub type MPI_T_event_instance = usize;
pub type MPI_T_cb_safety = c_int;
pub type MPI_T_source_order = c_int;

/// A C function type, which only ever appears behind a pointer. `F` is that pointer's type in Rust.
pub struct Function<F>(PhantomData<F>);

pub type CopyFn<H> = unsafe extern "C-unwind" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
pub type DeleteFn<H> = unsafe extern "C-unwind" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;
pub type ErrhandlerFn<H> = unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...);
pub type UserFn<Count> = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, *mut Count, *mut MPI_Datatype);
pub type QueryFn = unsafe extern "C-unwind" fn(*mut c_void, *mut MPI_Status) -> c_int;
pub type FreeFn = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;
pub type CancelFn = unsafe extern "C-unwind" fn(*mut c_void, c_int) -> c_int;
pub type ConversionFn<Count> =
    unsafe extern "C-unwind" fn(*mut c_void, MPI_Datatype, Count, *mut c_void, MPI_Offset, *mut c_void) -> c_int;
pub type ExtentFn = unsafe extern "C-unwind" fn(MPI_Datatype, *mut MPI_Aint, *mut c_void) -> c_int;

pub type MPI_Copy_function = Function<CopyFn<MPI_Comm>>;
pub type MPI_Delete_function = Function<DeleteFn<MPI_Comm>>;
pub type MPI_Comm_copy_attr_function = Function<CopyFn<MPI_Comm>>;
pub type MPI_Comm_delete_attr_function = Function<DeleteFn<MPI_Comm>>;
pub type MPI_Type_copy_attr_function = Function<CopyFn<MPI_Datatype>>;
pub type MPI_Type_delete_attr_function = Function<DeleteFn<MPI_Datatype>>;
pub type MPI_Win_copy_attr_function = Function<CopyFn<MPI_Win>>;
pub type MPI_Win_delete_attr_function = Function<DeleteFn<MPI_Win>>;
pub type MPI_Comm_errhandler_function = Function<ErrhandlerFn<MPI_Comm>>;
pub type MPI_Win_errhandler_function = Function<ErrhandlerFn<MPI_Win>>;
pub type MPI_File_errhandler_function = Function<ErrhandlerFn<MPI_File>>;
pub type MPI_Session_errhandler_function = Function<ErrhandlerFn<MPI_Session>>;
pub type MPI_User_function = Function<UserFn<c_int>>;
pub type MPI_User_function_c = Function<UserFn<MPI_Count>>;
pub type MPI_Grequest_query_function = Function<QueryFn>;
pub type MPI_Grequest_free_function = Function<FreeFn>;
pub type MPI_Grequest_cancel_function = Function<CancelFn>;
pub type MPI_Datarep_conversion_function = Function<ConversionFn<c_int>>;
pub type MPI_Datarep_conversion_function_c = Function<ConversionFn<MPI_Count>>;
pub type MPI_Datarep_extent_function = Function<ExtentFn>;

// There are no events, so these are never called.
pub type MPI_T_event_cb_function = c_void;
pub type MPI_T_event_free_cb_function = c_void;
pub type MPI_T_event_dropped_cb_function = c_void;
