// Known allocations, each kind from a function of its own. All are freed, but for `leaks`.
#include "check.h"
#include <malloc.h>
#include <new>
#include <stdint.h>

#define SITE extern "C" OWN_FRAME void
template <class T> static T *used(T *block) {
    __asm__ volatile("" ::"r"(block) : "memory");
    return block;
}

SITE by_malloc() { for (int i = 0; i < 100; i++) free(used(malloc(24))); }
SITE by_calloc() { free(used(calloc(10, 7))); }
SITE by_realloc() {
    void *block = used(realloc(used(malloc(10)), 100000));
    volatile size_t too_much = SIZE_MAX / 2;
    CHECK(!realloc(block, too_much) );
    free(used(reallocarray(block, 10, 10)));
}
SITE by_alignment() {
    void *block;
    CHECK(!posix_memalign(&block, 64, 100));
    free(block), free(used(aligned_alloc(64, 128))), free(used(memalign(32, 50))), free(used(valloc(9)));
}
SITE by_new() {
    struct alignas(64) Wide { char bytes[64]; };
    delete used(new long), delete[] used(new char[33]), delete used(new Wide);
    delete used(new (std::nothrow) int), delete[] used(new (std::nothrow) Wide[2]);
    try {
        volatile size_t too_much = SIZE_MAX / 4;
        used(new char[too_much]);
    } catch (const std::bad_alloc &) {
    }
}
SITE leaks() { used(malloc(12345)), used(new char[1000]); }

static void *blocks[300];
SITE at_the_peak() { for (auto &block : blocks) block = malloc(10000); }
extern "C" OWN_FRAME void *frees_them(void *) {
    for (auto block : blocks) free(block);
    return nullptr;
}

int main() {
    by_malloc(), by_calloc(), by_realloc(), by_alignment(), by_new(), leaks(), at_the_peak();
    pthread_t thread;
    pthread_create(&thread, nullptr, frees_them, nullptr), pthread_join(thread, nullptr);
}
