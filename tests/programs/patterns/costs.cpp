// Threads that meet at a barrier in each step, with one costly habit: costs MODE. It prints the
// seconds that the habit has cost.
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

#define ROUTINE __attribute__((noipa))

constexpr int STEPS = 40;
static volatile double sink;

static inline __attribute__((always_inline)) void work(double milliseconds) {
    auto now = [] {
        timespec time;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
    };
    for (double end = now() + milliseconds; now() < end;)
        for (int i = 0; i < 30000; i++) sink = i;
}

ROUTINE void push_particles() { work(6); }
ROUTINE void sort_particles() { work(200); }

ROUTINE void trace_particles(std::ofstream &out) {
    for (int i = 0; i < 10000; i++) out << i << std::endl;
}

ROUTINE void keep_snapshot() {
    static std::vector<std::vector<double>> history;
    history.emplace_back(100000, 1.0);
}

ROUTINE void collide_particles() {
    for (int i = 0; i < 300000; i++) {
        auto *neighbours = new char[1100 + i % 3000];
        asm volatile("" ::"r"(neighbours) : "memory");
        delete[] neighbours;
    }
}

int main(int, char **argv) {
    const std::string mode = argv[1];
    std::ofstream out("trace.txt");
    std::chrono::duration<double> cost{};
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, nullptr, 1);
    for (int step = 0; step < STEPS; step++) {
        push_particles();
        auto start = std::chrono::steady_clock::now();
        if (mode == "slow_steps" && (step == 11 || step == 30)) sort_particles();
        if (mode == "small_io") trace_particles(out);
        if (mode == "heap_growth") keep_snapshot();
        if (mode == "allocation") collide_particles();
        cost += std::chrono::steady_clock::now() - start;
        pthread_barrier_wait(&barrier);
    }
    std::printf("%f\n", cost.count());
}
