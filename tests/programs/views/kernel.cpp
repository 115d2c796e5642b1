#include "../check.h"

namespace solver {
template <class Real> struct Grid {
    OWN_FRAME void relax(int sweeps) {
        BURN(0.05 * sweeps); /* hot */
    }
};
}

OWN_FRAME void unrelated() { STAY(); }

int main() {
    solver::Grid<double>().relax(3);
    unrelated();
}
