// Functions whose names are long, or alike.
#include <map>
#include <string>
#include <vector>

#include "spin.h"

#define APART __attribute__((noipa))

extern "C" APART void a() { spin(0.05); }

namespace grid {
APART void sweep(int) {
#pragma omp parallel num_threads(1)
    spin(0.05);
#pragma omp parallel num_threads(1)
    spin(0.06);
}
APART void add(int) { spin(0.05); }
APART void add(const std::vector<double> &) { spin(0.05); }
template <int N> APART void relax(double) { spin(0.05); }
}

using Big = std::map<std::string, std::vector<std::map<std::string, std::vector<std::string>>>>;

namespace framework::detail {
template <class Policy> struct Executor {
    template <class A> APART static std::vector<A> assemble_matrix(A &) { return spin(0.2), std::vector<A>(); }
    template <class A> APART static void apply_boundary(A &) { spin(0.15); }
};
}

int main() {
    Big big;
    a();
    grid::sweep(1);
    grid::add(1);
    grid::add(std::vector<double>());
    grid::relax<2>(0);
    grid::relax<3>(0);
    framework::detail::Executor<Big>::assemble_matrix(big);
    framework::detail::Executor<Big>::apply_boundary(big);
}
