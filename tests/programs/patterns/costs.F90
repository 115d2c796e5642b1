! A time-stepping code with one costly habit: costs MODE. Each rank prints the seconds that the habit
! has cost it.
module habits
  use mpi
  implicit none
  real(8), volatile :: sink
contains
  subroutine advect()
    real(8) :: start, now
    integer :: i
    call cpu_time(start)
    do
      do i = 1, 50000
        sink = i
      end do
      call cpu_time(now)
      if (now - start > 0.006) exit
    end do
  end subroutine

  subroutine track_particles(step)
    integer, intent(in) :: step
    real(8) :: start, now
    integer :: i
    call cpu_time(start)
    do
      do i = 1, 50000
        sink = -i
      end do
      call cpu_time(now)
      if (now - start > 0.0006 * step) exit
    end do
  end subroutine

  subroutine write_field()
    integer :: unit, i
    open (newunit=unit, file='field.txt')
    do i = 1, 100000
      write (unit, '(es24.16)') sqrt(real(i, 8))
    end do
    close (unit)
  end subroutine

  subroutine smooth()
    real(8), allocatable, volatile :: copy(:)
    allocate (copy(5000000))
    copy(::512) = 1
    deallocate (copy)
  end subroutine

  subroutine reduce_energy()
    integer :: private, error
    call MPI_Comm_dup(MPI_COMM_WORLD, private, error) ! leak
    call MPI_Barrier(private, error)
  end subroutine
end module

program costs
  use habits
  implicit none
  character(32) :: mode
  integer :: rank, step, error
  real(8) :: start, cost = 0
  call get_command_argument(1, mode)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do step = 0, 39
    call advect()
    start = MPI_Wtime()
    if (mode == 'slowdown') call track_particles(step)
    if (mode == 'serial_io' .and. rank == 0 .and. mod(step, 8) == 0) call write_field()
    if (mode == 'page_faults') call smooth()
    if (mode == 'communicators') call reduce_energy()
    cost = cost + MPI_Wtime() - start
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  print *, cost
  call MPI_Finalize(error)
end program
