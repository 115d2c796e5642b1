/* What a program may do with threads, their stacks and their locks. */
#include "cases.h"
#include <aio.h>
#include <alloca.h>
#include <asm/prctl.h>
#include <ucontext.h>

/* Leaves only `spare` bytes of the stack, computes there, and then allocates. */
static void *fill_stack(void *spare) {
    pthread_attr_t attributes;
    char *lowest;
    size_t size;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, (void **)&lowest, &size);
    volatile char *used = alloca((char *)&size - lowest - (size_t)spare);
    used[0] = 1;
    return work(NULL), (void *)(long)used[0];
}

static void on_stack_of(size_t size, char *own) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    own ? pthread_attr_setstack(&attributes, own, size) : pthread_attr_setstacksize(&attributes, size);
    CHECK(!pthread_create(&thread, &attributes, fill_stack, (void *)2048) && join(thread));
}

CASE(small_stacks_are_nearly_used_up) {
    on_stack_of(PTHREAD_STACK_MIN, NULL), on_stack_of(64 << 10, NULL);
    on_stack_of(64 << 10, guarded_stack(64 << 10));
}

static ucontext_t scheduler, coroutine;

static void make_coroutine(void (*routine)(void), size_t size) {
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = guarded_stack(size), .ss_size = size};
    coroutine.uc_link = &scheduler;
    makecontext(&coroutine, routine, 0);
}

static void compute_briefly(void) { work(NULL), work(NULL); }

CASE(a_coroutine_has_a_stack_of_two_kilobytes) {
    make_coroutine(compute_briefly, 2048);
    CHECK(!swapcontext(&scheduler, &coroutine));
}

static void work_in_turns(void) {
    for (;;) work(NULL), swapcontext(&coroutine, &scheduler);
}

static void *resume(void *unused) { return swapcontext(&scheduler, &coroutine), unused; }

CASE(a_coroutine_moves_between_threads) {
    make_coroutine(work_in_turns, 64 << 10);
    for (int i = 0; i < 2; i++) resume(NULL), join(start(resume, NULL));
}

static int write_a_lot(void *sink) {
    for (int i = 0; i < 100000; i++) CHECK(write((long)sink, "x", 1) == 1);
    return 0;
}

/* The child has no thread-local storage of its own. */
CASE(a_raw_clone_shares_memory_and_writes_too) {
    void *sink = (void *)(long)open("/dev/null", O_WRONLY);
    pid_t child = clone(write_a_lot, guarded_stack(1 << 16) + (1 << 16), CLONE_VM | SIGCHLD, sink);
    write_a_lot(sink);
    CHECK(status_of(child) == 0);
}

/* As Go does when it is built without cgo. Meanwhile, nothing of glibc's may be called. */
CASE(the_thread_pointer_is_not_glibcs) {
    long (*volatile call)(long, ...) = syscall;
    char *own = guarded_stack(4096);
    pthread_t usual = pthread_self();
    call(SYS_arch_prctl, (long)ARCH_SET_FS, own + 8);
    for (long i = 0; i < 200000000; i++) STAY();
    call(SYS_arch_prctl, (long)ARCH_SET_FS, usual);
}

CASE(a_raw_fork_runs_no_handlers) {
    pid_t child = syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
    work(NULL);
    if (!child) exit(4);
    CHECK(WEXITSTATUS(status_of(child)) == 4);
}

static void *leave_by_system_call(void *unused) { return work(NULL), (void *)syscall(SYS_exit, 0L); }

CASE(threads_leave_by_the_system_call) {
    for (int i = 0; i < 3; i++) join(start(leave_by_system_call, NULL));
}

static void *idle(void *unused) { return unused; }
static _Atomic int steps;

static void *create_while_cancelled(void *unused) {
    pthread_t threads[40];
    pthread_cancel(pthread_self());
    for (; steps < 40; steps++) threads[steps] = start(idle, NULL), allocate(LARGE);
    pthread_testcancel();
    return unused;
}

CASE(a_pending_cancellation_waits_for_a_cancellation_point) {
    CHECK(join(start(create_while_cancelled, NULL)) == PTHREAD_CANCELED && steps == 40);
}

static void *refuse_cancellation(void *result) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    return result;
}

CASE(threads_are_cancelled_before_they_start) {
    for (int i = 0; i < 100; i++) {
        pthread_t thread = start(refuse_cancellation, &i);
        pthread_cancel(thread);
        CHECK(join(thread) == &i);
    }
}

static void note_cleanup(void *unused) { tick(), steps++; }

static void *read_for_good(void *pipe) {
    char byte;
    pthread_cleanup_push(note_cleanup, NULL);
    CHECK(read(*(int *)pipe, &byte, 1) < -1);
    pthread_cleanup_pop(0);
    return NULL;
}

static void *spin_for_good(void *ready) {
    pthread_cleanup_push(note_cleanup, NULL);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (*(volatile int *)ready = 1;;) STAY();
    pthread_cleanup_pop(0);
    return NULL;
}

