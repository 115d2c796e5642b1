"""The same calls as bindings.c. The argument is the version of mpi4py to expect."""

import sys
from array import array

import mpi4py
from mpi4py import MPI

assert mpi4py.__version__.startswith(sys.argv[1])
world = MPI.COMM_WORLD
rank = world.Get_rank()
left, right = (rank + 2) % 3, (rank + 1) % 3
outgoing, incoming = array("i", [rank] * 30), array("i", [-1] * 30)

for step in range(3):
    world.Sendrecv(outgoing[: 10 * (rank + 1)], right, step, incoming, left, step)
assert incoming[9] == left
request = world.Irecv(incoming, MPI.ANY_SOURCE, MPI.ANY_TAG)
world.Send(outgoing[:5], left, 7)
request.Wait()
assert incoming[4] == right

reverse = world.Split(0, -rank)
requests = [reverse.Irecv(incoming, MPI.ANY_SOURCE, 8)]
pair = MPI.INT.Create_contiguous(2).Commit()
requests.append(reverse.Isend([outgoing, 1, pair], 2 - left, 8))
pair.Free()
MPI.Request.Waitall(requests)
reverse.Free()

total = array("i", [rank])
world.Allreduce(MPI.IN_PLACE, total)
world.Gatherv(outgoing[: rank + 1], [incoming, [1, 2, 3], [0, 1, 3], MPI.INT], 0)
world.Barrier()
if rank == 0:
    print(total[0], incoming[5])
