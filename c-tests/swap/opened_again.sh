#!/usr/bin/env bash
# A program that opens its MPI library again, by a name that tells no ABI, gets the one that it has.
# flavors: openmpi
set -euo pipefail
# shellcheck source=vendor.bash
source "$(dirname "$0")/vendor.bash"

cat >again.c <<'END'
#include <dlfcn.h>
#include <stdlib.h>
__attribute__((constructor)) static void open_again(void)
{
    void *library = dlopen(NAME, RTLD_GLOBAL | RTLD_LAZY);
    if (!library || !dlsym(library, "ompi_mpi_comm_world"))
        abort();
}
END
for name in libmpi.so libmpi.so.0; do
    "${MPICC}_openmpi" "-DNAME=\"$name\"" "$hello" again.c -ldl -o program
    runs_on libmpi.so.40 ./program
done

# A library that is linked to MVAPICH's libmpi.so.0 means that ABI.
vendor libmpi.so.0
link_to libmpi.so.0 libpart.so -shared -fPIC -Dmain=part "$hello"
"${MPICC}_openmpi" "$hello" -Wl,--no-as-needed,-rpath,"$PWD" libpart.so -o program
refused "$MPIEXEC" -n 2 ./program
grep -F "libpart.so is built for MPICH's ABI" message
