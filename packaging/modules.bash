# shellcheck shell=bash
# Builds the Fortran modules for a compiler, since each has its own format. mpifort reads this file, and so does make.

# identify COMMAND...: prints the line in which a compiler names itself and its version.
identify() { { LC_ALL=C "$@" --version </dev/null 2>&1 || true; } | sed -n '/./{p;q;}' || true; }

# gfortran_major IDENTITY: prints its major version, or 0 for another compiler.
gfortran_major() { if [[ $1 =~ ^GNU\ Fortran.*\)\ ([0-9]+) ]]; then echo "${BASH_REMATCH[1]}"; else echo 0; fi; }

# shares_modules IDENTITY IDENTITY: whether both are gfortrans with one format, as releases 12 to 14 are.
shares_modules() {
    local one other
    one=$(gfortran_major "$1") other=$(gfortran_major "$2")
    ((one >= 12 && other >= 12 && (one == other || (one <= 14 && other <= 14))))
}

# reads_descriptors_of IDENTITY: whether the library knows how that compiler describes an array section.
reads_descriptors_of() {
    (($(gfortran_major "$1") >= 12)) || { [[ $1 =~ flang(-new)?\ version\ ([0-9]+) ]] && ((BASH_REMATCH[2] >= 19)); }
}

# with_anything DIRECTIVE TYPE: copies a source, and declares the buffers in it so.
with_anything() { sed -E "s/^!anything(.*) :: (.*)/${1:-!} \\2\\n$2\\1 :: \\2(*)/"; }

# accepts COMMAND...: whether it compiles the source on standard input.
accepts() { cat >probe.f90 && "$@" -c probe.f90 >probe.log 2>&1; }

# Prints a source that compiles only if a buffer may have any type and rank.
probe_of_anything() {
    cat <<'END'
subroutine probe(scalar, matrix)
interface generic
subroutine specific(buffer)
!anything, asynchronous, target :: buffer
end subroutine
end interface
real :: scalar
complex :: matrix(2, 2)
call generic(scalar)
call generic(matrix)
end subroutine
END
}

# build_modules SOURCES FOLDER SECTIONS COMMAND...: fills the empty folder with the modules, their code in
# libskeinmodules.a, and the compiler's flags in `flags`. SECTIONS is `off` for mpi_f08 without descriptors.
build_modules() (
    local from f08=plain_f08 fc=("${@:4}") identity gnu directive type part
    from=$(realpath -- "$1")
    [[ ${fc[0]} != */* ]] || fc[0]=$(realpath -s -- "${fc[0]}")
    cd -- "$2" || exit
    identity=$(identify "${fc[@]}")
    gnu=$(gfortran_major "$identity")
    [[ $3 == off ]] || ! reads_descriptors_of "$identity" || f08=f08

    # With mpif.h, one routine is called with buffers of many types, which gfortran alone refuses.
    : >flags
    if ((gnu)) && accepts "${fc[@]}" -fallow-argument-mismatch <<<end; then
        echo -fallow-argument-mismatch >flags
    fi
    ! accepts "${fc[@]}" -fPIC <<<end || fc+=(-fPIC)

    # The ways of GNU, Intel, IBM, and most others. With none, standard Fortran lets `use mpi` take any variable.
    for directive in '!GCC$ ATTRIBUTES NO_ARG_CHECK ::' '!DIR$ IGNORE_TKR' '!DEC$ ATTRIBUTES NO_ARG_CHECK ::' \
        '!IBM* IGNORE_TKR' ''; do
        for type in 'type(*)' integer; do
            [[ -n $directive ]] || break 2
            ! probe_of_anything | with_anything "$directive" "$type" | accepts "${fc[@]}" || break 2
        done
    done

    # MPI_Sizeof needs assumed rank with the standard's descriptors, which gfortran has from release 9.
    cat "$from/intrinsic.inc" >intrinsic.inc
    ((gnu == 0 || gnu >= 9)) || : >intrinsic.inc
    printf '%s\n' 'subroutine probe' "include 'intrinsic.inc'" end | accepts "${fc[@]}" || : >intrinsic.inc

    for part in types classic "$f08"; do
        with_anything "$directive" "$type" <"$from/$part.f90" >"$part.f90" || exit
        "${fc[@]}" -O -c "$part.f90" >"$part.log" 2>&1 || { cat "$part.log" >&2 && exit 1; }
    done
    ar rcs libskeinmodules.a types.o classic.o "$f08.o" || exit
    rm -f probe.* ./*.{f90,inc,log} classic.o "$f08.o"
)

# cache_folders SOURCES: prints the folders in which modules may be kept, the best first. Other projects record a
# wrapper's flags, so that is one which lasts and which all users can read.
cache_folders() {
    local home=${XDG_CACHE_HOME:-${HOME:+$HOME/.cache}}
    if [[ -n ${SKEIN_FC_CACHE:-} ]]; then realpath -ms -- "$SKEIN_FC_CACHE"; else echo "${1%/*}/cache"; fi
    [[ $home != /* ]] || echo "$home/skein-mpi"
}

# writable_cache FOLDER...: prints the first that can be written, or else a temporary one.
writable_cache() {
    local folder temporary=${TMPDIR:-/tmp}/skein-mpi-$EUID
    for folder; do
        if mkdir -p -- "$folder" 2>/dev/null && [[ -w $folder ]]; then echo "$folder" && return; fi
    done
    mkdir -m 700 -- "$temporary" 2>/dev/null
    # Another user could have made it, and would then choose the code that is linked.
    [[ -d $temporary && -O $temporary && ! -L $temporary ]] && realpath -- "$temporary"
}

# cached_modules SOURCES SECTIONS IDENTITY COMMAND...: prints the folder of that compiler's modules, and builds them
# unless that has been done. A folder appears only when it is complete. The lock just saves others the same work.
cached_modules() {
    local caches cache key name folder unfinished
    key=$({ cat -- "$1/checksum" && printf '%s\n' "$HOSTTYPE" "${@:2}"; } | sha256sum)
    name=$(tr -c '[:alnum:]+._\n-' _ <<<"${4##*/}-${1##*/}-${key:0:16}")
    mapfile -t caches < <(cache_folders "$1")
    for cache in "${caches[@]}"; do
        if [[ -r $cache/$name/flags ]]; then echo "$cache/$name" && return; fi
    done
    folder=$(writable_cache "${caches[@]}")/$name || {
        echo "${0##*/}: there is no folder for the Fortran modules; name a writable one in SKEIN_FC_CACHE" >&2
        return 1
    }
    [[ -d $folder ]] || (
        flock 9 2>/dev/null
        [[ ! -d $folder ]] || exit 0
        unfinished=$(mktemp -d -- "$folder.XXXXXX") || exit
        trap 'rm -rf -- "$unfinished"' EXIT
        chmod '=rwx' -- "$unfinished"
        build_modules "$1" "$unfinished" "$2" "${@:4}" || exit
        mv -T -- "$unfinished" "$folder" 2>/dev/null || [[ -d $folder ]]
    ) 9<"${folder%/*}" </dev/null >&2 || {
        echo "${0##*/}: ${*:4} cannot build the Fortran modules from $1, so only mpif.h can be used" >&2
        return 1
    }
    echo "$folder"
}
