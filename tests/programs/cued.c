/* cued: for each number on stdin, makes that many calls and says so. Then it exits with status 3. */
#include "check.h"

int main(void) {
    for (long calls; scanf("%ld", &calls) == 1;) {
        while (calls--) tick();
        puts("ticked"), fflush(stdout);
    }
    return 3;
}
