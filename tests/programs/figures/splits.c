/* splits WAY MICROSECONDS SECONDS: planted shares of CPU time.
 *   paced    each period of the clock is a quarter in minor() and the rest in major()
 *   threads  threads of that length do major(), one after another, and main a third as much in minor()
 *   system   like paced, but minor() spends its quarter in the kernel; also fails on any EINTR */
#include "../check.h"
#include <fcntl.h>

#define SPIN(until) while (wall_seconds() < (until)) for (int i = 0; i < 3000; i++) __asm__ volatile("nop")

static int zeroes = -1;

OWN_FRAME void minor(double until) {
    static char buffer[1 << 17];
    while (zeroes >= 0 && wall_seconds() < until) CHECK(read(zeroes, buffer, sizeof buffer) == sizeof buffer);
    SPIN(until);
}

OWN_FRAME void major(double until) { SPIN(until); }

static void *in_thread(void *length) { return major(wall_seconds() + *(double *)length), STAY(), NULL; }

int main(int argc, char **argv) {
    double period = atof(argv[2]) * 1e-6, now = wall_seconds(), end = now + atof(argv[3]);
    if (!strcmp(argv[1], "system")) zeroes = open("/dev/zero", O_RDONLY);
    for (pthread_t thread; !strcmp(argv[1], "threads") && wall_seconds() < end;) {
        pthread_create(&thread, NULL, in_thread, &period), pthread_join(thread, NULL);
        minor(wall_seconds() + period / 3);
    }
    for (; strcmp(argv[1], "threads") && now < end; now += period) minor(now + period / 4), major(now + period);
}
