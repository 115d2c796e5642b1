"""Two functions use one binding of MPI's, and only one of them waits."""

import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def exchange():
    world.Barrier()  # exchange


def settle():
    world.Barrier()  # settle


for _ in range(10):
    deadline = time.process_time() + 0.05
    while world.rank == 0 and time.process_time() < deadline:
        pass
    exchange()  # step
    settle()
