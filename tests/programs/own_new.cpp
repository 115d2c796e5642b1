// A plug-in that replaces `new` and `delete` for itself.
#include "check.h"

static char space[64];
OWN_FRAME void *operator new(size_t) { return space; }
OWN_FRAME void operator delete(void *, size_t) noexcept {}

OWN_FRAME bool is_own(void *block) { return block == space; }

extern "C" void run() {
    int *volatile number = new int;
    CHECK(is_own(number));
    delete number;
}
