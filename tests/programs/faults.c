/* A thread touches 5,000 new pages and computes for 0.3 s. Main sleeps 20 times meanwhile. */
#include "check.h"
#include <sys/mman.h>

OWN_FRAME void *touches(void *unused) {
    size_t bytes = 5000 * 4096;
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    for (size_t offset = 0; offset < bytes; offset += 4096) pages[offset] = 1;
    BURN(0.3);
    return NULL;
}

OWN_FRAME void sleeps(void) {
    for (int i = 0; i < 20; i++)
        for (struct timespec left = {0, 40000000}; nanosleep(&left, &left);) continue;
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, NULL, touches, NULL);
    sleeps();
    pthread_join(thread, NULL);
    if (argc > 1) closefrom(3), tick();
}
