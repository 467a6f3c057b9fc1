#!/usr/bin/env bash
# A preloaded C profiler sees each Fortran call once, and nothing else. No shell lacks its C function or its twin.
source "$(dirname "$0")/fortran.bash"
export LC_ALL=C
library=$SKEIN_PREFIX/lib/libskeinfort.so.1

# The profiler has every function that returns a code. It prints the name and calls the twin.
{
    echo '#include <stdio.h>'
    echo '#include <mpi.h>'
    "$MPICC" -E -P -include mpi.h -x c /dev/null | sed -nE 's/^int (MPI_\w+)\((.*)\);$/\1 \2/p' | grep -vE 'Pcontrol|_c2f|_f2c' |
        python3 -c '
import re, sys
for name, parameters in (line.strip().split(" ", 1) for line in sys.stdin):
    arguments = ", ".join(re.findall(r"(\w+)(?:\)\[3\])?(?:,|$)", parameters)).removeprefix("void")
    print(f"int {name}({parameters}) {{ puts(\"{name}\"); return P{name}({arguments}); }}")'
} >profiler.c
"$MPICC" -shared -fPIC profiler.c -o profiler.so
build profiled
printf 'MPI_%s\n' Init Allreduce Allreduce Allreduce Irecv Send_c Wait Info_create Info_set Finalize >expected
"$MPIEXEC" -n 1 env LD_PRELOAD="$PWD/profiler.so" ./profiled | diff expected -

if ldd -r "$library" 2>&1 | grep 'undefined symbol'; then exit 1; fi
nm --dynamic --defined-only --format=just-symbols "$library" >exported
diff <(grep -E '^mpix?_' exported | grep -vE '_fn(_|$)' | sort) <(sed -n 's/^pmpi/mpi/p' exported | sort)
# Every procedure that the modules declare is there.
gzip -dc "$SKEIN_PREFIX"/include/mpi{,_f08}.mod | tr -s '\n ' ' ' |
    grep -oP "'\Kmpix?_\w+(?=' '\w+' '\w*' \d+ \( ?\( ?PROCEDURE [^()]* BODY (?![^()]*ABSTRACT))" | sort -u >declared
(($(wc -l <declared) > 900))
sed 's/_$//' exported | sort -u | comm -13 - declared | diff /dev/null -
