/* Execs argv[2] by the function argv[1], and is killed if that fails. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define LIST "sh", "-c", "echo $WHOSE $*", "sh", "1", "2", "3", "4", "5", "6", NULL

int main(int argc, char **argv) {
    char *given[] = {"WHOSE=given", NULL};
    int result = 0;
    if (!strcmp(argv[1], "execl")) result = execl(argv[2], LIST);
    if (!strcmp(argv[1], "execlp")) result = execlp(argv[2], LIST);
    if (!strcmp(argv[1], "execle")) result = execle(argv[2], LIST, given);
    if (!strcmp(argv[1], "execv")) result = execv(argv[2], (char *[]){LIST});
    return result == -1 && errno == ENOENT ? raise(SIGKILL) : 1;
}
