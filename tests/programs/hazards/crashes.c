/* Ways to crash, and handlers that a crash may meet. */
#include "cases.h"

/* Each marked line is where a crash is to be reported. */
OWN_FRAME static void store(void) {
    *(volatile int *)8 = 1; /* store */
}

OWN_FRAME static void crash(void) { tick(), tick(), store(), STAY(); }

CASE(by_a_bad_store) { crash(), STAY(); }

CASE(past_the_end_of_a_file) {
    volatile char *bytes = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0);
    *bytes = 1; /* past_the_end_of_a_file */
}

CASE(by_a_division) {
    volatile int seven = 7, zero = 0;
    zero = seven / zero; /* by_a_division */
}

CASE(by_an_illegal_instruction) {
    __asm__ volatile("ud2"); /* by_an_illegal_instruction */
}

CASE(at_a_breakpoint) {
    __asm__ volatile("int3; nop"); /* at_a_breakpoint */
}

CASE(by_abort) {
    abort(); /* by_abort */
}

CASE(by_a_sent_signal) {
    kill(getpid(), SIGSYS), STAY(); /* by_a_sent_signal */
}

CASE(by_a_null_call) {
    void (*volatile nothing)(void) = NULL;
    nothing(), STAY(); /* by_a_null_call */
}

CASE(inside_free) {
    void *volatile block = malloc(10);
    free(block);
    free(block), STAY(); /* inside_free */
}

static void *crash_in_thread(void *unused) { return crash(), unused; }

CASE(in_a_thread) { join(start(crash_in_thread, NULL)); }

static void *crash_with_the_others(void *gate) { return pthread_barrier_wait(gate), crash(), NULL; }

CASE(in_four_threads_at_once) {
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, 4);
    for (int i = 0; i < 4; i++) start(crash_with_the_others, &gate);
    for (;;) pause();
}

OWN_FRAME static void *recurse(void *unused) {
    volatile char room[1000];
    room[0] = 1;
    return recurse(unused) + room[0];
}

CASE(by_an_overflow) {
    struct rlimit limit;
    getrlimit(RLIMIT_STACK, &limit), limit.rlim_cur = 1 << 20, setrlimit(RLIMIT_STACK, &limit);
    recurse(NULL), STAY();
}

CASE(by_an_overflow_in_a_thread) {
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 20);
    CHECK(!pthread_create(&thread, &small, recurse, NULL) && !join(thread));
}

static void handle(void *handler, int flags) {
    CHECK(!sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static void announce(int number) { dprintf(1, "caught %d\n", number); }
static void raise_again(int number) { announce(number), signal(number, SIG_DFL), raise(number); }
static void leave(int number) { announce(number), _exit(3); }
static void give_up(int number) { announce(number), abort(); }

/* The kernel has no room to run the handler, so it never does. */
CASE(by_an_overflow_despite_a_handler) { handle(leave, 0), by_an_overflow(); }

CASE(a_handler_raises_it_again) { signal(SIGSEGV, raise_again), crash(); }
CASE(a_handler_runs_once) { handle(announce, SA_RESETHAND), crash(); }
CASE(a_handler_exits) { handle(leave, SA_SIGINFO), crash(); }
CASE(a_handler_returns_to_abort) { signal(SIGABRT, announce), abort(); } /* returns_to_abort */
CASE(a_handler_survives_sigabrt) { signal(SIGABRT, announce), raise(SIGABRT), raise(SIGTERM); }
CASE(a_handler_aborts) { handle(give_up, 0), crash(); }

/* As Python's faulthandler does. */
CASE(a_handler_on_its_own_stack_raises_it_again) {
    CHECK(!sigaltstack(&(stack_t){.ss_sp = guarded_stack(1 << 16), .ss_size = 1 << 16}, NULL));
    handle(raise_again, SA_ONSTACK | SA_NODEFER), crash();
}

static struct sigaction earlier;

static void chain(int number, siginfo_t *info, void *context) {
    printf("at %p, after %p\n", info->si_addr, earlier.sa_handler), fflush(stdout);
    sigaction(number, &earlier, NULL);
}

CASE(a_handler_puts_the_earlier_one_back) {
    CHECK(!sigaction(SIGSEGV, NULL, &earlier));
    handle(chain, SA_SIGINFO), crash();
}

static char *page;
static void unprotect(int number) { announce(number), mprotect(page, 4096, PROT_WRITE); }

CASE(a_handler_resumes) {
    page = guarded_stack(4096) - 4096;
    handle(unprotect, 0), *(volatile char *)page = 1;
}

static jmp_buf escape;
static void jump(int number) { announce(number), longjmp(escape, 1); }

/* The signal stays blocked, as if the handler were still running. */
CASE(a_handler_jumps_out) {
    signal(SIGSEGV, jump);
    if (!setjmp(escape)) crash();
}

CASE(a_handler_jumps_out_above_the_exit) {
    signal(SIGSEGV, jump);
    if (!setjmp(escape)) crash();
    volatile char *untouched = alloca(50000);
    untouched[0] = 0, puts("done"), exit(untouched[0]);
}

static void outlive(pid_t child) {
    printf("signal %d\n", WTERMSIG(status_of(child)));
    for (int i = 0; i < 7; i++) tick();
}

CASE(in_a_forked_child) {
    pid_t child = fork();
    if (!child) crash();
    outlive(child);
}

CASE(in_a_vfork_child) {
    pid_t child = vfork();
    if (!child) store();
    outlive(child);
}

CASE(with_a_marked_register) {
    start((void *(*)(void *))pause, NULL);
    __asm__ volatile("mov $0x1234abcd, %%r12; movl $1, 24" ::: "r12");
}
