/* Prints which functions seem to exist, as programs that support several MPIs find out. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int MPI_Barrier() __attribute__((weak));
int MPI_Session_init() __attribute__((weak));

int main(void) {
    printf("%d %d\n", MPI_Barrier != NULL, MPI_Session_init != NULL);
    if (MPI_Barrier) printf("%d\n", dlsym(RTLD_DEFAULT, "MPI_Session_init") != NULL);
}
