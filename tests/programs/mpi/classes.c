/* Stands in for an Open MPI patched for --enable-mem-profile. With LIBRARY, it is the part that
 * calls TAU's hooks from four threads inside MPI_Init. Otherwise, it is the program. */
#include <pthread.h>

#include "truth.h"

#ifdef LIBRARY
/* As in the patch, these do nothing unless a tool takes their place. */
#define HOOK __attribute__((weak)) void
HOOK Tau_start_class_allocation(const char *name, size_t size, int include_in_parent) {}
HOOK Tau_stop_class_allocation(const char *name, int record) {}
HOOK Tau_track_class_allocation(const char *name, size_t size) {}
HOOK Tau_track_class_deallocation(const char *name, size_t size) {}

static void build(const char *name, size_t size, int include_in_parent, int record) {
    Tau_start_class_allocation(name, size, include_in_parent);
    Tau_stop_class_allocation(name, record);
}

static void *construct(void *argument) {
    for (int i = 0; i < 10000; i++) {
        Tau_start_class_allocation("outer_t", 100, 0);
        build("a_member_whose_name_needs_more_than_two_records_to_spell_t", 10, 0, 1);
        build("owned_t", 20, 1, 1);
        build("silent_t", 5, 1, 0);
        Tau_stop_class_allocation("outer_t", 1);
        Tau_track_class_allocation("flat_t", 64);
        Tau_track_class_deallocation("flat_t", 64);
        Tau_track_class_allocation("other_t", 1);
    }
    return NULL;
}

int MPI_Init(int *count, char ***arguments) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, construct, NULL);
    int result = PMPI_Init(count, arguments);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);

    /* An early return skips a stop, and another stop has no start. */
    Tau_start_class_allocation("communicator_t", 300, 0);
    Tau_start_class_allocation("group_t", 0, 0);
    Tau_stop_class_allocation("communicator_t", 1);
    Tau_stop_class_allocation("window_t", 1);
    build("request_t", 7, 0, 1);
    return result;
}
#else
int main(void) {
    begin();
    MPI_Finalize();
}
#endif
