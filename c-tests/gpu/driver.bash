# shellcheck shell=bash
# Sourced by the scripts here. It builds the stand-in for CUDA's driver and has jobs load it, unless TEST_GPU is `real`.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
read -ra cflags <<<"$TEST_CFLAGS"

use_stand_in() {
    mkdir stand-in
    cc "${cflags[@]}" -shared -fPIC -Wl,-soname,libcuda.so.1 "$here/stand_in.c" -o stand-in/libcuda.so.1
    export LD_LIBRARY_PATH=$PWD/stand-in${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

use_driver() {
    [[ ${TEST_GPU:-} == real ]] || use_stand_in
}

# build SOURCE [LIBRARY]: makes ./program.
build() {
    "$MPICC" "${cflags[@]}" "$here/$1" "${@:2}" -ldl -o program
}

# job RANKS [NAME=VALUE...] [ARGUMENT...]
job() {
    local ranks=$1 settings=()
    echo "job $*"
    for (( ; $# > 1; )); do
        [[ $2 == *=* ]] || break
        settings+=("$2")
        shift
    done
    env "${settings[@]}" "$MPIEXEC" -n "$ranks" ./program "${@:2}"
}
