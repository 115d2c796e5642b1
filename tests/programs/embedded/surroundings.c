/* Prints what a restart could change. The library and the array must run only once. */
#include "../check.h"
#include <fcntl.h>
#include <sys/prctl.h>

#ifdef LIBRARY
__attribute__((constructor)) static void start(void) { puts("library"), fflush(stdout); }
#else
static void first(void) { CHECK(write(1, "first\n", 6) == 6); }
__attribute__((used, section(".preinit_array"))) static void (*entry)(void) = first;

/* The copy's new segments lie beyond it. */
static volatile char large[300 << 20];

OWN_FRAME int step(int i) { return large[sizeof large - 1] + large[0] + i; }

int main(int argc, char **argv) {
    char name[16];
    prctl(PR_GET_NAME, name);
    printf("%s %d %s\n", name, open("/dev/null", O_RDONLY), getenv("KEPT") ?: "-");
    for (int i = 0; i < argc; i++) printf("[%s]", argv[i]);
    for (int i = 0; i < 5; i++) CHECK(step(i) == i);
    return 7;
}
#endif
