/* Rank 0 sends a table one short column at a time, or else whole. */
#include "ranks.h"

enum { ROWS = 200, COLUMNS = 200000 };
static char table[ROWS][COLUMNS];

OWN_FRAME static void step(void) {
    if (is_balanced) work(1);
    int width = is_balanced ? COLUMNS : 1;
    /* Gathering a column takes MPI long enough for the loop around it not to count. */
    MPI_Datatype columns;
    MPI_Type_vector(ROWS, width, COLUMNS, MPI_CHAR, &columns);
    MPI_Type_commit(&columns);
    double start = wall_seconds();
    for (char *at = table[0]; at < table[1]; at += width) {
        if (rank == 0) MPI_Send(at, 1, columns, 1, 0, WORLD); /* planted */
        if (rank == 1) MPI_Recv(at, 1, columns, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    printf("%f\n", wall_seconds() - start);
    MPI_Type_free(&columns);
}
