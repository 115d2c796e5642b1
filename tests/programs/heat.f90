module grid
contains
  subroutine smooth(values)
    real(8) :: values(:)
    integer :: i
    do i = 2, size(values); values(i) = sqrt(values(i - 1) + values(i)); end do ! hot
  end subroutine
end module

program heat
  use grid
  real(8) :: values(100000) = 1, now = 0
  do while (now < 0.3)
    call smooth(values)
    call cpu_time(now)
  end do
  print *, values(100) > 0
end program
