#!/usr/bin/env bash
# Meson takes us over another MPI with a higher version, if we are first in PATH or a variable names our wrappers.
# slow: it needs Meson
# unserved: it runs no job
# shellcheck source=c-tests/build-tools/common.bash
. "$(dirname "$0")/common.bash"

mkdir rival
cat >rival/mpicc <<'END'
#!/bin/sh
case $1 in --showme:version) echo "Open MPI 9.9.9" ;; --showme:compile) echo -DRIVAL ;; --showme:link) echo -lm ;; *) exit 1 ;; esac
END
chmod +x rival/mpicc
for name in mpic++ mpicxx mpiCC; do ln -s mpicc rival/$name; done
cat >project/meson.build <<'END'
project('choice', 'c', 'cpp')
foreach language : ['c', 'cpp']
  mpi = dependency('mpi', language: language, method: 'config-tool')
  assert(meson.get_compiler(language).get_define('RIVAL', dependencies: mpi) == '')
endforeach
END

ours=$SKEIN_PREFIX/bin
PATH=$ours:$PWD/rival:$PATH meson setup by-path project | grep -F 'found: YES 5.0.2'
PATH=$PWD/rival:$PATH MPICC=$ours/mpicc MPICXX=$ours/mpicxx meson setup by-name project
