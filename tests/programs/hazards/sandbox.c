/* Programs that forbid themselves system calls. */
#include "cases.h"
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(action)
#define UNLESS(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 1, 0), RETURN(action)
#define ALLOW(call) ON(SYS_##call, SECCOMP_RET_ALLOW)
/* As every careful filter does, it kills for another architecture's calls. */
#define FILTER(...)                                                               \
    struct sock_filter rules[] = {                                                \
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), \
        RETURN(SECCOMP_RET_KILL_PROCESS), LOAD(nr), __VA_ARGS__};                 \
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};             \
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))

/* It needs no system call but `write`. */
static void *compute(void *unused) {
    for (int i = 0; i < 100000; i++) tick(), allocate(100 + i % 1000);
    for (long i = 0; i < 50000000; i++) STAY();
    CHECK(write(1, "computed\n", 9) == 9);
    return unused;
}

static void warm_up(void) { allocate(100 << 10), setbuf(stdout, NULL); }

CASE(strict_mode, 3) {
    warm_up();
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    compute(NULL), syscall(SYS_exit, 3L);
}

CASE(all_but_a_few_calls_kill) {
    FILTER(ALLOW(write), ALLOW(exit_group), RETURN(SECCOMP_RET_KILL_PROCESS));
    warm_up();
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    compute(NULL);
}

CASE(all_but_a_few_calls_fail, 5) {
    FILTER(ALLOW(write), ALLOW(exit_group), RETURN(SECCOMP_RET_ERRNO | EINVAL));
    warm_up();
    CHECK(!syscall(SYS_seccomp, (long)SECCOMP_SET_MODE_FILTER, 0L, &filter));
    compute(NULL), _exit(5);
}

static volatile int stage;

static void *compute_when_filtered(void *unused) {
    warm_up();
    for (stage = 1; stage == 1;) continue;
    compute(NULL);
    for (stage = 3;;) continue;
}

CASE(a_filter_covers_a_thread_that_is_running) {
    FILTER(ALLOW(write), ALLOW(exit_group), RETURN(SECCOMP_RET_TRAP));
    warm_up(), start(compute_when_filtered, NULL);
    while (!stage) usleep(1000);
    CHECK(!syscall(SYS_seccomp, (long)SECCOMP_SET_MODE_FILTER, (long)SECCOMP_FILTER_FLAG_TSYNC, &filter));
    for (stage = 2; stage == 2;) continue;
}

CASE(sockets_kill_in_threads_children_and_later_programs) {
    FILTER(ON(SYS_socket, SECCOMP_RET_KILL_PROCESS), RETURN(SECCOMP_RET_ALLOW));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start(work, NULL);
    for (int i = 0; i < 4; i++) join(threads[i]);
    pid_t child = fork();
    if (!child) work(NULL), exit(0);
    CHECK(status_of(child) == 0);
    execl("/bin/echo", "echo", "started", NULL);
}

/* libseccomp asks this way what the kernel supports. */
CASE(support_is_only_probed) {
    CHECK(syscall(SYS_seccomp, (long)SECCOMP_SET_MODE_STRICT, 1L, 0L) == -1);
    CHECK(syscall(SYS_seccomp, (long)SECCOMP_SET_MODE_FILTER, (long)SECCOMP_FILTER_FLAG_TSYNC, 0L) == -1);
    for (int i = 0; i < 7; i++) tick();
}

/* With arguments, it runs them as a container without perf would. */
CASE(perf_events_are_denied) {
    FILTER(ON(SYS_perf_event_open, SECCOMP_RET_ERRNO | EACCES), RETURN(SECCOMP_RET_ALLOW));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    if (*arguments) execv(*arguments, arguments);
    join(start(work, NULL));
}

/* Likewise, as when all the memory that the user may lock is taken. */
CASE(perf_events_get_no_page) {
    FILTER(UNLESS(SYS_mmap, SECCOMP_RET_ALLOW), LOAD(args[1]), UNLESS(4096, SECCOMP_RET_ALLOW),
           LOAD(args[2]), UNLESS(PROT_READ, SECCOMP_RET_ALLOW),
           LOAD(args[3]), ON(MAP_SHARED, SECCOMP_RET_ERRNO | EPERM), RETURN(SECCOMP_RET_ALLOW));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
    if (*arguments) execv(*arguments, arguments);
}

CASE(the_cycle_counter_is_forbidden) {
    warm_up();
    CHECK(!prctl(PR_SET_TSC, PR_TSC_SIGSEGV));
    compute(NULL);
}
