/* Two parents spawn two children, and then one more. Rank 0 sends each child 3 messages and gets
 * an answer. Then all merge, and the last sends one to rank 1. */
#include <mpi.h>
#include <stddef.h>

static int words[10], rank;

static void merge(MPI_Comm other, int is_child) {
    MPI_Comm all;
    int place, size;
    MPI_Intercomm_merge(other, is_child, &all), MPI_Comm_rank(all, &place), MPI_Comm_size(all, &size);
    if (place == size - 1) MPI_Send(words, 2, MPI_INT, 1, 0, all);
    if (place == 1) MPI_Recv(words, 2, MPI_INT, MPI_ANY_SOURCE, 0, all, MPI_STATUS_IGNORE);
    MPI_Comm_free(&all), MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Init(&argc, &argv), MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        if (argc != 2) return 1;
        for (int i = 0; i < 3; i++) MPI_Recv(words, 10, MPI_INT, 0, 1, other, MPI_STATUS_IGNORE);
        MPI_Send(words, 1, MPI_INT, 0, 2, other), merge(other, 1);
        return MPI_Finalize();
    }
    for (int count = 2; count > 0; count--) {
        char *arguments[] = {"--child", NULL}, **all_arguments[] = {arguments};
        MPI_Info info = MPI_INFO_NULL;
        if (count == 2) MPI_Comm_spawn(argv[0], arguments, count, info, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        else MPI_Comm_spawn_multiple(1, argv, all_arguments, &count, &info, 1, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        for (int child = 0; rank == 0 && child < count; child++) {
            for (int i = 0; i < 3; i++) MPI_Send(words, 10, MPI_INT, child, 1, other);
            MPI_Recv(words, 1, MPI_INT, child, 2, other, MPI_STATUS_IGNORE);
        }
        merge(other, 0);
    }
    MPI_Finalize();
}
