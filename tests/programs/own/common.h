#include "../check.h"

#ifdef __clang__
#undef OWN_FRAME
#define OWN_FRAME __attribute__((noinline, optnone))
#endif
