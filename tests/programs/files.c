/* Known I/O on three files. Built with _FORTIFY_SOURCE or _FILE_OFFSET_BITS, it calls the twins. */
#include "check.h"
#include <fcntl.h>
#include <sys/uio.h>

int main(int argc, char **argv) {
    char buffer[8000] = {0}, word[16], *line = NULL;
    size_t some = 4000 + argc - 1, room = 0;
    int file = open("data.tmp", O_CREAT | O_RDWR, 0600), copy = dup(file), ends[2], number;
    struct iovec pieces[] = {{buffer, 10}, {buffer, 20}};
    CHECK(write(file, buffer, 8000) == 8000 && pwrite(file, buffer, 100, 0) == 100);
    CHECK(writev(copy, pieces, 2) == 30 && !fsync(file) && !lseek(file, 0, SEEK_SET));
    CHECK(read(file, buffer, some) == 4000 && pread(file, buffer, some, 8000) == 30);
    CHECK(!close(file) && !close(copy) && read(file, buffer, some) == -1 && errno == EBADF);
    CHECK(open("missing", O_RDONLY | (argc - 1)) == -1 && errno == ENOENT);
    CHECK(open((char *)(long)argc, O_RDONLY) == -1 && errno == EFAULT);
    CHECK(!pipe(ends) && ends[0] == file && write(ends[1], "abc", 3) == 3);

    FILE *text = fopen("a \"text\" => #1.tmp", "w+");
    CHECK(fprintf(text, "%d %.1f %s %d %d %d %d %.1f\n", 1, 2.5, "three", 4, 5, 6, 7, 8.5) == 24);
    CHECK(fwrite("42 word\n", 2, 4, text) == 4 && fputc('x', text) == 'x');
    rewind(text);
    CHECK(getline(&line, &room, text) == 24 && fscanf(text, "%d %15s", &number, word) == 2);
    CHECK(fgetc(text) == '\n' && fread(buffer, 1, some, text) == 1 && !fclose(text));
    printf("%s%d %s\n", line, number, word);
}
