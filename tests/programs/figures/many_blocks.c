/* Holds 600,000 sampled blocks, frees half of them, and then leaks 60,000 more. */
#include "../check.h"

static void *blocks[600000];

OWN_FRAME void early(void) { for (int i = 0; i < 600000; i++) blocks[i] = malloc(1 << 16); }
OWN_FRAME void late(void) { for (int i = 0; i < 60000; i++) blocks[2 * i] = malloc(1 << 16), STAY(); }

int main(void) {
    early();
    for (int i = 0; i < 600000; i += 2) free(blocks[i]);
    late();
}
