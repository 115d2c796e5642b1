/* Each rank writes down what it really did, for harness/truth.py. Ranks are those in the world. */
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))
#define WORLD MPI_COMM_WORLD
/* For arguments that MPI ignores: following either ends the job. */
#define NO_ARRAY ((void *)8)
#define NO_TYPE MPI_DATATYPE_NULL

static int rank, size, left, right;
static FILE *truth;

static inline void open_truth(MPI_Comm world) {
    char name[32];
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    sprintf(name, "truth.%d", rank);
    CHECK(truth = fopen(name, "w"));
}

static inline void begin(void) {
    MPI_Init(NULL, NULL);
    open_truth(WORLD);
}

static inline void sent(int to, int tag, long bytes) {
    fprintf(truth, "message\t%d\t%d\t%d\t%ld\n", rank, to, tag, bytes);
}

/* Data that is in the matrix but is no message. */
static inline void moved(int from, int to, long bytes) {
    fprintf(truth, "data\t%d\t%d\t0\t%ld\n", from, to, bytes);
}

/* What the slice of the latest call must say, as "key=value, key=none". A function needs this at
 * all of its calls or at none. */
static inline void says(const char *function, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(truth, "call\tMPI_%s\t", function);
    vfprintf(truth, format, values);
    fputc('\n', truth);
    va_end(values);
}
