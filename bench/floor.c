/* The least that any tracer can cost: two clock reads and 32 bytes into a ring nobody reads. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <x86intrin.h>

static struct { uint64_t start, end, function, site; } ring[1 << 12];
static uint64_t calls;

#define WRAP(name, number, parameters, arguments)                             \
    int MPI_##name parameters {                                               \
        uint64_t start = __rdtsc();                                           \
        int code = PMPI_##name arguments;                                     \
        volatile __typeof__(*ring) *slot = &ring[calls++ % (1 << 12)];        \
        slot->start = start, slot->end = __rdtsc(), slot->function = number;  \
        slot->site = (uint64_t)__builtin_return_address(0);                   \
        return code;                                                          \
    }

WRAP(Send, 1, (const void *b, int n, MPI_Datatype t, int p, int g, MPI_Comm c), (b, n, t, p, g, c))
WRAP(Recv, 2, (void *b, int n, MPI_Datatype t, int p, int g, MPI_Comm c, MPI_Status *s),
     (b, n, t, p, g, c, s))
WRAP(Irecv, 3, (void *b, int n, MPI_Datatype t, int p, int g, MPI_Comm c, MPI_Request *r),
     (b, n, t, p, g, c, r))
WRAP(Wait, 4, (MPI_Request *r, MPI_Status *s), (r, s))
WRAP(Testany, 5, (int n, MPI_Request *r, int *i, int *f, MPI_Status *s), (n, r, i, f, s))
WRAP(Isend, 6, (const void *b, int n, MPI_Datatype t, int p, int g, MPI_Comm c, MPI_Request *r),
     (b, n, t, p, g, c, r))
WRAP(Waitall, 7, (int n, MPI_Request *r, MPI_Status *s), (n, r, s))
WRAP(Startall, 8, (int n, MPI_Request *r), (n, r))
WRAP(Start, 9, (MPI_Request *r), (r))
WRAP(Waitany, 10, (int n, MPI_Request *r, int *i, MPI_Status *s), (n, r, i, s))
WRAP(Sendrecv, 11,
     (const void *a, int n, MPI_Datatype t, int p, int g, void *b, int m, MPI_Datatype u, int q, int h,
      MPI_Comm c, MPI_Status *s),
     (a, n, t, p, g, b, m, u, q, h, c, s))
WRAP(Allreduce, 12, (const void *a, void *b, int n, MPI_Datatype t, MPI_Op o, MPI_Comm c), (a, b, n, t, o, c))
WRAP(Bcast, 13, (void *b, int n, MPI_Datatype t, int p, MPI_Comm c), (b, n, t, p, c))
WRAP(Iprobe, 14, (int p, int g, MPI_Comm c, int *f, MPI_Status *s), (p, g, c, f, s))
WRAP(Comm_rank, 15, (MPI_Comm c, int *r), (c, r))
WRAP(Type_size, 16, (MPI_Datatype t, int *n), (t, n))

int MPI_Finalize(void) {
    printf("floor stamped %lu calls\n", (unsigned long)calls);
    return PMPI_Finalize();
}
