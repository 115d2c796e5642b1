"""The README's program, and the calls of each of its ranks."""

from harness import ROOT

RING = ROOT / "examples/ring_c.c"
CALLS = {
    "MPI_Init": 1,
    "MPI_Comm_rank": 1,
    "MPI_Comm_size": 1,
    "MPI_Send": 10,
    "MPI_Recv": 10,
    "MPI_Reduce": 1,
    "MPI_Finalize": 1,
}
