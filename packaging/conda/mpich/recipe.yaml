# Stands in for MPICH, so that packages which depend on it by name are installed with Skein MPI.
#
# Programs of theirs may need MPICH's Fortran and C++ libraries. Those run on top of ours, and are all that this holds.
package:
  name: mpich
  version: ${{ mpich }}

build:
  string: external_skein_0
  skip: not linux
  # Only one who asks for skein-mpi gets it.
  variant:
    down_prioritize_variant: 1
  script:
    - mkdir -p "$PREFIX/lib"
    - |
      for name in libmpifort.so.12 libmpicxx.so.12; do
          cp -L "$BUILD_PREFIX/lib/$name" "$PREFIX/lib"
          # They are linked to MPICH's networks, and use nothing of them.
          for unused in $(patchelf --print-needed "$PREFIX/lib/$name" | grep -E '^lib(uc.|fabric|hwloc)\.'); do
              patchelf --remove-needed "$unused" "$PREFIX/lib/$name"
          done
      done
    - |
      record=$(echo "$BUILD_PREFIX"/conda-meta/mpich-*.json)
      cp "$(jq --raw-output .extracted_package_dir "$record")/info/licenses/COPYRIGHT" .

requirements:
  build:
    - mpich ==${{ mpich }} h*
    - jq
    - patchelf
  run:
    - skein-mpi
    - mpi 1.0.* mpich
    - libgfortran5
    - libstdcxx
  ignore_run_exports:
    from_package:
      - mpich

about:
  summary: Lets Skein MPI stand in for MPICH
  license: mpich2
  license_file: COPYRIGHT
