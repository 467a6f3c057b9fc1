#!/usr/bin/env bash
# The conda recipes build with conda-forge's compilers, and the result takes MPICH's place under conda-forge's mpi4py
# and under MPICH's own Fortran library. To be quick, the build is of one ABI, without optimisation or Fortran.
# slow: it installs a toolchain from conda-forge
# limit: 1800
# unserved: it checks by itself that another installation serves
# shellcheck source=c-tests/packages/common.bash
. "$(dirname "$0")/common.bash"
conda() { micromamba "$1" --yes --quiet --override-channels --channel-priority disabled "${@:2}" -c conda-forge; }
tool=$TEST_CACHE/rattler-build-0.63
[[ -x $tool/bin/rattler-build ]] || conda create --prefix "$tool" rattler-build=0.63

copy_sources checkout
mkdir checkout/.cargo
echo 'profile.dev = { opt-level = 0, debug = false }' >checkout/.cargo/config.toml
PROFILE=dev FLAVORS=mpich FORTRAN=no PATH=$tool/bin:$PATH checkout/packaging/conda/build channel

conda create --prefix "$here/env" -c "file://$here/channel" skein-mpi 'mpi4py=4.1' python=3.12
library=$here/env/lib/libmpi.so.12
serves env/bin "$library"
compgen -G 'env/conda-meta/mpich-*-external_skein_0.json'
env/bin/mpiexec -n 2 env/bin/python -c 'from mpi4py import MPI
assert MPI.COMM_WORLD.allreduce(1) == 2 and "Skein MPI" in MPI.Get_library_version()'

cat >size.f90 <<'END'
include 'mpif.h'
integer :: error, ranks
call MPI_Init(error)
call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
print '(i0)', ranks
call MPI_Finalize(error)
end
END
gfortran "-I$("$root/bench/install-peers" mpich)/include" size.f90 env/lib/libmpifort.so.12 "-Wl,-rpath,$here/env/lib" -o size
LD_BIND_NOW=1 env/bin/mpiexec -n 2 ./size | diff - <(printf '2\n2\n')

# Neither another MPI nor the real MPICH can join it, and one who does not ask for it gets the real one.
for rival in openmpi 'mpich=5=h*'; do
    if conda create --dry-run --prefix "$here/none" -c "file://$here/channel" skein-mpi "$rival" 2>/dev/null; then exit 1; fi
done
conda create --dry-run --json --prefix "$here/none" -c "file://$here/channel" mpich >plan
grep -q '"name": "mpich"' plan
if grep -e skein-mpi -e external_skein plan; then exit 1; fi
