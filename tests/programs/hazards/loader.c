/* What a program may do with the loader. The test puts copies of library.c in lib/. */
#include "cases.h"
#include <link.h>

static void *open_copy(int number, int flags) {
    char path[32];
    sprintf(path, "lib/%d.so", number);
    void *library = dlopen(path, RTLD_NOW | flags);
    CHECK(library);
    return library;
}

CASE(a_library_opens_its_sibling_by_its_own_runpath) {
    void *(*open_sibling)(const char *) = dlsym(open_copy(0, 0), "open_sibling");
    CHECK(!dlopen("1.so", RTLD_NOW) && open_sibling("1.so"));
}

#define COPIES 100
static int (*use_thread_local[COPIES])(void);
static pthread_key_t key;

static void use_all(void *unused) {
    for (int i = 0; i < COPIES; i++) allocate(100), CHECK(use_thread_local[i]() > 0), allocate(LARGE);
}

static void *use_now_and_at_exit(void *gate) {
    if (gate) allocate(100), pthread_barrier_wait(gate), pthread_barrier_wait(gate);
    use_all(NULL), pthread_setspecific(key, &key);
    return NULL;
}

CASE(a_hundred_libraries_have_thread_locals) {
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, 3), pthread_key_create(&key, use_all);
    pthread_t old[] = {start(use_now_and_at_exit, &gate), start(use_now_and_at_exit, &gate)};
    pthread_barrier_wait(&gate);
    for (int i = 0; i < COPIES; i++) use_thread_local[i] = dlsym(open_copy(i, 0), "use_thread_local");
    pthread_barrier_wait(&gate);
    join(start(use_now_and_at_exit, NULL)), join(old[0]), join(old[1]), use_all(NULL);
}

CASE(an_error_message_waits_until_it_is_read) {
    CHECK(!dlerror() && !dlopen("missing.so", RTLD_NOW));
    work(NULL), join(start(work, NULL)), signal(SIGSEGV, SIG_DFL), syscall(SYS_getpid);
    puts(dlerror());
    CHECK(!dlerror());
}

CASE(a_deeply_bound_library_hands_over_a_block) {
    char *(*copy)(const char *) = dlsym(open_copy(0, RTLD_DEEPBIND), "copy");
    char *text = realloc(copy("deep"), 10);
    puts(text), free(text);
}

CASE(a_library_has_a_glibc_of_its_own) {
    void *library = dlmopen(LM_ID_NEWLM, "lib/0.so", RTLD_NOW);
    char *(*copy)(const char *) = dlsym(library, "copy");
    puts(copy("apart"));
    CHECK(!dlclose(library));
    work(NULL);
}

CASE(a_library_is_deleted_before_it_runs) {
    char *(*copy)(const char *) = dlsym(open_copy(0, 0), "copy");
    CHECK(!link("lib/0.so", "kept") && !unlink("lib/0.so"));
    puts(copy("deleted"));
    CHECK(!rename("kept", "lib/0.so"));
}

static int work_under_the_lock(struct dl_phdr_info *object, size_t size, void *unused) {
    return work(NULL), join(start(work, NULL)), 1;
}

CASE(a_thread_works_while_the_loaders_lock_is_held) { dl_iterate_phdr(work_under_the_lock, NULL); }
