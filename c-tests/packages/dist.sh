#!/usr/bin/env bash
# The tarball of `make dist` works wherever it is unpacked. The .deb takes over Debian's MPI alternatives from MPICH, and
# gives them back. It is installed into overlays that only this test sees.
# slow: it needs root
# limit: 900
# unserved: it checks by itself that another installation serves
# shellcheck source=c-tests/packages/common.bash
. "$(dirname "$0")/common.bash"

if [[ ${1:-} != inside ]]; then
    copy_build checkout
    make -C checkout dist
    mkdir 'any place'
    tar -xf checkout/build/dist/skein-mpi-*-linux.tar.gz --strip-components=1 -C 'any place'
    serves 'any place/bin' "$here/any place/lib/libmpi.so.12"
    grep -F "glibc $("$root/packaging/oldest-glibc" 'any place')" "$root/docs/using/installing.md"
    exec unshare --mount bash "$0" inside
fi

mkdir layers
mount -t tmpfs tmpfs layers
for folder in usr etc var; do
    mkdir layers/$folder{,.work}
    mount -t overlay -o "lowerdir=/$folder,upperdir=layers/$folder,workdir=layers/$folder.work" overlay /$folder
done

alternatives() { find /etc/alternatives /usr/bin /usr/{include,lib}/*-linux-gnu -maxdepth 2 -type l -printf '%p %l\n' | sort; }
alternatives >before
dpkg --install checkout/build/dist/*.deb
library=/usr/lib/skein-mpi/lib/libmpi.so.12
serves /usr/bin $library

read -ra flags < <(pkg-config --cflags --libs mpi)
cc "$hello" "${flags[@]}" -o by-pkg-config
cc "$hello" "-I/usr/include/$(cc -print-multiarch)/mpi" -lmpi -o by-default
mpicc.mpich "$hello" -o for-mpich
for program in by-pkg-config by-default; do ./$program | diff - <(echo "1 ranks on $library"); done
/usr/bin/mpiexec -n 3 ./for-mpich | diff - <(echo "3 ranks on $library")

dpkg --remove skein-mpi
alternatives | diff before -
[[ ! -e /usr/lib/skein-mpi ]]
