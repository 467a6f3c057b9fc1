#!/usr/bin/env bash
# A Python program gets the lines of its script, and names without `_c`. PYTHONS may list other interpreters to try.
# unserved: the script loads the library by its path
# shellcheck source=c-tests/places/common.bash
. "$(dirname "$0")/common.bash"
trap 'jobs -p | xargs -r kill' EXIT
line() { echo "script.py:$(grep -n "# $1\$" "$here/script.py" | cut -d: -f1)"; }
caller="called from $(line caller) (<module>)"

for python in ${PYTHONS:-python3}; do
    script=("$MPIEXEC" -n 1 "$python" "$here/script.py" "$SKEIN_PREFIX/lib/libmpi.so.12")
    ends 139 "${script[@]}" crash
    says "at $(line crash) (étape)" "$caller"
    ends 3 "${script[@]}" error
    says ': MPI_Type_size: ' "failed at $(line error) (étape)" "$caller"
    "${script[@]}" sleep &
    job=$!
    shows "at $(line sleep) (étape), after MPI_Init" "$caller"
    kill $job
    wait $job || true
done
