cmake_minimum_required(VERSION 3.20)
project(hello C CXX Fortran)

find_package(MPI 3.1 REQUIRED COMPONENTS C CXX Fortran)
if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE AND MPI_Fortran_HAVE_F08_MODULE))
    message(FATAL_ERROR "One of the three Fortran interfaces was not found")
endif()

add_executable(hello-c hello.c)
target_link_libraries(hello-c MPI::MPI_C)
add_executable(hello-cxx hello.cpp)
target_link_libraries(hello-cxx MPI::MPI_CXX)
add_executable(hello-fortran hello.f90)
target_link_libraries(hello-fortran MPI::MPI_Fortran)

enable_testing()
add_test(NAME hello COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:hello-c>)
