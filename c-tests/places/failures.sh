#!/usr/bin/env bash
# A crash, an error, MPI_Abort and a finding of --check each give the program's line and a backtrace, and keep their status.
# shellcheck source=c-tests/places/common.bash
. "$(dirname "$0")/common.bash"
build
ulimit -s 4096
caller="    called from $(at fail) (main)"

# fails WAY STATUS TEXT...
fails() {
    ends "$2" "$MPIEXEC" -n 1 ./failing "$1"
    says "${@:3}"
}

fails null 139 'was killed by SIGSEGV after MPI_Barrier' "rank 0 got SIGSEGV from a null pointer at $(at null) (fail)" "$caller"
fails call 139 "at $(at call) (fail)" "$caller"
fails abort 134 "got SIGABRT at $(at abort) (fail)" "$caller"
fails overflow 139 'from a stack overflow' "called from $(at overflow) (fail)" "$caller"
fails thread 139 "at $(at thread) (in_thread)"
fails heap 134 "got SIGABRT at $(at heap) (damage_heap)" "$caller"
fails stack 134 "got SIGABRT at $(at stack) (damage_stack)"
fails buffer 139 'SIGSEGV in MPI_Sendrecv' "at $(at buffer) (fail)"
fails wild 11 'aborted the job with code 11'
fails restored 139 "at $(at null) (fail)"
fails mpi_abort 3 "rank 0 called MPI_Abort at $(at mpi_abort) (fail)" "$caller"

ends 11 "$MPIEXEC" -n 1 ./failing handled
ends 139 env SKEIN_CRASH_HANDLER=off "$MPIEXEC" -n 1 ./failing null
if grep failing.c out; then exit 1; fi

# To the kernel, the program is then valgrind's tool.
ends 3 "$MPIEXEC" -n 1 valgrind -q --tool=none ./failing mpi_abort
says "called MPI_Abort at $(at mpi_abort) (fail)"

ends 1 "$MPIEXEC" --check -n 2 ./failing roots
says "failed at $(at roots) (fail)"

# gfortran's own handler comes after ours.
if command -v gfortran; then
    printf '%s\n' 'use iso_c_binding' 'interface' 'subroutine start(a, b) bind(c, name="MPI_Init")' 'import' \
        'type(c_ptr), value :: a, b' 'end' 'end interface' 'integer, pointer :: p => null()' \
        'call start(c_null_ptr, c_null_ptr)' 'p = 1' 'end' > null.f90
    gfortran -g -c null.f90
    "$MPICC" null.o -lgfortran -o null
    ends 139 "$MPIEXEC" -n 1 ./null
    says 'Backtrace for this error' 'got SIGSEGV from a null pointer at null.f90:10'
fi

# Ranks with the same stack are listed once, also from two hosts. The other is this machine under another name.
export SKEIN_SSH="sh -c 'eval \"\$*\"'" SKEIN_LAUNCHER_ADDRESS=127.0.0.1
ends 139 "$MPIEXEC" -hosts localhost:2,other:2 -n 3 ./failing null : -n 1 ./failing thread
says "ranks 0-2 got SIGSEGV from a null pointer at $(at null)" "rank 3 got SIGSEGV from a null pointer at $(at thread)"
if "$MPIEXEC" -n 3 ./failing error > out 2>&1; then exit 1; fi
says "ranks 0-2 failed at $(at error) (fail)"

# Without our launcher the rank tells it.
ends 134 ./failing heap
says "got SIGABRT at $(at heap) (damage_heap)" "$caller"
ends 3 ./failing mpi_abort
says "called MPI_Abort at $(at mpi_abort) (fail)" "$caller"

# The core shows the fault, and not our handler.
if [[ $(< /proc/sys/kernel/core_pattern) == core && $(ulimit -Hc) != 0 ]]; then
    (ulimit -Sc hard && ends 139 "$MPIEXEC" -n 1 ./failing null)
    gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-solib-add off' ./failing core* > out 2>&1
    grep -q "^#0 .* fail () at .*$(at null)" out
fi
