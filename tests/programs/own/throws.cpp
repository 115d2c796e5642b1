// It uses none of the standard library, so that it links with either C++ runtime.
#include "common.h"

static volatile int sink, destroyed;

struct Guard {
    OWN_FRAME ~Guard() { destroyed = destroyed + 1; }
};

namespace deep {
OWN_FRAME int thrower(int n) {
    Guard guard;
    if (n % 3 == 0) throw n;
    return n + sink;
}

OWN_FRAME int jumps(int n) { return thrower(n + sink); }

template <typename T> OWN_FRAME T middle(T n) {
    Guard guard;
    try {
        return jumps(n) + 1;
    } catch (int thrown) {
        if (thrown % 2 == 0) throw;
        return -1;
    }
}
}

OWN_FRAME int catcher(int n) {
    try {
        return deep::middle(n) + 1;
    } catch (...) {
        if (n == 0) usleep(200000);
        return -100;
    }
}

int main() {
    long sum = 0;
    for (int n = 0; n < 600; n++) sum += catcher(n);
    printf("%ld %d\n", sum, destroyed);
}
