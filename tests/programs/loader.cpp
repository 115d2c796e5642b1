// loader ROUNDS SECONDS PLUGIN...: loads, runs and unloads each plugin, on two threads if ROUNDS > 1.
#include "check.h"
#include <dlfcn.h>

static void *load_all(void *arguments) {
    char **argv = (char **)arguments;
    for (int round = 0; round < atoi(argv[1]); round++) {
        for (char **path = argv + 3; *path; path++) {
            void *plugin = dlopen(*path, RTLD_NOW);
            CHECK(plugin);
            ((void (*)(double))dlsym(plugin, "run"))(atof(argv[2]));
            CHECK(!dlclose(plugin));
        }
        try {
            throw round;
        } catch (int) {
        }
    }
    return nullptr;
}

int main(int, char **argv) {
    pthread_t other;
    if (atoi(argv[1]) > 1) pthread_create(&other, nullptr, load_all, argv);
    load_all(argv);
    if (atoi(argv[1]) > 1) pthread_join(other, nullptr);
    CHECK(!dlopen("/no/such/plugin", RTLD_NOW) && printf("%d ", 1) && valloc(1) && dlerror());
}
