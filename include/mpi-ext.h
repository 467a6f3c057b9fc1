/* The header in which programs look for Open MPI's extensions. It serves every binary interface.
 *
 * The functions and constants are in mpi.h, so this only says which extensions there are.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef MPI_EXT_H_INCLUDED
#define MPI_EXT_H_INCLUDED

#include "mpi.h"

/* Whether a buffer may be in a GPU's memory. With 1, a program goes on to ask MPIX_Query_cuda_support. */
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 0

/* One macro for each extension. Fortran gets them too, in mpif-ext.h and the modules mpi_ext and mpi_f08_ext. */
#ifdef OPEN_MPI
#define OMPI_HAVE_MPI_EXT      1
#define OMPI_HAVE_MPI_EXT_CUDA 1
#define OMPI_HAVE_MPI_EXT_ROCM 1
#endif

#endif
