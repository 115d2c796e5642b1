/* walk LAPS PAUSE: two threads each wait on 997 semaphores in turn, and pause for that many
 * microseconds after a lap. The file `progress` has each thread's first address and its count. */
#include "check.h"
#include <fcntl.h>
#include <sys/mman.h>

static long laps, pause_us;

static void *walk(void *place) {
    volatile long *progress = place;
    sem_t semaphores[997];
    progress[0] = (long)semaphores;
    for (long lap = 0; lap < laps; lap++) {
        for (int i = 0; i < 997; i++) {
            sem_init(&semaphores[i], 0, 1);
            progress[1]++;
            sem_wait(&semaphores[i]);
        }
        if (pause_us) usleep(pause_us);
    }
    return NULL;
}

int main(int argc, char **argv) {
    laps = atol(argv[1]), pause_us = atol(argv[2]);
    int file = open("progress", O_RDWR | O_CREAT, 0600);
    CHECK(!ftruncate(file, 256));
    long *progress = mmap(NULL, 256, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    puts("started"), fflush(stdout);
    pthread_t other;
    CHECK(!pthread_create(&other, NULL, walk, progress + 16));
    walk(progress);
    pthread_join(other, NULL);
    puts("exiting"), fflush(stdout);
}
