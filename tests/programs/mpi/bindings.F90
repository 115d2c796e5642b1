! The same calls as bindings.c, through the binding that a macro chooses.
program bindings
#if defined(USE_MPI_F08)
  use mpi_f08
  implicit none
  type(MPI_Comm) :: reversed
  type(MPI_Datatype) :: pair
  type(MPI_Request) :: requests(2)
#else
#if defined(USE_MPI)
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: reversed, pair, requests(2)
#endif
  integer :: rank, ranks, left, right, step, error, outgoing(30), total(1)
  integer, volatile :: incoming(30)
  integer :: counts(3) = [1, 2, 3], starts(3) = [0, 1, 3]

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  left = mod(rank + 2, 3)
  right = mod(rank + 1, 3)
  outgoing = rank

  do step = 0, 2
    call MPI_Sendrecv(outgoing, 10 * (rank + 1), MPI_INTEGER, right, step, incoming, 30, &
                      MPI_INTEGER, left, step, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  end do
  if (incoming(10) /= left) error stop 1
  call MPI_Irecv(incoming, 30, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &
                 requests(1), error)
  ! For an array section, a binding may make a datatype of its own.
  call MPI_Send(outgoing(1:10:2), 5, MPI_INTEGER, left, 7, MPI_COMM_WORLD, error)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, error)
  if (incoming(5) /= right) error stop 2

  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  call MPI_Irecv(incoming, 30, MPI_INTEGER, MPI_ANY_SOURCE, 8, reversed, requests(1), error)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair, error)
  call MPI_Type_commit(pair, error)
  call MPI_Isend(outgoing, 1, pair, 2 - left, 8, reversed, requests(2), error)
  call MPI_Type_free(pair, error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Comm_free(reversed, error)

  total = rank
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Gatherv(outgoing, rank + 1, MPI_INTEGER, incoming, counts, starts, MPI_INTEGER, 0, &
                   MPI_COMM_WORLD, error)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  if (rank == 0) print '(i0, 1x, i0)', total(1), incoming(6)
  call MPI_Finalize(error)
end program
