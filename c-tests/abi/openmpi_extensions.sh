#!/usr/bin/env bash
# Open MPI's ABI has that library's extensions.
# flavors: openmpi
set -euo pipefail
read -ra flags <<<"$TEST_CFLAGS"
"${MPICC}_openmpi" "${flags[@]}" "$(dirname "$0")/openmpi_extensions.c" -o extensions
HWLOC_SYNTHETIC='package:2 core:2 pu:2' "$MPIEXEC" -n 2 ./extensions
