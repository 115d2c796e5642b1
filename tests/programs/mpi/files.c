/* MPI-IO on 2 ranks, each of which writes 28 bytes and reads 32. */
#include "truth.h"

int main(void) {
    int out[4], in[100];
    MPI_File file;
    MPI_Request request;
    begin();
    for (int i = 0; i < 4; i++) out[i] = rank;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 16 * rank, out, 4, MPI_INT, MPI_STATUS_IGNORE);
    says("File_write_at_all", "written_bytes=16, ranks=2");
    MPI_File_write_at(file, 32 + 4 * rank, out, 1, MPI_INT, MPI_STATUS_IGNORE);
    says("File_write_at", "written_bytes=4, ranks=none");
    MPI_File_iwrite_at(file, 40 + 8 * rank, out, 2, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    says("Wait", "written_bytes=8");
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);

    MPI_File_read_at_all_begin(file, 16 * left, in, 4, MPI_INT);
    MPI_File_read_at_all_end(file, in, MPI_STATUS_IGNORE);
    says("File_read_at_all_end", "read_bytes=16");
    CHECK(in[3] == left);
    /* The file ends first. */
    MPI_File_read_at(file, 40, in, 100, MPI_INT, MPI_STATUS_IGNORE);
    says("File_read_at", "read_bytes=16");
    CHECK(in[1] == 0 && in[3] == 1);
    MPI_File_close(&file);
    MPI_Finalize();
}
