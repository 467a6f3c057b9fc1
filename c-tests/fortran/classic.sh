#!/usr/bin/env bash
# A program with mpif.h, built by the wrapper and by pkg-config's flags. The header also suits fixed form.
source "$(dirname "$0")/fortran.bash"
build classic -Wno-error
"$MPIEXEC" -n 2 ./classic

cat >fixed.f <<'EOF'
      program fixed
      implicit none
      include 'mpif.h'
      integer code, info
      character(8) text
      logical found
      call MPI_Init(code)
      if (MPI_Wtick() .le. 0 .or. MPI_Wtick() .gt. 1) stop 1
! Not every library cuts a value short, so classic.f90 does not ask it.
      call MPI_Info_create(info, code)
      call MPI_Info_set(info, 'key', 'a value', code)
      call MPI_Info_get(info, 'key', 3, text, found, code)
      if (text .ne. 'a v') stop 2
      call MPI_Finalize(code)
      end
EOF
read -ra flags < <(PKG_CONFIG_PATH=$SKEIN_PREFIX/lib/pkgconfig pkg-config --cflags --libs mpi-fort)
gfortran -std=f2008 -Wall -Werror fixed.f "${flags[@]}" -o fixed
"$MPIEXEC" -n 1 ./fixed
"$SKEIN_PREFIX/bin/mpif77" -ffixed-line-length-132 -fsyntax-only fixed.f
[[ $(SKEIN_FC=other "$SKEIN_PREFIX/bin/mpif90" -showme:command) == other ]]
