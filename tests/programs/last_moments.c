/* Exits with an alarm due and a thread asleep. Either would spoil the exit if it were held up. */
#include "check.h"

static volatile int exiting;

static void *lingers(void *unused) {
    while (!exiting) usleep(1000);
    usleep(300000);
    abort();
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, NULL, lingers, NULL);
    /* The test stops the collector meanwhile. */
    puts("ready"), fflush(stdout), getchar();
    ualarm(300000, 0);
    exiting = 1;
    if (argc > 1) _exit(0);
}
