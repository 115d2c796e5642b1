! The halo pattern of patterns.c, from Fortran.
!
!   halo CALLS
program halo
  use mpi
  implicit none
  integer, parameter :: faces = 6, max_count = 32
  double precision :: inbox(max_count, faces), outbox(max_count, faces), mine, total, start
  integer :: requests(2 * faces), rank, ranks, next, last, face, error
  integer(8) :: wanted, calls
  character(32) :: word

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  next = mod(rank + 1, ranks)
  last = mod(rank + ranks - 1, ranks)
  call get_command_argument(1, word)
  read (word, *) wanted
  outbox = 0
  mine = 1
  calls = 0
  start = MPI_Wtime()
  do while (calls < wanted)
    do face = 1, faces
      call MPI_Irecv(inbox(:, face), max_count, MPI_DOUBLE_PRECISION, last, face, MPI_COMM_WORLD, &
                     requests(face), error)
    end do
    do face = 1, faces
      call MPI_Isend(outbox(:, face), 8, MPI_DOUBLE_PRECISION, next, face, MPI_COMM_WORLD, &
                     requests(faces + face), error)
    end do
    call MPI_Waitall(2 * faces, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Allreduce(mine, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    calls = calls + 2 * faces + 2
  end do
  if (rank == 0) print '(a, f0.1, a)', 'halo ', (MPI_Wtime() - start) * 1d9 / calls, ' ns/call'
  call MPI_Finalize(error)
end program
