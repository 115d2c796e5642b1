/* Cases whose recordings are looked at too. */
#include "cases.h"
#include <malloc.h>

/* Copying its page tables takes several sampling periods. */
CASE(a_large_process_forks) {
    size_t size = 512 << 20;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE), memset(memory, 1, size);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (!child) _exit(0);
        CHECK(status_of(child) == 0 && system(":") == 0 && pclose(popen(":", "r")) == 0);
    }
}

OWN_FRAME static void *allocate_a_megabyte(void *unused) {
    for (int i = 0; i < 1000; i++) {
        void *volatile block = malloc(1000);
        CHECK(malloc_usable_size(block) >= 1000);
    }
    return unused;
}

CASE(another_allocator_serves) {
    struct mallinfo2 (*glibcs_heap)(void) = dlsym(dlopen("libc.so.6", RTLD_NOW), "mallinfo2");
    join(start(allocate_a_megabyte, NULL));
    pid_t child = fork();
    work(NULL);
    if (!child) _exit(0);
    CHECK(status_of(child) == 0 && glibcs_heap().uordblks < 100000);
}

static int lines_in(const char *path) {
    int lines = 0;
    FILE *file = fopen(path, "r");
    for (int byte; (byte = getc_unlocked(file)) != EOF;) lines += byte == '\n';
    return fclose(file), lines;
}

static long resident_kilobytes(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage), usage.ru_maxrss;
}

static void *tick_and_meet(void *gate) {
    tick();
    if (gate) pthread_barrier_wait(gate);
    return NULL;
}

/* It takes how many threads run in turn, and how many at once. */
CASE(threads_come_and_go) {
    int in_turn = atoi(arguments[0]), at_once = atoi(arguments[1]), first_free = dup(0);
    for (int i = 0; i < in_turn; i++) join(start(tick_and_meet, NULL));
    CHECK(lines_in("/proc/self/maps") < 200 && resident_kilobytes() < 64 << 10);

    pthread_t threads[at_once];
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, at_once + 1);
    for (int i = 0; i < at_once; i++) threads[i] = start(tick_and_meet, &gate);
    pthread_barrier_wait(&gate);
    for (int i = 0; i < at_once; i++) join(threads[i]);
    CHECK(resident_kilobytes() < 256 << 10 && dup(0) == first_free + 1 && fcntl(first_free + 2, F_GETFD) == -1);
}

CASE(every_descriptor_is_reused_in_another_folder) {
    char name[16];
    work(NULL), closefrom(3);
    CHECK(!chdir("elsewhere"));
    for (int file = 3; file < 40; file++) {
        sprintf(name, "%d", file);
        CHECK(open(name, O_RDWR | O_CREAT, 0600) == file && write(file, "own", 3) == 3);
    }
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) threads[i] = start(work, NULL);
    for (int i = 0; i < 8; i++) join(threads[i]);
    for (int file = 3; file < 40; file++) CHECK(lseek(file, 0, SEEK_CUR) == 3);
}

CASE(two_threads_work) { join(start(work, NULL)), work(NULL), work(NULL), work(NULL); }
