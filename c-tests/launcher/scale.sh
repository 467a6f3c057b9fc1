#!/usr/bin/env bash
# Starting and 26 neighbours cost a rank the same requests in a job of any size, and a sweep one for eight ranks. From the
# smallest job to the largest its memory grows by less than 512 KiB.
set -euo pipefail
here=$(dirname "$0")
"$MPICC" "$here/simulated.c" -o simulated
"$here/simulate" ./simulated 1024 16384 32768 65536 | tee table
awk '$1 == 1024 { start[$2] = $3; kib[$2] = $9 }
     NR > 1 && $3 == start[$2] && $5 - $3 <= 27 && $6 <= $1 / 64 / 8 && $9 - kib[$2] < 512 { good++ }
     END { exit good != 8 }' table
