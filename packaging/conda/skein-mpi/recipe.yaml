# Skein MPI as a conda package, in conda-forge's format. In a feedstock, `source` is the address and SHA-256 of the
# archive that `make dist-sources` packs, and conda-forge's own pins take the place of ../variants.yaml.
context:
  version: 0.1.0

package:
  name: skein-mpi
  version: ${{ version }}

source:
  path: ../../..

build:
  number: 0
  skip: not linux
  script:
    # The options of the Makefile.
    env:
      PROFILE: ${{ env.get("PROFILE", default="release") }}
      FLAVORS: ${{ env.get("FLAVORS", default="mpich standard openmpi") }}
      FORTRAN: ${{ env.get("FORTRAN", default="yes") }}
    content:
      # mpifort remembers its compiler, which must therefore not be named by a path of this build.
      - make install FC="${FC##*/}"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("fortran") }}
    - ${{ compiler("rust") }}
    - ${{ stdlib("c") }}
    - make
  run:
    # The mutex: an environment has one MPI, and this one has MPICH's ABI.
    - mpi 1.0.* mpich
    # These two are loaded only when a job needs them.
    - libfabric1
    - libhwloc 2.*
  run_constraints:
    # MPICH itself has files of the same names. Only its empty builds, and ../mpich, may be beside it.
    - mpich * external_*
  run_exports:
    - ${{ pin_subpackage("skein-mpi", upper_bound="x.x") }}

tests:
  - requirements:
      run:
        - ${{ compiler("c") }}
    files:
      source:
        - examples/halo.c
    script:
      - mpicc -cc="$CC" examples/halo.c -lm -o halo
      - mpiexec -n 2 ./halo

about:
  summary: An MPI library that replaces MPICH and Open MPI under unchanged programs
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
