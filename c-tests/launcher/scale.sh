#!/usr/bin/env bash
# Starting costs a rank the same requests in a job of 100,000 as in one of 1,000, and less than a byte for each rank.
set -euo pipefail
here=$(dirname "$0")
"$MPICC" "$here/simulated.c" -o simulated
"$here/simulate" ./simulated 1000 100000 | tee table
awk '$1 == 1000 { requests[$2] = $3; heap[$2] = $5 }
     $1 == 100000 && $3 == requests[$2] && ($5 - heap[$2]) * 1024 < $1 { good++ }
     END { exit good != 2 }' table
