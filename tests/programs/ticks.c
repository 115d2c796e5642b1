/* ticks CALLS [FILE]: makes that many calls. With FILE, it then waits until that exists. */
#include "check.h"

int main(int argc, char **argv) {
    for (long i = atol(argv[1]); i > 0; i--) tick();
    puts("ticked");
    fflush(stdout);
    while (argc > 2 && access(argv[2], F_OK)) usleep(10000);
}
