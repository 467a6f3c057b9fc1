"""The last rank raises an exception while the others wait in the call that the argument names."""

import sys
from importlib import import_module

# These are installed only where the test runs, so the linters cannot import them.
numpy, MPI = import_module("numpy"), import_module("mpi4py.MPI")

world = MPI.COMM_WORLD
last = world.size - 1
product = numpy.ones((300, 300)) @ numpy.ones((300, 300))
calls = {
    "Recv": lambda: world.Recv(product, last),
    "Barrier": world.Barrier,
    "Allreduce": lambda: world.Allreduce(MPI.IN_PLACE, product),
    "Bcast": lambda: world.bcast(None, last),
}
if world.rank == last:
    raise ValueError("nobody catches this")
calls[sys.argv[1]]()
