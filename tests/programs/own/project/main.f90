program annotated
  use rexec
  implicit none
  character(20) :: padded = 'step'
  integer :: step
  call rexec_metadata('mesh', 'coarse ')
  call rexec_region_begin('solve')
  do step = 1, 4
    if (step == 4) call rexec_pause()
    call rexec_region_begin(padded)
    call rexec_counter('residual', step)
    call rexec_region_end('step')
  end do
  call rexec_resume()
  call rexec_region_end('solve')
  print '(a)', 'solved'
end program
