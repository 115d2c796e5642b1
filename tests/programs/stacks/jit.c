/* A JIT that puts two functions at one address, one after the other. It tells of them in the file
   that its argument names: `map` or `dump`. With `link`, the map is a link to another file. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* `push rbp`, a loop that counts rbp down from the argument, `pop rbp` and `ret`. */
static const unsigned char LOOP[] = {0x55, 0x48, 0x89, 0xfd, 0x90, 0x48, 0xff, 0xcd, 0x75, 0xfa, 0x5d, 0xc3};

static void describe(int file, int is_dump, void *code, const char *name) {
    if (!is_dump) {
        dprintf(file, "no entry\n%lx %zx %s\n", (uintptr_t)code, sizeof LOOP, name);
        return;
    }
    struct {
        uint32_t kind, size;
        uint64_t time;
        uint32_t pid, tid;
        uint64_t mapped, address, length, index;
        char name[16];
    } load = {0, sizeof load, 0, getpid(), getpid(), (uintptr_t)code, (uintptr_t)code, sizeof LOOP};
    strcpy(load.name, name);
    if (write(file, &load, sizeof load) < 0) _exit(1);
}

__attribute__((noipa)) static void run(void (*code)(long), double seconds) {
    for (clock_t start = clock(); clock() - start < seconds * CLOCKS_PER_SEC;) code(1000000);
}

int main(int count, char **words) {
    char path[64];
    int is_dump = !strcmp(words[count - 1], "dump");
    sprintf(path, is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    if (!strcmp(words[count - 1], "link") && symlink(words[1], path)) return 1;
    int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
    uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, getpid()};
    if (is_dump && write(file, header, sizeof header) > 0) mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    void *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, LOOP, sizeof LOOP);
    describe(file, is_dump, code, "first");
    run(code, 0.6);
    describe(file, is_dump, code, "second");
    run(code, 0.3);
    return unlink(path);
}
