/* A C program that runs one plug-in. */
#include "check.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
    CHECK(!dlsym(RTLD_DEFAULT, "_Znwm"));
    ((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "run"))();
}
