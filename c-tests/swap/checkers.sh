#!/usr/bin/env bash
# The swap works under AddressSanitizer and valgrind, and they still find the program's mistakes.
# slow: valgrind takes seconds to start
set -euo pipefail
# shellcheck source=vendor.bash
source "$(dirname "$0")/vendor.bash"

vendor libmpi.so.12
cat >overrun.c <<'EOF'
#include <stdlib.h>
__attribute__((destructor)) static void overrun(void)
{
    volatile char *volatile block = malloc(4);
    block[4] = 0;
}
EOF

link_to libmpi.so.12 program -fsanitize=address "$hello"
runs_on libmpi.so.12 ./program
link_to libmpi.so.12 faulty -fsanitize=address "$hello" overrun.c
"$MPIEXEC" -n 2 ./faulty >report 2>&1 && exit 1
grep heap-buffer-overflow report

valgrind=(valgrind --quiet --error-exitcode=9)
link_to libmpi.so.12 program "$hello"
runs_on libmpi.so.12 "${valgrind[@]}" ./program
link_to libmpi.so.12 faulty "$hello" overrun.c
"$MPIEXEC" -n 1 "${valgrind[@]}" ./faulty >report 2>&1 && exit 1
grep 'Invalid write of size 1' report
