/* A time-stepping code with one costly habit, or none: costs MODE [STEPS]. Each rank prints the
   seconds that the habit has cost it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define ROUTINE __attribute__((noipa)) static void
#define KEEP(pointer) __asm__ volatile("" ::"r"(pointer) : "memory")

static int rank;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* It goes by the thread's CPU time, so that a step's work is the same on any machine. */
static inline __attribute__((always_inline)) void work(double milliseconds) {
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + milliseconds / 1e3;
         seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int i = 0; i < 30000; i++) {}
}

ROUTINE relax(double milliseconds) { work(milliseconds); }
ROUTINE search_history(double milliseconds) { work(milliseconds); }
ROUTINE remesh(double milliseconds) { work(milliseconds); }

ROUTINE log_values(int count, int is_synced) {
    static int file;
    char name[32];
    snprintf(name, sizeof name, "<b>log.%d", rank);
    if (!file) file = open(name, O_WRONLY | O_CREAT | O_TRUNC, 0644);
    for (int i = 0; i < count; i++)
        if (write(file, "0.12345\n", 8) != 8 || (is_synced && fsync(file))) abort();
}

ROUTINE checkpoint(void) {
    static char block[1 << 20];
    int file = open("checkpoint.bin", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    for (int i = 0; i < 48; i++)
        if (write(file, block, sizeof block) < 0) abort();
    fsync(file);
    close(file);
}

ROUTINE find_inputs(void) {
    struct stat status;
    for (int i = 0; i < 8000; i++) {
        stat("inputs/missing.dat", &status);
        stat("/etc/passwd", &status);
    }
}

ROUTINE keep_halo(void) {
    char *halo = malloc(1 << 20);
    memset(halo, 1, 1 << 20);
    KEEP(halo);
}

ROUTINE make_temporaries(void) {
    for (int i = 0; i < 400000; i++) {
        void *block = malloc(64 + i % 4000);
        KEEP(block);
        free(block);
    }
}

/* glibc maps so large a block, and unmaps it. */
ROUTINE use_scratch(void) {
    size_t size = 40 << 20;
    char *scratch = malloc(size);
    madvise((void *)((size_t)scratch & -getpagesize()), size, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < size; i += 4096) scratch[i] = 1;
    KEEP(scratch);
    free(scratch);
}

#define IS(name) (!strcmp(argv[1], name))

int main(int argc, char **argv) {
    int steps = argc > 2 ? atoi(argv[2]) : 40;
    double cost = 0, sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* A large array that is made once is neither growth nor a storm of faults. */
    char *mesh = malloc(32 << 20);
    memset(mesh, 1, 32 << 20);
    KEEP(mesh);
    for (int step = 0; step < steps; step++) {
        relax(8);
        double start = seconds(CLOCK_MONOTONIC);
        if (IS("slowdown")) search_history(0.6 * step);
        if (IS("slow_steps") && step == 27) remesh(400);
        if (IS("one_slow_rank") && step == 27 && rank == 1) remesh(400);
        if (IS("held_up") && step == 27) usleep(400000);
        if (IS("small_io")) log_values(15000, 0);
        if (IS("sync")) log_values(25, 1);
        if (IS("serial_io") && rank == 0 && step % 5 == 0) checkpoint();
        if (IS("metadata_io")) find_inputs();
        if (IS("heap_growth")) keep_halo();
        if (IS("allocation")) make_temporaries();
        if (IS("page_faults")) use_scratch();
        cost += seconds(CLOCK_MONOTONIC) - start;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* step */
    }
    printf("%f\n", cost);
    MPI_Finalize();
}
