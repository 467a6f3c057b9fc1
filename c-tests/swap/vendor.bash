# shellcheck shell=bash
# Sourced by the tests of the swap: stand-ins for other vendors' libraries, and programs that are linked to them.

export hello=${BASH_SOURCE[0]%/*}/../install/hello.c

# vendor SONAME [FUNCTION...]: makes vendor/SONAME, in which every process is a job of one rank.
vendor() {
    mkdir -p vendor
    {
        [[ $1 != *.40 ]] || echo 'char ompi_mpi_comm_world[512], ompi_mpi_int[512], ompi_mpi_op_sum[2048];'
        printf 'int %s(void) { return 0; }\n' PMPI_Init MPI_{Init,Finalize} "${@:2}"
        echo 'int MPI_Comm_rank(long comm, int *rank) { return *rank = 0; }'
        echo 'int MPI_Allreduce(int *in, int *out) { return *out = *in, 0; }'
    } | cc -shared -fPIC "-Wl,-soname,$1" -x c - -o "vendor/$1"
}

# link_to SONAME OUTPUT ARGUMENT...: compiles with our header, and links to the stand-in by DT_RPATH.
link_to() {
    local abi=()
    case $1 in
    libmpi.so.40) abi=(-DSKEIN_OPENMPI_ABI) ;;
    libmpi_abi.so.1) abi=(-DMPI_ABI) ;;
    esac
    cc "-I$SKEIN_PREFIX/include" "${abi[@]}" "${@:3}" -Xlinker "vendor/$1" "-Wl,--disable-new-dtags,-rpath,$PWD/vendor" -o "$2"
}

# runs_on SONAME COMMAND...: a job of two ranks runs on that library of ours.
runs_on() { "$MPIEXEC" -n 2 "${@:2}" | diff <(echo "2 ranks on $SKEIN_PREFIX/lib/$1") -; }

# refused COMMAND...: it fails before a rank prints, and leaves its message in the file `message`.
refused() {
    if "$@" >output 2>message || [[ -s output ]]; then
        echo "$* was not refused"
        exit 1
    fi
    cat message
}
