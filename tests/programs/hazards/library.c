/* The library that the cases of loader.c open. */
#include "../check.h"
#include <dlfcn.h>

/* Large enough that the loader must allocate it, at each thread's first use. */
static __thread int uses[1000];

int use_thread_local(void) { return ++uses[0]; }

void *open_sibling(const char *name) {
    void *library = dlopen(name, RTLD_NOW);
    STAY();
    return library;
}

char *copy(const char *text) {
    BURN(0.02);
    return tick(), strcpy(malloc(1 << 20), text);
}
