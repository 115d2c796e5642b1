// An exception and a longjmp each leave a call into NCCL. Each is followed by a call from a deeper frame.
#include <csetjmp>

extern "C" int ncclCommInitAll(void (*callback)(), int, void *);
extern "C" int ncclGroupEnd();

#ifdef LIBRARY
int ncclCommInitAll(void (*callback)(), int, void *) { return callback(), 0; }
int ncclGroupEnd() { return 0; }
#else
static std::jmp_buf back;

__attribute__((noipa)) static int deeper() {
    volatile char padding[4096] = {};
    return ncclGroupEnd() + padding[0];
}

int main() {
    try {
        ncclCommInitAll([] { throw 1; }, 0, nullptr);
    } catch (int) {
        deeper();
    }
    if (!setjmp(back)) ncclCommInitAll([] { std::longjmp(back, 1); }, 0, nullptr);
    return deeper();
}
#endif
