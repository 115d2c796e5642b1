! Time steps that meet in a reduction, with the one problem that the argument names. Work goes by
! CPU time. Each rank prints for how long it has waited, slept and been without a core.
module physics
  implicit none
  real(8), volatile :: field = 1
  interface
    integer function usleep(microseconds) bind(c)
      integer, value :: microseconds
    end function
  end interface
contains
#define BURN(s) call cpu_time(t0);t=t0;do while(t<t0+s);do i=1,40000;field=sqrt(field+i);end do;call cpu_time(t);end do
  subroutine advect(seconds)
    real(8) :: seconds, t0, t
    integer :: i
    BURN(seconds)
  end subroutine

  subroutine chemistry(seconds)
    real(8) :: seconds, t0, t
    integer :: i
    BURN(seconds)
  end subroutine

  subroutine poll_coupler()
    if (usleep(20000) /= 0) stop 1
  end subroutine

  subroutine archive()
    call execute_command_line('sleep 0.15')
  end subroutine
end module

program transport
  use mpi
  use physics
  implicit none
  character(16) :: mode
  integer :: rank, step, error
  real(8) :: start, waited = 0, stopped = 0, total, before, after

  call get_command_argument(1, mode)
  call mpi_init(error)
  call mpi_comm_rank(MPI_COMM_WORLD, rank, error)
  call mpi_barrier(MPI_COMM_WORLD, error)
  if (mode == 'serial' .and. rank == 0) call chemistry(0.6d0)
  if (mode == 'replicated') call chemistry(0.8d0)
  start = mpi_wtime()
  call mpi_bcast(field, 1, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD, error)
  waited = mpi_wtime() - start
  do step = 1, 30
    start = mpi_wtime()
    call cpu_time(before)
    call advect(0.02d0)
    if (mode == 'uneven' .and. rank == 1) call chemistry(0.02d0)
    if (mode == 'moving' .and. rank == mod(step, 2)) call chemistry(0.02d0)
    if (mode == 'sleep' .or. (mode == 'one_sleeps' .and. rank == 1)) call poll_coupler()
    if (mode == 'child' .and. mod(step, 10) == 0) call archive()
    call cpu_time(after)
    stopped = stopped + mpi_wtime() - start - (after - before)
    start = mpi_wtime()
    ! Two sites, with one cause.
    if (mod(step, 3) == 0) then
      call mpi_barrier(MPI_COMM_WORLD, error)
    else
      call mpi_allreduce(after, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    end if
    waited = waited + mpi_wtime() - start
  end do
  print *, waited, stopped
  call mpi_finalize(error)
end program
