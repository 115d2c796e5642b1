/* scribble SEED: a buggy program, which writes over rexec's rings between its calls. */
#include "check.h"

int main(int argc, char **argv) {
    char line[512];
    unsigned long start = 0, end = 0;
    srandom(atoi(argv[1]));
    FILE *maps = fopen("/proc/self/maps", "r");
    while (end - start < 1 << 16 && fgets(line, sizeof line, maps))
        if (strstr(line, "memfd:rexec")) sscanf(line, "%lx-%lx", &start, &end);
    CHECK(end - start >= 1 << 16);
    // A ring that is ruined before its first reading leaves nothing to write a profile of.
    tick();
    usleep(300000);
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < 300; i++) tick();
        // Most of them hit the headers.
        long word = random() % (round % 4 ? 40 : (end - start) / 8);
        ((volatile long *)start)[word] = (random() << 33 ^ random()) >> random() % 64;
    }
    return 3;
}
