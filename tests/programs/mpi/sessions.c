/* A program without MPI_Init or MPI_COMM_WORLD, on 3 ranks. */
#include "truth.h"

static MPI_Comm comm_of(MPI_Group group, const char *tag) {
    MPI_Comm comm;
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    return comm;
}

int main(void) {
    const int backwards[3] = {2, 1, 0};
    int in, sum;
    MPI_Session session;
    MPI_Group everyone, reversed_group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &everyone);
    MPI_Group_incl(everyone, 3, backwards, &reversed_group);
    MPI_Comm world = comm_of(everyone, "world"), reversed = comm_of(reversed_group, "reversed");
    open_truth(world);

    MPI_Sendrecv(&rank, 1, MPI_INT, 2 - right, 1, &in, 1, MPI_INT, MPI_ANY_SOURCE, 1, reversed,
                 MPI_STATUS_IGNORE);
    sent(right, 1, 4);
    MPI_Allreduce(&in, &sum, 1, MPI_INT, MPI_SUM, world);
    says("Allreduce", "ranks=3, sent_bytes=4");
    CHECK(in == left && sum == 3);

    MPI_Comm_free(&reversed);
    MPI_Comm_free(&world);
    MPI_Group_free(&reversed_group);
    MPI_Group_free(&everyone);
    MPI_Session_finalize(&session);
}
