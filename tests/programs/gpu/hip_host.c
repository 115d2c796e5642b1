/* hip_host MODULE...: loads each privately, as Python does, and runs the last one's main. */
#include <dlfcn.h>

int main(int argc, char **argv) {
    void *module = 0;
    for (int it = 1; it < argc; it++) module = dlopen(argv[it], RTLD_NOW);
    return ((int (*)(int, char **))dlsym(module, "main"))(1, argv);
}
