# shellcheck shell=bash
# Debian's packages for a user who cannot install them. They are unpacked in $tools, and made to work from there.
unpacked=${tools:?}/debian

# The options with which apt keeps its lists and downloads in $tools, and needs no lock.
own_state=("-oDir::State::Lists=$tools/apt/lists" "-oDir::Cache=$tools/apt" -oDebug::NoLocking=true)

# unpack PACKAGE...: with whatever they need that is not installed.
unpack() {
    local state=$tools/apt archive
    local apt=(apt-get -qq "${own_state[@]}")
    mkdir -p "$state"/{lists,archives}/partial
    "${apt[@]}" update 2>/dev/null || true
    "${apt[@]}" install --download-only --no-install-recommends "$@"
    # The tree is built anew from all archives, and appears only when it is whole.
    rm -rf "$unpacked" "$unpacked.new"
    mkdir "$unpacked.new"
    for archive in "$state"/archives/*.deb; do [[ ! -e $archive ]] || dpkg -x "$archive" "$unpacked.new"; done
    relocate "$unpacked.new"
    mv "$unpacked.new" "$unpacked"
}

relocate() {
    local link goal
    # A link may lead into another package, which is either here or installed.
    while IFS= read -rd '' link; do
        goal=$(realpath -m "$link") && goal=${goal#"$1"}
        if [[ -e $1$goal ]]; then ln -sfnr "$1$goal" "$link"; else ln -sfn "$goal" "$link"; fi
    done < <(find "$1" -type l \( -xtype l -o -lname '/*' \) -print0)
    # gfortran looks for the rest of GCC beside itself.
    [[ ! -d $1/usr/lib/gcc ]] || cp -rsn /usr/lib/gcc "$1/usr/lib" || true
    # MPICH's compiler wrappers name their folders.
    # shellcheck disable=SC2016 # The wrappers expand it.
    find "$1" -type f -name 'mpi*.mpich' -exec sed -i -E 's,^(\w*(prefix|dir))=/usr,\1=$UNPACKED/usr,' {} +
}

use_unpacked() {
    [[ -d $unpacked && ${UNPACKED:-} != "$unpacked" ]] || return 0
    local libraries
    libraries=$unpacked/usr/lib/$(uname -m)-linux-gnu
    libraries+=:${libraries/\/usr\/lib\//\/lib\/}
    export UNPACKED=$unpacked PATH=$PATH:$unpacked/usr/bin
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries
    export LIBRARY_PATH=${LIBRARY_PATH:+$LIBRARY_PATH:}$libraries
    export C_INCLUDE_PATH=${C_INCLUDE_PATH:+$C_INCLUDE_PATH:}$unpacked/usr/include
    [[ ! -d $unpacked/usr/libexec/valgrind ]] || export VALGRIND_LIB=$unpacked/usr/libexec/valgrind
}
