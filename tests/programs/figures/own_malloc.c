/* Wraps malloc and leaves free to glibc, as OpenFOAM does. */
#include <stddef.h>

void *__libc_malloc(size_t);
void *malloc(size_t size) { return __libc_malloc(size); }
