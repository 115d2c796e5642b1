/* Spends its time on tiny calls, and crashes in one if it has an argument. */
#include "common.h"

OWN_FRAME int inner(volatile int *place) { return *place + *place + *place; } /* fault */
OWN_FRAME int outer(int *place) { return inner(place) + 1; }

int main(int argc, char **argv) {
    while (cpu_seconds() < 0.7)
        for (int i = 0; i < 10000; i++) outer(&argc);
    return outer(argc > 1 ? NULL : &argc) != 4;
}
