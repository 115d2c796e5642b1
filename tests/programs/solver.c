/* What the manual calls ./app. */
#include <stdio.h>

__attribute__((noipa)) static double solve_small(double x) {
    for (int round = 0; round < 20000; round++) x = x / 3 + 1;
    return x;
}

__attribute__((noipa)) static double solve(double x) {
    for (int step = 0; step < 1000; step++) x = solve_small(x);
    return x;
}

int main(void) { return printf("%.1f\n", solve(0)) < 0; }
