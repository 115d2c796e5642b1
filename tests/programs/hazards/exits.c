/* Ways to end, and what still runs meanwhile. */
#include "cases.h"
#include <err.h>

static void say_goodbye(void) { work(NULL), printf("goodbye"); }
static void say_it_unbuffered(void) { say_goodbye(), fflush(stdout); }
static void change_status(void) { fflush(stdout), _exit(9); }
static void start_a_thread(void) { join(start(work, NULL)), printf("joined"); }

CASE(handlers_print_and_start_threads, 3) { atexit(say_goodbye), atexit(start_a_thread), exit(259); }
CASE(a_handler_changes_the_status, 9) { atexit(change_status), printf("buffered"), exit(1); }
CASE(buffered_output_is_dropped, 4) { printf("never seen"), _Exit(4); }
CASE(quickly, 5) { at_quick_exit(say_it_unbuffered), quick_exit(5); }
CASE(by_the_system_call, 6) { work(NULL), syscall(SYS_exit_group, 6L); }
CASE(inside_glibc, 7) { errno = ENOENT, err(7, "cannot go on"); }
CASE(with_closed_streams, 8) { puts("last"), fclose(stdout), fclose(stderr), fclose(stdin), exit(8); }

CASE(into_a_broken_pipe, -13) {
    int ends[2];
    CHECK(!pipe(ends));
    signal(SIGPIPE, SIG_DFL), close(ends[0]), dup2(ends[1], 1);
}

static void *exit_now(void *unused) { work(NULL), exit(10); }

CASE(from_another_thread, 10) { join(start(exit_now, NULL)); }

static void exit_in_handler(int number) { _exit(11); }

CASE(from_a_handler_in_the_middle_of_calls, 11) {
    signal(SIGALRM, exit_in_handler), ualarm(20000, 0);
    for (;;) tick(), allocate(LARGE);
}

CASE(from_a_handler_on_a_small_stack, 11) {
    size_t size = sysconf(_SC_MINSIGSTKSZ) + 512;
    sigaltstack(&(stack_t){.ss_sp = guarded_stack(size), .ss_size = size}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = exit_in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
}

static void *hold_stdin(void *ready) {
    flockfile(stdin), sem_post(ready);
    pause(), abort();
}

CASE(while_a_thread_holds_a_stream_and_must_not_wake) {
    sem_t ready;
    sem_init(&ready, 0, 0), start(hold_stdin, &ready), sem_wait(&ready);
}

static void *exit_with_the_other(void *gate) { pthread_barrier_wait(gate), _exit(12); }

CASE(from_two_threads_at_once, 12) {
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, 2), start(exit_with_the_other, &gate), exit_with_the_other(&gate);
}

CASE(with_a_cancellation_pending, 13) { work(NULL), pthread_cancel(pthread_self()), _exit(13); }

OWN_FRAME static void *outlive_main(void *main_thread) {
    join((pthread_t)main_thread), usleep(300000);
    void *library = dlopen("libm.so.6", RTLD_NOW);
    double (*volatile sine)(double) = dlsym(library, "sin");
    for (double end = cpu_seconds() + 0.1; cpu_seconds() < end;)
        for (int i = 0; i < 100000; i++) sine(i);
    for (int i = 0; i < 7; i++) tick();
    return NULL;
}

CASE(when_the_last_thread_outlives_main) {
    atexit(say_goodbye), start(outlive_main, (void *)pthread_self()), pthread_exit(NULL);
}

CASE(leaving_the_rest_of_the_input_unread) {
    FILE *file = tmpfile();
    char line[8];
    fputs("one\ntwo\n", file), rewind(file), dup2(fileno(file), 0);
    pid_t child = fork();
    if (!child) exit(!fgets(line, sizeof line, stdin));
    CHECK(status_of(child) == 0);
    printf("%ld\n", lseek(0, 0, SEEK_CUR));
}
