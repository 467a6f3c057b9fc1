# What conda-forge's pins would say, for a build outside it.
c_compiler: [gcc]
c_compiler_version: ["14"]
fortran_compiler: [gfortran]
fortran_compiler_version: ["14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
# Packages ask for the major version of MPICH that they were built with.
mpich: ["4.3.2", "5.0.2"]
