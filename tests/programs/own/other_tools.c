/* With -DLIBRARY, a stand-in for TAU's and omnitrace's own libraries. */
#include <stdio.h>

#ifdef LIBRARY
void Tau_start(const char *name) { printf("start %s\n", name); }
void Tau_stop(const char *name) { printf("stop %s\n", name); }
void tau_start_(const char *name, size_t length) { printf("start %.*s\n", (int)length, name); }
void tau_stop_(const char *name, size_t length) {}
int omnitrace_user_push_region(const char *name) { return 0; }
int omnitrace_user_pop_region(const char *name) { return 0; }
int omnitrace_user_start_trace(void) { return 0; }
int omnitrace_user_stop_trace(void) { return 0; }
#else
void Tau_start(const char *), Tau_stop(const char *);
void tau_start_(const char *, size_t), tau_stop_(const char *, size_t);
int omnitrace_user_push_region(const char *), omnitrace_user_pop_region(const char *);
int omnitrace_user_start_trace(void), omnitrace_user_stop_trace(void);

int main(void) {
    Tau_start("tau");
    tau_start_("fortran  and what follows it", 9);
    for (int i = 0; i < 5; i++) {
        if (i == 3) omnitrace_user_stop_trace();
        printf("%d\n", omnitrace_user_push_region("omnitrace"));
        omnitrace_user_pop_region("omnitrace");
    }
    omnitrace_user_start_trace();
    tau_stop_("fortran", 7);
    Tau_stop("tau");
}
#endif
