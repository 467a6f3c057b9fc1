#!/usr/bin/env bash
# Jobs start inside other jobs, under wrappers, one after another, and with few open files.
set -euo pipefail
"$MPICC" "$(dirname "$0")/size.c" -o size

# A program that a rank starts is a job of its own, with or without the launcher.
for launcher in "$MPIEXEC" mpiexec.mpich; do
    "$launcher" -n 3 ./size 3 "\"\$MPIEXEC\" -n 2 ./size 2" './size 1'
done

"$MPIEXEC" -n 3 sh -c './size 3 && ./size 3'
"$MPIEXEC" -n 3 python3 -c 'import subprocess; subprocess.run(["./size", "3"], check=True)'
(ulimit -n 64 && "$MPIEXEC" -n 16 ./size 16 2>&1)
