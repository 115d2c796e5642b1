/* What a program may do with its descriptors, environment, memory and errno. */
#include "cases.h"
#include <malloc.h>
#include <spawn.h>
#include <stdint.h>

CASE(descriptors_get_the_lowest_numbers) {
    for (int i = 0; i < 40; i++) join(start((void *(*)(void *))tick, NULL)), printf("%d ", dup(1));
}

CASE(standard_streams_are_closed_and_stay_so) {
    int kept = dup(1);
    close(0), close(1), close(2);
    for (int i = 0; i < 3; i++) join(start((void *(*)(void *))tick, NULL));
    pid_t child = fork();
    if (!child) tick(), _exit(open("/dev/null", O_RDONLY));
    int status = status_of(child), first = dup(kept);
    dup2(kept, 1);
    CHECK(status == 0 && first == 0);
}

CASE(threads_start_when_no_descriptor_is_left) {
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16});
    while (dup(1) >= 0) continue;
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) threads[i] = start(work, NULL);
    for (int i = 0; i < 4; i++) join(threads[i]);
}

CASE(a_file_lock_is_kept) {
    struct flock lock = {.l_type = F_WRLCK};
    int file = open("locked", O_RDWR | O_CREAT, 0600);
    CHECK(!fcntl(file, F_SETLK, &lock) && write(file, "x", 1) == 1);
    work(NULL);
    pid_t child = fork();
    if (!child) _exit(fcntl(file, F_SETLK, &lock) == -1);
    CHECK(WEXITSTATUS(status_of(child)) == 1);
}

static ssize_t forward(void *cookie, const char *bytes, size_t size) { return fwrite(bytes, 1, size, stdout); }

CASE(streams_have_no_descriptor) {
    int number;
    char *text, *line = NULL;
    size_t size;
    FILE *memory = open_memstream(&text, &size);
    fprintf(memory, "%d %.1f %Lg %s %d %d %d %d\n", 7, 1.5, 2.5L, "a", 1, 2, 3, 4), fclose(memory);
    FILE *input = fmemopen(text, size, "r"), *output = fopencookie(0, "w", (cookie_io_functions_t){.write = forward});
    CHECK(fscanf(input, "%d", &number) == 1 && getline(&line, &size, input) > 0);
    errno = EDOM, fprintf(output, "%m %d%s", number, line), fclose(output), fflush(NULL);
}

#define ERROR_OF(call) (errno = 1234, result = (long)(call), printf("%s: %ld %d\n", #call, result, errno))

CASE(calls_fail_and_succeed_with_their_usual_errno) {
    long result;
    char *volatile wild = (char *)8;
    volatile size_t huge = SIZE_MAX;
    void *block;
    ERROR_OF(open(wild, O_RDONLY)), ERROR_OF(open("/no/such/file", O_RDONLY));
    ERROR_OF(write(open("/dev/full", O_WRONLY), "x", 1)), ERROR_OF(read(open("/dev/zero", 0), wild, 1));
    ERROR_OF(read(-1, &block, 1)), ERROR_OF(close(INT_MAX)), ERROR_OF(dup2(1, -5));
    ERROR_OF(pipe((int *)wild)), ERROR_OF(close_range(9, 3, 0)), ERROR_OF(fopen("", "?"));
    ERROR_OF(block = malloc(huge)), ERROR_OF(block = calloc(huge, 2));
    ERROR_OF(block = reallocarray(NULL, huge, 2)), ERROR_OF(posix_memalign(&block, 3, 8));
    ERROR_OF((block = malloc(LARGE)) != NULL), ERROR_OF(wild = realloc(block, huge));
    ERROR_OF(malloc_usable_size(block)), ERROR_OF(block = realloc(block, 0));
    ERROR_OF(syscall(-1)), ERROR_OF(syscall(SYS_close, -1L)), ERROR_OF(prctl(-1, 0, 0, 0, 0));
    ERROR_OF(prctl(PR_SET_SECCOMP, 2, wild + 8)), ERROR_OF(syscall(SYS_seccomp, 1L, 0L, 0L));
    ERROR_OF(syscall(SYS_rt_sigaction, 32L, 8L, 0L, 8L)), ERROR_OF((work(NULL), 0));
}

CASE(the_heap_holds_only_the_programs_blocks) {
    size_t before = mallinfo2().uordblks;
    tick(), allocate(LARGE);
    BURN(0.02);
    CHECK(mallinfo2().uordblks - before < 1024);
}

CASE(the_program_moves_its_own_break) {
    char *start = sbrk(4096);
    tick();
    BURN(0.02);
    CHECK(sbrk(-4096) == start + 4096);
}

static void *work_without_memory(void *gate) {
    pthread_barrier_wait(gate), tick(), allocate(100 << 10);
    BURN(0.02);
    return NULL;
}

CASE(no_more_memory_can_be_mapped) {
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, 2), mallopt(M_ARENA_MAX, 1), mallopt(M_TOP_PAD, 4 << 20);
    void *volatile reserve = malloc(120 << 10), *volatile more = malloc(120 << 10);
    pthread_t thread = start(work_without_memory, &gate);
    free(reserve), free(more), puts("limited");
    setrlimit(RLIMIT_AS, &(struct rlimit){0, 0});
    work_without_memory(&gate), join(thread);
    pid_t child = fork();
    if (!child) tick(), allocate(100 << 10), _exit(0);
    CHECK(status_of(child) == 0);
}

static void fork_and_run(void) {
    pid_t child = fork();
    if (!child) work(NULL), execl("/bin/echo", "echo", "started", NULL);
    join(start(work, NULL));
    CHECK(status_of(child) == 0);
}

CASE(the_environment_is_cleared) { clearenv(), fork_and_run(); }

/* As servers do, to show their state in `ps`. */
CASE(the_arguments_and_the_environment_are_overwritten) {
    for (char **text = environ; *text; text++) memset(*text, 'x', strlen(*text));
    memset(arguments[-1], 0xff, strlen(arguments[-1]));
    fork_and_run();
}

CASE(a_child_gets_just_the_environment_that_it_is_given) {
    pid_t child;
    char *command[] = {"/usr/bin/env", NULL}, *environment[] = {"ONLY=this", NULL};
    CHECK(!posix_spawn(&child, *command, NULL, NULL, command, environment) && !status_of(child));
    execve(*command, command, environment);
}

CASE(the_process_hides_from_debuggers) { CHECK(!prctl(PR_SET_DUMPABLE, 0)), fork_and_run(); }
