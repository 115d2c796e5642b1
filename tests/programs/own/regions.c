/* Each word of its arguments is a step: +NAME and -NAME begin and end a region. */
#include "common.h"
#include <rexec.h>

OWN_FRAME void step(const char *word) {
    if (word[0] == '+') rexec_region_begin(word + 1);
    else if (word[0] == '-') rexec_region_end(word + 1);
    else if (word[0] == '=') rexec_counter("value", atof(word + 1));
    else if (word[0] == ':') rexec_metadata(word + 1, word + 1);
    else if (!strcmp(word, "pause")) rexec_pause();
    else if (!strcmp(word, "resume")) rexec_resume();
    else if (!strcmp(word, "null")) rexec_region_begin(NULL), rexec_region_end(NULL);
    else if (!strcmp(word, "tick")) tick();
    else usleep(1e6 * atof(word));
    STAY();
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) step(argv[i]);
    printf("%s\n", dlerror() ? "the loader has an error" : "done");
}
