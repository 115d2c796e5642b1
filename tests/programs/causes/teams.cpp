// Two threads, with the one problem that the argument names. Work goes by CPU time.
#include "../check.h"
#include <atomic>
#include <chrono>
#include <fcntl.h>
#include <omp.h>
#include <string>
#include <thread>

#define APART __attribute__((noinline))

APART static void assemble(double seconds) { BURN(seconds); }
APART static void factorise(double seconds) { BURN(seconds + 1e-9); }

APART static void back_off() {
    for (int i = 0; i < 1500; i++) std::this_thread::sleep_for(std::chrono::microseconds(150));
    STAY();
}

APART static void take_line(FILE *stream) {
    char line[8];
    CHECK(fgets(line, sizeof line, stream));
}

APART static void journal() {
    int file = open("journal", O_WRONLY | O_CREAT, 0600);
    for (double end = wall_seconds() + 0.3; wall_seconds() < end;)
        CHECK(write(file, "entry\n", 6) == 6 && !fsync(file));
}

// Prints for how long it was off the CPU.
template <class Work> static void timed(Work work) {
    double start = wall_seconds() - cpu_seconds();
    work();
    printf("%f\n", wall_seconds() - cpu_seconds() - start);
}

static std::atomic<int> turn;

APART static void await_turn(int wanted) {
    while (turn < wanted) sched_yield();
    STAY();
}

int main(int, char **argv) {
    std::string mode = argv[1];
    if (mode == "blocked") {
        assemble(0.1);
        timed(back_off);
        timed(journal);
        FILE *stream = popen("sleep 0.3; echo late", "r");
        timed([&] { take_line(stream); });
        return pclose(stream);
    }
    if (mode == "phases" || mode == "spin") {
        if (mode == "phases") factorise(0.5);
        auto work = [&](int number) {
            for (int step = 1; step <= 10; step++) {
                assemble(0.025);
                if (mode != "spin") continue;
                if (number) factorise(0.05);
                turn++;
                await_turn(2 * step);
            }
        };
        std::thread first(work, 0), second(work, 1);
        first.join();
        second.join();
        return 0;
    }
    omp_lock_t lock;
    omp_nest_lock_t nested;
    omp_init_lock(&lock);
    omp_init_nest_lock(&nested);
    if (mode == "serial") factorise(0.5);
#pragma omp parallel for
    for (int i = 0; i < 40; i++) {
        if (mode == "critical") {
#pragma omp critical /* critical */
            assemble(0.015);
        } else if (mode == "lock") {
            omp_set_lock(&lock); /* lock */
            assemble(0.015);
            omp_unset_lock(&lock);
        } else if (mode == "nested") {
            omp_set_nest_lock(&nested); /* nested */
            CHECK(omp_test_nest_lock(&nested) == 2);
            assemble(0.015);
            omp_unset_nest_lock(&nested);
            omp_unset_nest_lock(&nested);
        } else {
            assemble(0.02);
        }
    }
}
