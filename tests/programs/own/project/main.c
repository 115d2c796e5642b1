#include <rexec.h>
#include <stdio.h>

int main(void) {
    int step;
    rexec_metadata("mesh", "coarse");
    rexec_region_begin("solve");
    for (step = 1; step <= 4; step++) {
        if (step == 4) rexec_pause();
        rexec_region_begin("step");
        rexec_counter("residual", step);
        rexec_region_end("step");
    }
    rexec_resume();
    rexec_region_end("solve");
    puts("solved");
    return 0;
}
