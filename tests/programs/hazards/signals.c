/* What a program may do with signals and timers. */
#include "cases.h"
#include <fenv.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/signalfd.h>

static volatile sig_atomic_t caught, stopping;
static void count(int number) { caught++; }

static void handle(int number, void (*handler)(int), int flags) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(!sigaction(number, &action, NULL));
}

static void ring_every(long microseconds) {
    struct itimerval times = {{0, microseconds}, {0, microseconds}};
    setitimer(ITIMER_REAL, &times, NULL);
}

static void *compute(void *unused) {
    sigset_t all;
    sigfillset(&all), pthread_sigmask(SIG_BLOCK, &all, NULL);
    while (!stopping) BURN(0.001);
    return unused;
}

/* Each returns 0 once its time is up. */
static int in_poll(long ms) { return poll(NULL, 0, ms); }
static int in_select(long ms) { return select(0, 0, 0, 0, &(struct timeval){ms / 1000, ms % 1000 * 1000}); }
static int in_epoll(long ms) { return epoll_wait(epoll_create1(0), &(struct epoll_event){}, 1, ms); }
static int in_nanosleep(long ms) { return nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000}, 0); }
static int in_semaphore(long ms) {
    sem_t empty;
    struct timespec deadline = in_milliseconds(CLOCK_REALTIME, ms + 1);
    sem_init(&empty, 0, 0);
    return sem_timedwait(&empty, &deadline) && errno == ETIMEDOUT ? 0 : -1;
}

CASE(waits_last_their_time_and_only_an_alarm_cuts_them_short) {
    int (*waits[])(long) = {in_poll, in_select, in_epoll, in_nanosleep, in_semaphore};
    pthread_t busy = start(compute, NULL);
    handle(SIGALRM, count, 0);
    for (int kind = 0; kind < 5; kind++) {
        for (int i = 0; i < 5; i++) {
            BURN(0.002);
            double before = wall_seconds();
            CHECK(waits[kind](8) == 0 && wall_seconds() - before >= 0.008);
        }
        ring_every(5000);
        CHECK(waits[kind](100000) == -1 && errno == EINTR);
        ring_every(0);
    }
    stopping = 1, join(busy);
}

CASE(dispositions_and_the_mask_are_as_inherited) {
    work(NULL);
    sigset_t blocked, pending;
    sigprocmask(SIG_BLOCK, NULL, &blocked), sigpending(&pending);
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action = {};
        int failed = sigaction(number, NULL, &action);
        printf("%d: %d %p %x %d %d\n", number, failed, action.sa_handler, action.sa_flags,
               sigismember(&blocked, number), sigismember(&pending, number));
    }
    stack_t stack;
    CHECK(!sigaltstack(NULL, &stack) && stack.ss_flags == SS_DISABLE && !stack.ss_sp);
}

CASE(every_signal_is_caught_and_none_comes) {
    for (int number = 1; number <= SIGRTMAX; number++) signal(number, count);
    work(NULL), join(start(work, NULL));
    CHECK(!caught);
}

CASE(a_signalfd_for_everything_gets_only_the_programs_signals) {
    sigset_t all;
    struct signalfd_siginfo info;
    memset(&all, 0xff, sizeof all), sigprocmask(SIG_BLOCK, &all, NULL);
    int queue = signalfd(-1, &all, SFD_NONBLOCK);
    work(NULL), raise(SIGRTMIN);
    CHECK(read(queue, &info, sizeof info) > 0 && info.ssi_signo == SIGRTMIN);
    CHECK(read(queue, &info, sizeof info) == -1 && errno == EAGAIN);
}

/* As Chromium does before it starts another program. */
CASE(every_disposition_is_reset_by_the_system_call) {
    unsigned long fresh[4] = {0}, now[4];
    for (long number = 1; number <= 64; number++) syscall(SYS_rt_sigaction, number, fresh, 0L, 8L);
    work(NULL);
    for (long number = 1; number <= 64; number++)
        CHECK(!syscall(SYS_rt_sigaction, number, 0L, now, 8L) && !now[0]);
}

static int sink;
static void write_a_byte(int number) { CHECK(write(sink, "x", 1) == 1), caught++; }

CASE(handlers_write_in_the_middle_of_recorded_calls) {
    sink = open("/dev/null", O_WRONLY);
    handle(SIGALRM, write_a_byte, SA_RESTART), ring_every(200);
    while (caught < 200) tick(), allocate(100), CHECK(write(sink, "y", 1) == 1);
    ring_every(0);
}

static sigjmp_buf escape;
static void jump(int number) { siglongjmp(escape, 1); }

