/* family WAY: makes 100 calls and allocations, has a child make 7 that way, and makes 3 calls more. */
#include "check.h"
#include <spawn.h>
#include <sys/wait.h>

static void work(int count) {
    for (int i = 0; i < count; i++) {
        void *volatile block = malloc(1000);
        free(block), tick();
    }
    BURN(0.05);
}

int main(int argc, char **argv) {
    char *way = argv[1], *child[] = {argv[0], "child", NULL}, command[4096];
    pid_t pid;
    if (!strcmp(way, "child")) return work(7), 0;
    work(100);
    snprintf(command, sizeof command, "exec '%s' child", argv[0]);
    if (!strcmp(way, "fork") && !fork()) work(7), _exit(0);
    if (!strcmp(way, "_Fork") && !_Fork()) work(7), _exit(0);
    if (!strcmp(way, "fork-exec") && !fork()) execv(argv[0], child);
    if (!strcmp(way, "vfork") && !vfork()) execv(argv[0], child);
    if (!strcmp(way, "posix_spawn")) CHECK(!posix_spawn(&pid, argv[0], NULL, NULL, child, environ));
    if (!strcmp(way, "system")) CHECK(!system(command));
    if (!strcmp(way, "popen")) CHECK(!pclose(popen(command, "r")));
    if (!strcmp(way, "daemon")) {
        int done[2];
        CHECK(!pipe(done));
        if (!fork()) CHECK(!daemon(0, 0)), work(7), exit(0);
        close(done[1]);
        CHECK(read(done[0], command, 1) == 0);
    }
    CHECK(execl("/nowhere", "nothing", NULL) == -1);
    while (wait(NULL) > 0) {}
    tick(), tick(), tick();
    if (!strcmp(way, "exec")) execv(argv[0], child);
}
