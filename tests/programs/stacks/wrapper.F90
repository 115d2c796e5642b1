! Every reduction goes through one wrapper. Only the one in forces waits.
module mp
  use mpi
contains
  subroutine mp_sum(x)
    real(8) :: x
    integer :: error
    call MPI_Allreduce(MPI_IN_PLACE, x, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error) ! reduce
  end subroutine
  subroutine work(seconds)
    real :: seconds, start, now
    call cpu_time(start)
    do
      call cpu_time(now)
      if (now - start >= seconds) exit
    end do
  end subroutine
  subroutine density(x)
    real(8) :: x
    call mp_sum(x); call mp_sum(x) ! density
  end subroutine
  subroutine forces(rank, x)
    integer :: rank
    real(8) :: x
    if (rank == 0) call work(0.05)
    call mp_sum(x) ! forces
  end subroutine
end module

program scf
  use mp
  integer :: error, rank, step
  real(8) :: x = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do step = 1, 10
    call density(x)
    call forces(rank, x) ! step
  end do
  call MPI_Finalize(error)
end program
