#!/usr/bin/env bash
# A vendor's Fortran library is no obstacle, whether the program uses it or not, and finds what it imports in ours.
# flavors: openmpi
set -euo pipefail
# shellcheck source=vendor.bash
source "$(dirname "$0")/vendor.bash"

# companion SONAME LIBRARY...: makes vendor/SONAME from standard input. It binds at once, as conda's and Intel's do.
companion() { cc -shared -fPIC "-Wl,-soname,$1,-z,now" -x c - -x none "${@:2}" -o "vendor/$1"; }

vendor libmpi.so.40
for name in ompi_{send,f_sync_reg,status_f082f}_f ompix_barrier_init_f pmpi_test_ mpi_sizeof_real64_r15_ \
    ompix_comm_{revoke,is_revoked,agree,iagree,shrink,ack_failed,get_failed,failure_ack,failure_get_acked}_f; do
    echo "void $name(void), (*use_$name)(void) = $name;"
done | companion libmpi_usempif08.so.40 "$SKEIN_PREFIX/lib/libmpi_mpifh.so.40"
link_to libmpi.so.40 program "$hello" -Wl,--no-as-needed,--allow-shlib-undefined vendor/libmpi_usempif08.so.40
runs_on libmpi.so.40 ./program

# Intel's expects the C library to know where the program's MPI_IN_PLACE is.
vendor libmpi.so.12
companion libmpifort.so.12 <<'END'
#include <stdlib.h>
extern int *MPIR_F_MPI_IN_PLACE, mpipriv1_[];
void mpirinitf_(void);
__attribute__((constructor)) static void start(void) { mpirinitf_(); if (MPIR_F_MPI_IN_PLACE != mpipriv1_ + 1) abort(); }
END
echo 'int mpipriv1_[7];' >block.c
link_to libmpi.so.12 program "$hello" block.c -Wl,--no-as-needed,--allow-shlib-undefined vendor/libmpifort.so.12
runs_on libmpi.so.12 ./program

# MPICH's has its own function for that, which must run although ours is found first.
companion libmpifort.so.12 <<'END'
#include <stdlib.h>
static int has_run;
void mpirinitf_(void) { has_run = 1; }
__attribute__((constructor)) static void start(void) { mpirinitf_(); if (!has_run) abort(); }
END
runs_on libmpi.so.12 env "LD_PRELOAD=$SKEIN_PREFIX/lib/libmpi.so.12" ./program
