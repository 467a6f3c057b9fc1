#!/usr/bin/env bash
# What the release workflow runs leaves the three packages, and refuses a tag of another version.
# slow: it downloads from PyPI
# limit: 900
# unserved: it runs other installations
# shellcheck source=c-tests/packages/common.bash
. "$(dirname "$0")/common.bash"
copy_build checkout
if TAG=v0.0.0 checkout/packaging/release out 2>err; then exit 1; fi
grep 'the tag is v0.0.0' err
checkout/packaging/release out
packages=(out/skein-mpi-*-linux.tar.gz out/skein-mpi_*.deb out/skein_mpi-*-manylinux_*.whl)
find out -type f | sort | diff - <(printf '%s\n' "${packages[@]}" | sort)
