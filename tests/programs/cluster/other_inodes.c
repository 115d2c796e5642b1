/* Preloaded, it makes `statx` disagree with /proc/PID/maps, as overlayfs did before Linux 6.8. */
#define _GNU_SOURCE
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <dlfcn.h>
#include <stdarg.h>

static int shift(long result, struct statx *found) {
    // An overlay has no block device.
    if (result == 0 && found->stx_dev_major == 0) found->stx_ino |= 1ull << 62;
    return result;
}

long syscall(long number, ...) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall"), words[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(list, long);
    long result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    return number == SYS_statx ? shift(result, (struct statx *)words[4]) : result;
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *found) {
    return syscall(SYS_statx, folder, path, flags, mask, found);
}
