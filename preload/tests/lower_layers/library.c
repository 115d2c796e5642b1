/* Symbols of each kind for the ELF reader, and frames of each shape for the unwinder. */
#include <stdlib.h>
#include <unistd.h>

int table[100] = {1};
extern void absent(void) __attribute__((weak));

void *weak_address(void) { return (void *)absent; }
int own_pid(void) { return getpid(); }

typedef void Callback(void *);
/* It keeps the array alive, and the call from becoming a jump. */
#define CALL_WITH(array) (callback(data), ({ __asm__ volatile("" ::"r"(array) : "memory"); }))

void small_frame(Callback *callback, void *data, int bytes) { CALL_WITH(0); }

void huge_frame(Callback *callback, void *data, int bytes) {
    char array[300000];
    CALL_WITH(array);
}

void varying_frame(Callback *callback, void *data, int bytes) {
    char array[bytes];
    CALL_WITH(array);
}

void realigned_frame(Callback *callback, void *data, int bytes) {
    char aligned[64] __attribute__((aligned(64))), array[bytes];
    __asm__ volatile("" ::"r"(aligned));
    CALL_WITH(array);
}