CASE(handlers_jump_out_of_recorded_calls) {
    sink = open("/dev/null", O_WRONLY);
    handle(SIGALRM, jump, 0);
    if (sigsetjmp(escape, 1)) caught++;
    else ring_every(200);
    while (caught < 200) CHECK(write(sink, "y", 1) == 1);
    signal(SIGALRM, SIG_IGN), work(NULL);
}

CASE(an_idle_signal_stack_has_room_for_one_signal) {
    size_t size = sysconf(_SC_MINSIGSTKSZ);
    stack_t stack = {.ss_sp = guarded_stack(size), .ss_size = size};
    CHECK(!sigaltstack(&stack, NULL));
    work(NULL), work(NULL);
}

/* No signal that uses it can come, so the program need not tell the kernel. */
CASE(a_signal_stack_is_unmapped_while_it_is_set) {
    stack_t stack = {.ss_sp = guarded_stack(1 << 16), .ss_size = 1 << 16};
    CHECK(!sigaltstack(&stack, NULL) && !mprotect(stack.ss_sp, stack.ss_size, PROT_NONE));
    work(NULL);
}

static char *protected_page;
static void unprotect(int number) { mprotect(protected_page, 4096, PROT_READ | PROT_WRITE), caught++; }

CASE(faults_are_handled_and_resumed) {
    protected_page = guarded_stack(4096);
    handle(SIGSEGV, unprotect, 0);
    for (int i = 0; i < 2000; i++) {
        mprotect(protected_page, 4096, PROT_NONE);
        *(volatile char *)protected_page = i;
    }
    CHECK(caught == 2000);
}

OWN_FRAME static int overflow(int depth) {
    volatile char room[200] = {1};
    return overflow(depth + 1) + room[0];
}

static void *survive_overflows(void *unused) {
    stack_t stack = {.ss_sp = guarded_stack(1 << 16), .ss_size = 1 << 16};
    CHECK(!sigaltstack(&stack, NULL));
    for (volatile int i = 0; i < 100; i++)
        if (!sigsetjmp(escape, 1)) overflow(0);
    return unused;
}

CASE(stack_overflows_are_caught) {
    handle(SIGSEGV, jump, SA_ONSTACK);
    join(start(survive_overflows, NULL));
}

/* Samples come while the stack has every amount of room, down to none. */
OWN_FRAME static int creep(char *limit) {
    volatile char room[200] = {1};
    for (long i = 0; (char *)room < limit && i < 20000000; i++) STAY();
    return creep(limit) + room[0];
}

static void *survive_a_slow_overflow(void *lowest) {
    stack_t stack = {.ss_sp = guarded_stack(1 << 16), .ss_size = 1 << 16};
    CHECK(!sigaltstack(&stack, NULL));
    if (!sigsetjmp(escape, 1)) creep((char *)lowest + (16 << 10));
    return NULL;
}

CASE(a_stack_overflow_is_caught_between_samples) {
    pthread_attr_t attributes;
    pthread_t thread;
    void *lowest = guarded_stack(1 << 18);
    handle(SIGSEGV, jump, SA_ONSTACK);
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, lowest, 1 << 18));
    CHECK(!pthread_create(&thread, &attributes, survive_a_slow_overflow, lowest));
    join(thread);
}

static void announce(int number) { CHECK(write(1, "caught\n", 7) == 7); }

CASE(a_one_shot_handler_returns_to_its_fault, -11) {
    handle(SIGSEGV, announce, SA_RESETHAND);
    *(volatile int *)8 = 0;
}

CASE(an_ignored_abort_still_aborts, -6) { signal(SIGABRT, SIG_IGN), raise(SIGABRT), announce(0), abort(); }

static sem_t rung;
static void ring(union sigval unused) { work(NULL), caught++, sem_post(&rung); }

/* glibc drives such a timer by the very signal that samples use. */
CASE(a_timer_with_a_thread_rings_once_each_time) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = ring};
    CHECK(!sem_init(&rung, 0, 0) && !timer_create(CLOCK_MONOTONIC, &event, &timer));
    for (int i = 0; i < 4; i++) {
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL);
        CHECK(!sem_wait(&rung));
    }
    work(NULL);
    CHECK(caught == 4);
}

CASE(changing_ids_signals_every_thread) {
    pthread_t busy = start(compute, NULL);
    for (int i = 0; i < 20; i++) CHECK(!setgid(getgid()));
    stopping = 1, join(busy);
}

CASE(floating_point_flags_and_traps_are_left_alone) {
    fesetround(FE_UPWARD), feclearexcept(FE_ALL_EXCEPT), feenableexcept(FE_ALL_EXCEPT);
    for (size_t i = 0; i < 20; i++) tick(), allocate(123456789 + i), allocate(i);
    for (long i = 0; i < 50000000; i++) STAY();
    CHECK(!fetestexcept(FE_ALL_EXCEPT) && fegetround() == FE_UPWARD);
}
