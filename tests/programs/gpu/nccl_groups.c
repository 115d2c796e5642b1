/* Five groups by NCCL's usual names, and three by those that rexec does not stand in front of. */
#include <nccl.h>

int main(void) {
    for (int step = 0; step < 5; step++) ncclGroupStart(), ncclGroupEnd();
    for (int step = 0; step < 3; step++) pncclGroupStart(), pncclGroupEnd();
}
