/* opener lazy|now|namespace LIBRARY: opens it past any preloaded library, and calls its run().
 * opener handle LIBRARY: makes 7 barriers by the symbols of that Open MPI. */
#include "../check.h"
#include <dlfcn.h>

#define CALL(name, ...) ((int (*)())dlsym(library, name))(__VA_ARGS__)

int main(int argc, char **argv) {
    int flags = !strcmp(argv[1], "handle") ? RTLD_LAZY | RTLD_GLOBAL : RTLD_DEEPBIND | (strcmp(argv[1], "now") ? RTLD_LAZY : RTLD_NOW);
    void *library = strcmp(argv[1], "namespace") ? dlopen(argv[2], flags) : dlmopen(LM_ID_NEWLM, argv[2], RTLD_LAZY);
    CHECK(library);
    if (strcmp(argv[1], "handle")) return CALL("run"), 0;
    CALL("MPI_Init", NULL, NULL);
    for (int i = 0; i < 7; i++) CALL("MPI_Barrier", dlsym(library, "ompi_mpi_comm_world"));
    CALL("MPI_Finalize");
}
