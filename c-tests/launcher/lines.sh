#!/usr/bin/env bash
# Lines that ranks print at the same time are not cut by each other's text.
set -euo pipefail
"$MPICC" "$(dirname "$0")/lines.c" -o lines
[[ $("$MPIEXEC" -n 4 ./lines | grep -Ecx 'a{100}|b{100}|c{100}|d{100}') == 20000 ]]
