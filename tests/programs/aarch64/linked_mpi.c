/* A stand-in for an MPI that is linked into the executable. */
#include "../check.h"

static volatile int barriers;

OWN_FRAME int PMPI_Init(void) { return 0; }
OWN_FRAME int PMPI_Barrier(void) { return barriers++, 0; }
OWN_FRAME int PMPI_Sendrecv(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                            long j, long k, long l) {
    printf("%ld %ld %ld %d\n", a, h, l, PMPI_Barrier());
    return 0;
}

int main(void) {
    PMPI_Init();
    for (int i = 0; i < 3; i++) PMPI_Barrier();
    PMPI_Sendrecv(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    return barriers != 4;
}
