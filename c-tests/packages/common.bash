# What the tests of the ways to install share. Each works in a copy of the checkout, so that they can run at once.
set -euo pipefail
unset LD_LIBRARY_PATH MAKEFLAGS PREFIX DESTDIR
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
hello=$root/c-tests/install/hello.c
here=$(pwd -P)

# copy_sources FOLDER: the working tree as a repository of one commit. It keeps the files' times.
copy_sources() {
    mkdir "$1"
    tar -c --format=posix -C "$root" --exclude=./{.git,build,target} . | tar -x -C "$1"
    git -C "$1" init --quiet
    git -C "$1" add --all
    git -C "$1" -c user.name=test -c user.email=test commit --quiet --message 'The sources'
}

# copy_build FOLDER: the same with what the release build made, and without cargo, which would make it all again.
copy_build() {
    copy_sources "$1"
    mkdir -p "$1"/{build,target/release}
    (cd "$root" && find "${CARGO_TARGET_DIR:-target}/release" -maxdepth 1 -type f -exec cp -at "$here/$1/target/release" {} +)
    cp -a "$root/build/fortran" "$1/build"
    export CARGO=true
    unset CARGO_TARGET_DIR
}

# A build from nothing shows the route as well without optimisation, and with one ABI.
build_quickly() {
    export FLAVORS=mpich FORTRAN=no CARGO_PROFILE_RELEASE_{OPT_LEVEL=0,LTO=off,CODEGEN_UNITS=16}
    unset CARGO_TARGET_DIR
}

# serves BIN LIBRARY: a program that the wrapper in BIN builds runs on LIBRARY, with no Rust in sight.
serves() {
    PATH=/usr/bin:/bin "$1/mpicc" "$hello" -o hello
    PATH=/usr/bin:/bin "$1/mpirun" -n 3 ./hello | diff - <(echo "3 ranks on $2")
}
