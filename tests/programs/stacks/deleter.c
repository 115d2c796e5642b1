/* Loads a library, deletes it at once, and then runs it. */
#include <dlfcn.h>
#include <unistd.h>

int main(int count, char **words) {
    void *library = dlopen(words[count - 1], RTLD_NOW);
    unlink(words[count - 1]);
    return ((int (*)(void))dlsym(library, "exported"))() != 0;
}
