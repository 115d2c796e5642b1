! Regions, counters and metadata for the rexec profiler. Compile this file with the program.
!
! There is no library to link, and without rexec each call does nothing. Before glibc 2.34, link
! with -ldl. Spaces around names do not count. rexec.h describes the routines.
module rexec
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: rexec_region_begin, rexec_region_end, rexec_counter, rexec_metadata
  public :: rexec_pause, rexec_resume

  interface rexec_counter
    module procedure count_double, count_float, count_integer, count_long
  end interface

  interface
    type(c_funptr) function dlsym(scope, name) bind(c)
      import
      type(c_ptr), value :: scope
      character(kind=c_char), intent(in) :: name(*)
    end function
  end interface

  abstract interface
    subroutine annotator(action, name, name_bytes, text, text_bytes, number) bind(c)
      import
      integer(c_int), value :: action
      character(kind=c_char), intent(in) :: name(*), text(*)
      integer(c_size_t), value :: name_bytes, text_bytes
      real(c_double), value :: number
    end subroutine
  end interface

  ! Threads that look at once all find the same.
  type(c_funptr), volatile :: found = c_null_funptr
  logical, volatile :: has_looked = .false.

contains

  recursive subroutine annotate(action, name, text, number)
    integer(c_int), intent(in) :: action
    character(*), intent(in) :: name, text
    real(c_double), intent(in) :: number
    procedure(annotator), pointer :: tell
    type(c_funptr) :: address
    if (.not. has_looked) then
      found = dlsym(c_null_ptr, 'rexec_annotate_v1'//c_null_char)
      has_looked = .true.
    end if
    address = found
    if (c_associated(address)) then
      call c_f_procpointer(address, tell)
      call tell(action, name, len(name, c_size_t), text, len(text, c_size_t), number)
    end if
  end subroutine

  recursive subroutine rexec_region_begin(name)
    character(*), intent(in) :: name
    call annotate(1_c_int, name, '', 0.0_c_double)
  end subroutine

  recursive subroutine rexec_region_end(name)
    character(*), intent(in) :: name
    call annotate(2_c_int, name, '', 0.0_c_double)
  end subroutine

  recursive subroutine count_double(name, value)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value
    call annotate(3_c_int, name, '', value)
  end subroutine

  recursive subroutine count_float(name, value)
    character(*), intent(in) :: name
    real(c_float), intent(in) :: value
    call count_double(name, real(value, c_double))
  end subroutine

  recursive subroutine count_integer(name, value)
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in) :: value
    call count_double(name, real(value, c_double))
  end subroutine

  recursive subroutine count_long(name, value)
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in) :: value
    call count_double(name, real(value, c_double))
  end subroutine

  recursive subroutine rexec_metadata(key, value)
    character(*), intent(in) :: key, value
    call annotate(4_c_int, key, value, 0.0_c_double)
  end subroutine

  recursive subroutine rexec_pause()
    call annotate(5_c_int, '', '', 0.0_c_double)
  end subroutine

  recursive subroutine rexec_resume()
    call annotate(6_c_int, '', '', 0.0_c_double)
  end subroutine
end module
