/* Reports a mesh, with a buffer that counts towards it and an index that does not, and a cell. */
#include <stddef.h>

#pragma weak Tau_start_class_allocation
#pragma weak Tau_stop_class_allocation
#pragma weak Tau_track_class_allocation
#pragma weak Tau_track_class_deallocation
void Tau_start_class_allocation(const char *name, size_t bytes, int counts_in_parent);
void Tau_stop_class_allocation(const char *name, int is_recorded);
void Tau_track_class_allocation(const char *name, size_t bytes);
void Tau_track_class_deallocation(const char *name, size_t bytes);

static void build_part(const char *name, size_t bytes, int counts_in_parent) {
    Tau_start_class_allocation(name, bytes, counts_in_parent);
    Tau_stop_class_allocation(name, 1);
}

int main(void) {
    Tau_start_class_allocation("mesh", 48, 0);
    build_part("buffer", 256, 1);
    build_part("index", 32, 0);
    Tau_stop_class_allocation("mesh", 1);
    Tau_track_class_allocation("cell", 24);
    Tau_track_class_deallocation("cell", 24);
}
