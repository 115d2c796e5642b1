! Two procedures each contain one of the same name.
module ocean
  real(8), volatile :: level = 1
contains
  subroutine advect()
    call flux()
  contains
    subroutine flux()
      do i = 1, 30000000; level = level * 0.9999999d0 + 1d-9; end do
    end subroutine
  end subroutine
  subroutine diffuse()
    call flux()
  contains
    subroutine flux()
      do i = 1, 20000000; level = level * 0.9999998d0 + 1d-9; end do
    end subroutine
  end subroutine
end module

program model
  use ocean
  call advect()
  call diffuse()
end program
