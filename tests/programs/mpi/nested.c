/* Calls inside calls: MPI-IO's own, and those of callbacks. */
#include "truth.h"

static int calls(MPI_Comm comm, int key, void *value, void *state) {
    MPI_Barrier(WORLD);
    return MPI_SUCCESS;
}

static int jumps(MPI_Comm comm, int key, void *value, void *state) { return MPI_Barrier(WORLD); }

int main(void) {
    MPI_Comm comms[20];
    MPI_File file;
    int keys[2], got;
    begin();
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_size(file, 8);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, &got, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);

    /* More than MPICH has static room for. Each has the ranks in reverse. */
    for (int i = 0; i < 20; i++) {
        MPI_Comm_split(WORLD, 0, -rank, &comms[i]);
        MPI_Sendrecv(&rank, 1, MPI_INT, rank, i, &got, 1, MPI_INT, rank, i, comms[i], MPI_STATUS_IGNORE);
        CHECK(got == right);
    }
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, calls, &keys[0], NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, jumps, &keys[1], NULL);
    for (int i = 0; i < 2; i++) MPI_Comm_set_attr(comms[0], keys[i], NULL);
    for (int i = 0; i < 20; i++) MPI_Comm_free(&comms[i]);
    MPI_Finalize();
}
