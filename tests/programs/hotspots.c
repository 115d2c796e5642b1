/* hotspots SECONDS: splits that much time 60/30/10. */
#include "check.h"

OWN_FRAME void sixty(double seconds) {
    BURN(0.6 * seconds); /* sixty */
}

static inline __attribute__((always_inline)) void thirty(double seconds) {
    BURN(0.3 * seconds); /* thirty */
}

OWN_FRAME void ten(double seconds) {
    BURN(0.1 * seconds); /* ten */
}

int main(int argc, char **argv) {
    sixty(atof(argv[1]));
    thirty(atof(argv[1]));
    ten(atof(argv[1]));
    STAY();
}
