#!/usr/bin/env bash
# A tool finds the ranks by the MPIR interface: at a launch, where they wait for it, and in a running job.
# shellcheck source=c-tests/debugger/common.bash
. "$(dirname "$0")/common.bash"
export SKEIN_SSH="sh -c 'eval \"\$*\"'" SKEIN_LAUNCHER_ADDRESS=127.0.0.1
gdb=(gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-load off' -iex 'set auto-solib-add off')
cat > table <<'GDB'
set language c
ptype MPIR_PROCDESC
printf "%d ranks in state %d\n", MPIR_proctable_size, MPIR_debug_state
printf "%s runs %s\n", MPIR_proctable[1].host_name, MPIR_proctable[1].executable_name
eval "shell readlink /proc/%d/exe; grep State /proc/%d/status", MPIR_proctable[1].pid, MPIR_proctable[1].pid
GDB
table=('char \*executable_name;' '^2 ranks in state 1$' '^other runs /.*/heat$' '^/.*/heat$')

# The tool stays for longer than the agent would otherwise bear.
SKEIN_HOST_TIMEOUT=2s "${gdb[@]}" -ex starti -ex 'set var *(int *)&MPIR_being_debugged = 1' -ex 'break MPIR_Breakpoint' -ex continue \
    -x table -ex 'shell sleep 2.5' -ex continue --args "$MPIEXEC" -hosts localhost,other ./heat > out 2>&1
says "${table[@]}" 'State:.T' 'rank 1 has nan'

# Yama lets only an ancestor attach.
if ! grep -qs '[1-3]' /proc/sys/kernel/yama/ptrace_scope || [[ $EUID == 0 ]]; then
    "$MPIEXEC" -hosts localhost,other ./heat held &
    job=$!
    until "$SKEIN_PREFIX/bin/skein" status $job 2>&1 | grep 'ranks 0-1: at heat.c:32' > /dev/null; do kill -0 $job && sleep 0.1; done
    "${gdb[@]}" -p $job -x table > out 2>&1
    says "${table[@]}"
    kill $job
    wait $job || true
fi

strip -o stripped "$MPIEXEC"
nm -D stripped > out
says MPIR_{being_debugged,proctable,proctable_size,debug_state,Breakpoint,i_am_starter,partial_attach_ok}
