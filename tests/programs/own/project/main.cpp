#include <cstdio>
#include <rexec.h>

int main() {
    rexec_metadata("mesh", "coarse");
    rexec_region solve("solve");
    for (int step = 1; step <= 3; step++) try {
        rexec_region guard(std::string("st") + "ep");
        rexec_counter("residual", step);
        throw step;
    } catch (int) {
    }
    std::puts("solved");
}
