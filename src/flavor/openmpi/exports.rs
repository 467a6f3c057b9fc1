//! What Open MPI's ABI exports besides its handles and the standard's functions.

use std::arch::naked_asm;
use std::ffi::{c_int, c_void};

use super::MPI_SUCCESS;

macro_rules! data {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(#[unsafe(no_mangle)] static mut $name: $type = $value;)*
    };
}

data! {
    // Common blocks, which a Fortran program's own replace.
    mpi_fortran_status_ignore_: [c_int; 6] = [0; 6];
    mpi_fortran_statuses_ignore_: [c_int; 6] = [0; 6];

    MPI_F_STATUS_IGNORE: *mut [c_int; 6] = &raw mut mpi_fortran_status_ignore_;
    MPI_F_STATUSES_IGNORE: *mut [c_int; 6] = &raw mut mpi_fortran_statuses_ignore_;
    MPI_F08_STATUS_IGNORE: *mut [c_int; 6] = &raw mut mpi_fortran_status_ignore_;
    MPI_F08_STATUSES_IGNORE: *mut [c_int; 6] = &raw mut mpi_fortran_statuses_ignore_;
}

macro_rules! attribute_functions {
    ($($dup:ident $null_copy:ident $null_delete:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $dup(_: usize, _: c_int, _: usize, value: *mut c_void, copy: *mut *mut c_void, flag: *mut c_int) -> c_int {
            // SAFETY: a copy function is given places for both results.
            unsafe { (*copy, *flag) = (value, 1) };
            MPI_SUCCESS
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $null_copy(_: usize, _: c_int, _: usize, _: usize, _: usize, flag: *mut c_int) -> c_int {
            // SAFETY: a copy function is given a place for the flag.
            unsafe { *flag = 0 };
            MPI_SUCCESS
        }

        #[unsafe(no_mangle)]
        extern "C" fn $null_delete(_: usize, _: c_int, _: usize, _: usize) -> c_int {
            MPI_SUCCESS
        }
    )*};
}

attribute_functions! {
    OMPI_C_MPI_COMM_DUP_FN OMPI_C_MPI_COMM_NULL_COPY_FN OMPI_C_MPI_COMM_NULL_DELETE_FN,
    OMPI_C_MPI_TYPE_DUP_FN OMPI_C_MPI_TYPE_NULL_COPY_FN OMPI_C_MPI_TYPE_NULL_DELETE_FN,
    OMPI_C_MPI_WIN_DUP_FN OMPI_C_MPI_WIN_NULL_COPY_FN OMPI_C_MPI_WIN_NULL_DELETE_FN,
    OMPI_C_MPI_DUP_FN OMPI_C_MPI_NULL_COPY_FN OMPI_C_MPI_NULL_DELETE_FN,
}

/// Open MPI 4.1 has the persistent collectives as extensions.
macro_rules! extensions {
    ($($name:ident)*) => {$(
        extensions!("MPIX_" $name);
        extensions!("PMPIX_" $name);
    )*};
    ($prefix:literal $name:ident) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            #[unsafe(naked)]
            unsafe extern "C-unwind" fn alias() {
                naked_asm!(concat!(by_processor!(x86_64: "jmp", aarch64: "b"), " PMPI_", stringify!($name)))
            }
        };
    };
}

extensions! {
    Allgather_init Allgatherv_init Allreduce_init Alltoall_init Alltoallv_init Alltoallw_init Barrier_init Bcast_init
    Exscan_init Gather_init Gatherv_init Neighbor_allgather_init Neighbor_allgatherv_init Neighbor_alltoall_init
    Neighbor_alltoallv_init Neighbor_alltoallw_init Reduce_init Reduce_scatter_block_init Reduce_scatter_init Scan_init
    Scatter_init Scatterv_init
}
