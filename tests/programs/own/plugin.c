#include "common.h"
#include <dlfcn.h>

#ifdef LIBRARY
static volatile int sink;
OWN_FRAME int plugged(int x) { return x + sink; }
__attribute__((constructor)) static void start(void) { sink = plugged(0); }
#else
int main(int argc, char **argv) {
    for (int round = 0; round < 3; round++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        int (*plugged)(int) = dlsym(library, "plugged");
        for (int i = 0; i < 10; i++) CHECK(plugged(i) == i);
        dlclose(library);
    }
}
#endif
