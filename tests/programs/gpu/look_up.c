/* look_up PLUGIN...: what the loader says of GPU functions, with and without their libraries. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int ncclGroupEnd(void) __attribute__((weak));

static void show(const char *how, void *scope) {
    int (*found)(void) = dlsym(scope, "ncclGroupEnd");
    int has_error = dlerror() != NULL;
    printf("%s: %d, error %d\n", how, found ? found() : -1, has_error);
}

int main(int argc, char **argv) {
    printf("weak: %d\n", ncclGroupEnd != NULL);
    show("default", RTLD_DEFAULT), show("program", dlopen(NULL, RTLD_NOW));
    for (int round = 0; round < 2; round++) {
        void *plugins[argc];
        for (int it = 1; it < argc; it++) plugins[it] = dlopen(argv[it], RTLD_NOW);
        for (int it = 1; it < argc; it++) {
            printf("asked: %d\n", ((int (*)(void))dlsym(plugins[it], "ask"))());
            show("plugin", plugins[it]), show("default", RTLD_DEFAULT);
        }
        for (int it = 1; it < argc; it++) dlclose(plugins[it]);
        printf("unloaded: %d\n", !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    }
    for (int it = 1; it < argc; it++) {
        void *plugin = dlopen(argv[it], RTLD_NOW | RTLD_GLOBAL);
        printf("asked: %d\n", ((int (*)(void))dlsym(plugin, "ask"))());
        show("global", RTLD_DEFAULT);
    }
}
