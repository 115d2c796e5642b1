/* Two functions end in a jump, so no return address shows them. */
#include <unistd.h>

#include "spin.h"

#define ROUTINE __attribute__((noipa)) void

ROUTINE kernel(double seconds) { spin(seconds); }
ROUTINE solve(void) { kernel(0.3); }
ROUTINE back_off(void) { usleep(300000); }

int main(void) {
    solve();
    back_off();
}
