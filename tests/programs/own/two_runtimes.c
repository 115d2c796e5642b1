/* With -DLIBRARY, a module that runs a region even while it is being loaded. Otherwise it loads the
   first module privately and the second for all, as Python does with its wheels. */
#include "common.h"
#include <dlfcn.h>

#ifdef LIBRARY
#include <omp.h>
int team_size(void) {
    int size = 0;
#pragma omp parallel num_threads(3)
    {
#pragma omp atomic
        size += omp_get_num_threads();
#pragma omp barrier
    }
    return size / 3;
}
#ifdef EARLY
__attribute__((constructor)) static void start(void) { CHECK(team_size() == 3); }
#endif
#else
int main(int argc, char **argv) {
    CHECK(!dlsym(RTLD_DEFAULT, "GOMP_parallel"));
    void *modules[] = {dlopen(argv[1], RTLD_NOW), dlopen(argv[2], RTLD_NOW | RTLD_GLOBAL)};
    for (int i = 0; i < 2; i++) printf("%d\n", ((int (*)(void))dlsym(modules[i], "team_size"))());
}
#endif
