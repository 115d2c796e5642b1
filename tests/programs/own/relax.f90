module grid
contains
  subroutine relax(u, n)
    integer, intent(in) :: n
    real(8), intent(inout) :: u(n)
    u(2:n-1) = (u(1:n-2) + u(3:n)) / 2
  end subroutine
end module

real(8) function residual(u, n)
  integer, intent(in) :: n
  real(8), intent(in) :: u(n)
  residual = sum(abs(u))
end function

program heat
  use grid
  real(8) :: u(100), total = 0
  real(8), external :: residual
  u = 0
  u(1) = 1
  do i = 1, 500
    call relax(u, 100)
    if (mod(i, 10) == 0) total = total + residual(u, 100)
  end do
  print *, total
end program