CASE(a_read_and_a_loop_are_cancelled) {
    int ends[2];
    CHECK(!pipe(ends));
    for (int i = 0; i < 5; i++) {
        volatile int ready = 0;
        pthread_t reader = start(read_for_good, ends), spinner = start(spin_for_good, (void *)&ready);
        do usleep(5000);
        while (!ready);
        pthread_cancel(reader), pthread_cancel(spinner);
        CHECK(join(reader) == PTHREAD_CANCELED && join(spinner) == PTHREAD_CANCELED);
    }
    CHECK(steps == 10);
}

static pthread_key_t key;

static void destroy(void *rounds) {
    work(NULL), steps++;
    pthread_setspecific(key, (char *)rounds - 1);
}

static void *set_key(void *rounds) { return pthread_setspecific(key, rounds), NULL; }

CASE(destructors_work_in_every_round) {
    CHECK(!pthread_key_create(&key, destroy));
    join(start(set_key, (void *)PTHREAD_DESTRUCTOR_ITERATIONS));
    CHECK(steps == PTHREAD_DESTRUCTOR_ITERATIONS);
}

struct mailbox {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    int letters;
};

static void take_turns(struct mailbox *box, int parity) {
    pthread_mutex_lock(&box->mutex);
    for (int i = 0; i < 100; i++) {
        struct timespec deadline = in_milliseconds(CLOCK_MONOTONIC, 100000);
        while (box->letters % 2 != parity)
            CHECK(!pthread_cond_timedwait(&box->changed, &box->mutex, &deadline));
        box->letters++, pthread_cond_broadcast(&box->changed);
    }
    pthread_mutex_unlock(&box->mutex);
}

CASE(two_processes_share_a_monotonic_condition) {
    struct mailbox *box = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t mutex;
    pthread_condattr_t condition;
    pthread_mutexattr_init(&mutex), pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    pthread_condattr_init(&condition), pthread_condattr_setpshared(&condition, PTHREAD_PROCESS_SHARED);
    pthread_condattr_setclock(&condition, CLOCK_MONOTONIC);
    pthread_mutex_init(&box->mutex, &mutex), pthread_cond_init(&box->changed, &condition);
    pid_t child = fork();
    take_turns(box, !child);
    if (!child) _exit(0);
    CHECK(status_of(child) == 0 && box->letters == 200);
}

CASE(every_kind_of_lock_gives_its_usual_errors) {
    int types[] = {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK};
    struct timespec past = {1, 0}, invalid = {1, -1};
    for (int kind = 0; kind < 12; kind++) {
        pthread_mutex_t mutex;
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes), pthread_mutexattr_settype(&attributes, types[kind % 3]);
        pthread_mutexattr_setrobust(&attributes, kind / 3 % 2);
        pthread_mutexattr_setprotocol(&attributes, kind / 6 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
        pthread_mutex_init(&mutex, &attributes);
        printf("%d ", pthread_mutex_timedlock(&mutex, &invalid));
        printf("%d ", pthread_mutex_timedlock(&mutex, &past));
        printf("%d ", pthread_mutex_clocklock(&mutex, CLOCK_BOOTTIME, &past));
        while (!pthread_mutex_unlock(&mutex) && kind % 3) printf("unlocked ");
    }
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    printf("%d ", pthread_rwlock_timedrdlock(&lock, &invalid));
    printf("%d ", pthread_rwlock_wrlock(&lock));
    printf("%d %d\n", pthread_rwlock_wrlock(&lock), pthread_rwlock_rdlock(&lock));
}

CASE(a_thread_that_cannot_start_gives_its_error) {
    pthread_attr_t huge;
    pthread_t thread;
    pthread_attr_init(&huge), pthread_attr_setstacksize(&huge, 1L << 50);
    for (int i = 0; i < 50; i++) CHECK(pthread_create(&thread, &huge, idle, NULL) == EAGAIN);
    join(start(work, NULL));
}

CASE(glibc_starts_threads_for_asynchronous_io) {
    char bytes[8];
    struct aiocb request = {.aio_fildes = open("/dev/zero", O_RDONLY), .aio_buf = bytes, .aio_nbytes = 8};
    CHECK(!aio_read(&request) && !aio_suspend((const struct aiocb *[]){&request}, 1, NULL));
    CHECK(aio_return(&request) == 8);
}

static void *churn(void *unused) {
    while (!steps) join(start(idle, NULL)), allocate(LARGE), usleep(500);
    return unused;
}

CASE(forks_come_while_other_threads_start_and_allocate) {
    pthread_t others[] = {start(churn, NULL), start(churn, NULL)};
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (!child) tick(), allocate(LARGE), join(start(idle, NULL)), _exit(0);
        CHECK(status_of(child) == 0);
    }
    steps = 1, join(others[0]), join(others[1]);
}

CASE(the_process_has_only_its_own_threads_and_children) {
    char line[256];
    work(NULL);
    for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
        if (!strncmp(line, "Threads:", 8)) fputs(line, stdout);
    CHECK(waitpid(-1, NULL, __WALL) == -1 && errno == ECHILD);
}
