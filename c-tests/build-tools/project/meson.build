project('hello', 'c', 'cpp', 'fortran')

executable('hello-c', 'hello.c', dependencies: dependency('mpi', language: 'c'))
executable('hello-cxx', 'hello.cpp', dependencies: dependency('mpi', language: 'cpp'))
executable('hello-fortran', 'hello.f90', dependencies: dependency('mpi', language: 'fortran'))
