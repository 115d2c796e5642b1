/* Built twice, with two NAMEs of one length, so that both builds have the same addresses. */
#include "check.h"

OWN_FRAME static void NAME(double seconds) { BURN(seconds); }

void run(double seconds) {
    NAME(seconds);
    STAY();
}
