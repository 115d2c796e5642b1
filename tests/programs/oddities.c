/* oddities WHAT: one thing that a correct program may do, or that it counts on glibc to catch. */
#include "check.h"
#include <dirent.h>
#include <fcntl.h>
#include <threads.h>

OWN_FRAME int c11_thread(void *unused) {
    BURN(0.1);
    return 7;
}

OWN_FRAME void descend(int depth) {
    if (depth) descend(depth - 1);
    else for (long i = 0; i < 100000000; i++) __asm__ volatile("" : "+r"(i));
    STAY();
}

int main(int argc, char **argv) {
    char *volatile block = malloc(10), name[] = "made-XXXXXX";
    if (!strcmp(argv[1], "overrun")) memset(block, 1, 10 + argc - 1);
    free(block);
    for (size_t i = 1; i <= 50; i++) free(block = reallocarray(NULL, i, 1 << 20));
    if (!strcmp(argv[1], "deep")) descend(50000);
    if (!strcmp(argv[1], "c11")) {
        thrd_t thread;
        int result;
        CHECK(!thrd_create(&thread, c11_thread, NULL) && !thrd_join(thread, &result) && result == 7);
    }
    if (!strcmp(argv[1], "reuse")) {
        closedir(fdopendir(open(".", O_RDONLY)));
        CHECK(write(mkstemp(name), "12345", 5) == 5);
    }
}
