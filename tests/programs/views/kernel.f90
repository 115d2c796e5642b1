module solver
contains
    subroutine relax(x)
        real(8), volatile :: x
        real :: now
        integer :: i
        now = 0
        do while (now < 0.15)
            do i = 1, 100000; x = sqrt(x + 1); end do ! hot
            call cpu_time(now)
        end do
    end subroutine
end module

program unrelated
    use solver
    real(8), volatile :: x = 1
    call relax(x)
end program
