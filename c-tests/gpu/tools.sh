# shellcheck shell=bash
# The checker, the profile and deadlock reports, with buffers on a GPU.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_stand_in
build tools.c

# fails TEXT JOB...
fails() {
    if job "${@:2}" >out 2>&1; then false; fi
    grep -E "$1" out || { cat out && false; }
}

fails 'MPI_Wait.*(changed|modified|written)' 2 SKEIN_CHECK=on changed
fails 'deadlock: every rank waits' 2 SKEIN_DEADLOCK_DELAY=50ms deadlock
job 2 SKEIN_PROFILE=on changed
grep -q MPI_Isend skein-profile.html
