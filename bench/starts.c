/* How long a command takes from start to finish, without a shell's or Python's part in it.
 *
 *   starts COMMAND...    runs it a few times, and prints the median
 */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "clock.h"

enum { RUNS = 9 };

static int compare(const void *a, const void *b) {
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(int argc, char **argv, char **environment) {
    long times[RUNS];
    for (int run = 0; run < RUNS; run++) {
        int status = 1;
        pid_t child;
        long start = now_ns();
        if (argc < 2 || posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, environment)) return 2;
        if (waitpid(child, &status, 0) < 0 || status) return 1;
        times[run] = now_ns() - start;
    }
    qsort(times, RUNS, sizeof *times, compare);
    printf("starts %ld ns/run\n", times[RUNS / 2]);
}
