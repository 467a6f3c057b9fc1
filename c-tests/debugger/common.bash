# What the scripts of this folder share. They debug heat.c, and the output goes to `out`.
set -euo pipefail
read -ra flags <<< "$TEST_CFLAGS"
"$MPICC" "${flags[@]}" -g -O0 "$(dirname "${BASH_SOURCE[0]}")/heat.c" -o heat
# Reading the symbols of libraries would be most of the time.
export SKEIN_GDB="gdb -nx -iex 'set debug-file-directory' -iex 'set auto-load off'"
trap 'jobs -p | xargs -r kill' EXIT

# says PATTERN...: `out` has a line for each.
says() {
    for pattern; do
        grep -qE -- "$pattern" out || { cat out && echo "no line matches: $pattern" && return 1; }
    done
}
