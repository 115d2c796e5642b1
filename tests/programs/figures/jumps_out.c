/* Survives a fault by a plain longjmp, which leaves the signal blocked, and later exits with 3. */
#include "../check.h"
#include <setjmp.h>

static jmp_buf landing;

static void handle(int signal) { _longjmp(landing, 1); }

OWN_FRAME static void leave_from_deeper(void) {
    volatile char room[1 << 14];
    room[0] = 3, exit(room[0]);
}

int main(void) {
    signal(SIGFPE, handle);
    if (!_setjmp(landing)) raise(SIGFPE);
    leave_from_deeper();
}
