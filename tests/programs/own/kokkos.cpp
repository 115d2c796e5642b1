#include <Kokkos_Core.hpp>
#include <cstdio>

int main(int argc, char **argv) {
    Kokkos::ScopeGuard kokkos(argc, argv);
    Kokkos::View<double *> values("values", 1000);
    double sum = 0;
    Kokkos::Profiling::pushRegion("solve");
    for (int step = 0; step < 4; step++)
        Kokkos::parallel_for("fill", 1000, KOKKOS_LAMBDA(int i) { values(i) += i; });
    Kokkos::parallel_reduce("add", 1000, KOKKOS_LAMBDA(int i, double &it) { it += values(i); }, sum);
    Kokkos::Profiling::popRegion();
    std::printf("%g\n", sum);
}
