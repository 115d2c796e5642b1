/* Allocates 1, 2 and 4 KiB, and frees the first and the last. */
#include <stdlib.h>

int main(void) {
    void *volatile first = malloc(1024), *volatile kept = calloc(2, 1024);
    void *volatile last = malloc(4096);
    free(first);
    free(last);
    return !kept;
}
