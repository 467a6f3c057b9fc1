/* The header in which programs look for Open MPI's extensions. It serves every binary interface.
 *
 * It says which extensions there are. Most of their functions and constants are in mpi.h.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef MPI_EXT_H_INCLUDED
#define MPI_EXT_H_INCLUDED

#include "mpi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Whether a buffer may be in a GPU's memory. With 1, a program goes on to ask MPIX_Query_cuda_support, which
 * the standard's interface lacks. */
#ifndef MPI_ABI_VERSION
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0
#endif

/* Fault tolerance: the error classes, and the key of the attribute that says whether the job survives deaths. */
#if defined(OPEN_MPI)
#define MPIX_ERR_PROC_FAILED         MPI_ERR_PROC_FAILED
#define MPIX_ERR_PROC_FAILED_PENDING MPI_ERR_PROC_FAILED_PENDING
#define MPIX_ERR_REVOKED             MPI_ERR_REVOKED
#define MPIX_FT                      MPI_FT
#elif defined(MPIX_ERR_REVOKED)
#define MPIX_FT 0x64400011
#else
#define MPIX_ERR_PROC_FAILED         101
#define MPIX_ERR_PROC_FAILED_PENDING 102
#define MPIX_ERR_REVOKED             103
#define MPIX_FT                      551
#endif
#define OMPI_HAVE_MPI_EXT_FTMPI 1

/* One macro for each extension. Fortran gets them too, in mpif-ext.h and the modules mpi_ext and mpi_f08_ext. */
#ifdef OPEN_MPI
#define OMPI_HAVE_MPI_EXT      1
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_ROCM 1

#define OMPI_HAVE_MPI_EXT_SHORTFLOAT 1
extern struct ompi_predefined_datatype_t ompi_mpi_short_float, ompi_mpi_c_short_float_complex, ompi_mpi_cxx_sfltcplex;
#define MPIX_SHORT_FLOAT             SKEIN_OBJECT(MPI_Datatype, ompi_mpi_short_float)
#define MPIX_C_FLOAT16               MPIX_SHORT_FLOAT
#define MPIX_C_SHORT_FLOAT_COMPLEX   SKEIN_OBJECT(MPI_Datatype, ompi_mpi_c_short_float_complex)
#define MPIX_CXX_SHORT_FLOAT_COMPLEX SKEIN_OBJECT(MPI_Datatype, ompi_mpi_cxx_sfltcplex)

#define OMPI_HAVE_MPI_EXT_AFFINITY 1
#define OMPI_AFFINITY_STRING_MAX   1024
typedef enum ompi_affinity_fmt { OMPI_AFFINITY_RSRC_STRING_FMT, OMPI_AFFINITY_LAYOUT_FMT } ompi_affinity_fmt_t;
int OMPI_Affinity_str(ompi_affinity_fmt_t fmt_type, char ompi_bound[OMPI_AFFINITY_STRING_MAX],
                      char current_binding[OMPI_AFFINITY_STRING_MAX], char exists[OMPI_AFFINITY_STRING_MAX]);
#endif

#ifdef __cplusplus
}
#endif

#endif
