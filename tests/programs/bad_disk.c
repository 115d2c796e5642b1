/* Preloaded, it makes the recording's disk refuse mappings and reservations, and take a moment for
 * each write. Writes hang while the file `stalled` exists, and the collector's loop while `frozen` does,
 * and its answers to processes while `silent` does. */
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int is_recording(int file) {
    char link[32], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/rexec.data/") && strstr(path, "/rank.");
}

static void dawdle(int file) {
    if (is_recording(file))
        do usleep(5000);
        while (!access("stalled", F_OK));
}

ssize_t write(int file, const void *data, size_t size) { return dawdle(file), REAL(write)(file, data, size); }

ssize_t pwrite64(int file, const void *data, size_t size, off64_t at) {
    return dawdle(file), REAL(pwrite64)(file, data, size, at);
}

void *mmap64(void *place, size_t size, int access, int flags, int file, off64_t at) {
    if (flags & MAP_SHARED && is_recording(file)) return errno = ENODEV, MAP_FAILED;
    return REAL(mmap64)(place, size, access, flags, file, at);
}

int fallocate64(int file, int mode, off64_t at, off64_t size) { return errno = EOPNOTSUPP, -1; }

int open64(const char *path, int flags, ...) {
    char thread[16];
    prctl(PR_GET_NAME, thread);
    while (!strcmp(thread, "rexec-collector") && !access("frozen", F_OK)) usleep(5000);
    while (!strcmp(thread, "rexec-listener") && !access("silent", F_OK)) usleep(5000);
    return REAL(open64)(path, flags, 0666);
}
