/* One-sided calls on a window of 3 ranks in reverse order. */
#include "truth.h"

#define ACCESS "peer=%d, sent_bytes=%d, received_bytes=%d"

int main(void) {
    int *cells, out[3], in[2], one = 1, old;
    MPI_Comm reversed;
    MPI_Win window;
    MPI_Request request;
    begin();
    const int target = 2 - right;
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Win_allocate(8 * sizeof(int), sizeof(int), MPI_INFO_NULL, reversed, &cells, &window);
    for (int i = 0; i < 8; i++) cells[i] = out[i % 3] = rank;

    MPI_Win_fence(0, window);
    MPI_Put(out, 3, MPI_INT, target, 0, 3, MPI_INT, window);
    says("Put", ACCESS, right, 12, 0), moved(rank, right, 12);
    MPI_Put(out, 3, MPI_INT, MPI_PROC_NULL, 0, 3, MPI_INT, window);
    says("Put", "peer=none");
    MPI_Get(in, 2, MPI_INT, target, 3, 2, MPI_INT, window);
    says("Get", ACCESS, right, 0, 8), moved(right, rank, 8);
    MPI_Accumulate(&one, 1, MPI_INT, target, 5, 1, MPI_INT, MPI_SUM, window);
    says("Accumulate", ACCESS, right, 4, 0), moved(rank, right, 4);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(cells[2] == left && in[1] == right && cells[5] == rank + 1);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    says("Win_lock", "peer=%d, sent_bytes=none", right);
    MPI_Fetch_and_op(&one, &old, MPI_INT, target, 6, MPI_SUM, window);
    says("Fetch_and_op", ACCESS, right, 4, 4), moved(rank, right, 4), moved(right, rank, 4);
    MPI_Win_flush(target, window);
    /* With MPI_NO_OP, the origin's arguments are ignored. */
    MPI_Get_accumulate(NULL, 0, NO_TYPE, in, 2, MPI_INT, target, 6, 2, MPI_INT, MPI_NO_OP, window);
    says("Get_accumulate", ACCESS, right, 0, 8), moved(right, rank, 8);
    MPI_Rput(out, 1, MPI_INT, target, 0, 1, MPI_INT, window, &request);
    says("Rput", ACCESS, right, 4, 0), moved(rank, right, 4);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock(target, window);
    CHECK(old == right && in[0] == right + 1 && in[1] == right);

    MPI_Win_free(&window);
    MPI_Finalize();
}
