//! The C interface of Skein MPI.
