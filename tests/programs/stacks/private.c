/* Its time goes to a function that stripping leaves without a name. */
#include "spin.h"

static __attribute__((noipa)) void private_kernel(void) {
    spin(0.03);
}

__attribute__((noipa)) int exported(void) {
    for (int i = 0; i < 10; i++) private_kernel();
    return 0;
}

int main(void) {
    return exported() != 0;
}
