"""Passes many small Python objects round the ring of ranks, and prints the milliseconds that it took.

usage: objects.py ROUNDS
"""

import sys

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
ABOVE, BELOW = (WORLD.rank + 1) % WORLD.size, (WORLD.rank - 1) % WORLD.size

WORLD.barrier()
start = MPI.Wtime()
for number in range(int(sys.argv[1])):
    received = WORLD.sendrecv({"number": number, "author": WORLD.rank, "point": (0.5, 1.5)}, ABOVE, source=BELOW)
    if (received["number"], received["author"]) != (number, BELOW):
        WORLD.Abort(1)
WORLD.barrier()
if WORLD.rank == 0:
    print(f"milliseconds {(MPI.Wtime() - start) * 1000:.1f}")
