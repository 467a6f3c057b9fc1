"""Calls MPI as a binding would, and fails or dawdles in the way that the second argument names."""

import ctypes
import sys
import time

mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)


def étape(way: str) -> None:
    if way == "crash":
        ctypes.string_at(8)  # crash
    elif way == "error":
        mpi.MPI_Type_size_c(None, None)  # error
    else:
        time.sleep(1000)  # sleep


mpi.MPI_Init(None, None)
étape(sys.argv[2])  # caller
