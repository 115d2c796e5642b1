// A plug-in that replaces `new` and `delete` for itself.
#include "check.h"

static char space[64];
OWN_FRAME void *operator new(size_t) { return space; }
OWN_FRAME void operator delete(void *, size_t) noexcept {}

extern "C" void run() {
    int *volatile number = new int;
    CHECK((char *)number == space);
    delete number;
}
