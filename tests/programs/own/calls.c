/* Each way to call and to leave a function, with counts that the tests know. */
#include "common.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <ucontext.h>

static volatile long sink;

OWN_FRAME long leaf(long x) { return x * 3 + sink; } /* leaf */

OWN_FRAME long fibonacci(int n) {
    if (n < 2) return n + sink;
    long sum = fibonacci(n - 1) + fibonacci(n - 2);
    STAY();
    return sum;
}

OWN_FRAME long odd(long n);
OWN_FRAME long even(long n) { return sink++, n == 0 ? 1 : odd(n - 1); }
OWN_FRAME long odd(long n) { return sink++, n == 0 ? 0 : even(n - 1); }
OWN_FRAME void *next_puts(void) { return sink++, dlsym(RTLD_NEXT, "puts"); }

OWN_FRAME double many(int a, int b, int c, int d, int e, int f, int g, double x, float y) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + x * y;
}

OWN_FRAME double variadic(int count, ...) {
    va_list values;
    double sum = 0;
    va_start(values, count);
    while (count--) sum += va_arg(values, double);
    va_end(values);
    return sum;
}

OWN_FRAME long double extended(long double x) { return x / 3; }
OWN_FRAME __int128 wide(long x) { return (__int128)x * x * x; }

#ifdef __x86_64__
#define AVX __attribute__((target("avx")))
#else
#define AVX
#endif
typedef double Four __attribute__((vector_size(32)));
AVX OWN_FRAME Four vector(Four a, Four b) { return a * b + a; }
AVX static double use_vector(double x) {
    Four result = vector((Four){x, 2, 3, 4}, (Four){5, 6, 7, x});
    return result[0] + result[3];
}

static jmp_buf back;
OWN_FRAME void jumper(int depth) {
    if (sink++, depth == 0) longjmp(back, 1);
    jumper(depth - 1);
    STAY();
}
OWN_FRAME void lander(void) {
    if (!setjmp(back)) jumper(4);
    usleep(20000);
}

static ucontext_t outside, inside;
OWN_FRAME void yield(void) { swapcontext(&inside, &outside), STAY(); }
static void coroutine(void) {
    for (int i = 0; i < 5; i++) yield();
}

OWN_FRAME int split(void) {
    int child = fork();
    STAY();
    return child;
}

static void clean_up(void *text) { puts(text); }
OWN_FRAME void sleeper(void) { pause(), STAY(); }
static void *cancelled(void *unused) {
    pthread_cleanup_push(clean_up, "cleaned up");
    sleeper();
    pthread_cleanup_pop(0);
    return unused;
}

OWN_FRAME int can_see(void *caller) {
    void *frames[16];
    int count = backtrace(frames, 16), is_there = 0;
    while (count--) is_there |= frames[count] == caller;
    return is_there;
}
OWN_FRAME int reader(void) { return can_see(__builtin_return_address(0)) + 1; }

static void *worker(void *unused) {
    for (long i = 0; i < 300000; i++) leaf(i);
    return unused;
}

int main(void) {
    double sum = 0;
    for (int i = 0; i < 100000; i++) {
        sum += leaf(i) + many(i, 2, 3, 4, 5, 6, 7, 0.5, 3) + variadic(3, 1.0, 2.5, (double)i);
        sum += extended(i) + (long)(wide(i + (1L << 40)) >> 70) + use_vector(i);
    }
    printf("%f %ld\n", sum, fibonacci(20));
    printf("%ld %d %d\n", even(100001), next_puts() == (void *)puts, reader());
    for (int i = 0; i < 3; i++) lander();

    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    inside.uc_link = &outside;
    makecontext(&inside, coroutine, 0);
    for (int i = 0; i < 6; i++) swapcontext(&outside, &inside);

    fflush(stdout);
    if (split() == 0) _exit(leaf(0) < 0);
    wait(NULL);

    pthread_t threads[2];
    pthread_create(&threads[0], NULL, worker, NULL);
    pthread_create(&threads[1], NULL, cancelled, NULL);
    pthread_cancel(threads[1]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
