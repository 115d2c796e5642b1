/* Two coroutines take 20 turns each: heavy() of 9 ms, and light() of 1 ms. Prints their times. */
#include "../check.h"
#include <ucontext.h>

static ucontext_t scheduler, tasks[2];
static double spent[2];

OWN_FRAME void give_way(int task) { swapcontext(&tasks[task], &scheduler), STAY(); }

#define TASK(name, task, seconds)                                           \
    OWN_FRAME void name(void) {                                             \
        for (int turn = 0; turn < 20; turn++) {                             \
            double start = wall_seconds();                                  \
            while (wall_seconds() < start + seconds) STAY();                \
            spent[task] += wall_seconds() - start, give_way(task), STAY();  \
        }                                                                   \
    }
TASK(heavy, 0, 0.009)
TASK(light, 1, 0.001)

int main(void) {
    for (int task = 0; task < 2; task++) {
        getcontext(&tasks[task]);
        tasks[task].uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, tasks[task].uc_link = &scheduler;
        makecontext(&tasks[task], task ? light : heavy, 0);
    }
    for (int turn = 0; turn < 42; turn++) swapcontext(&scheduler, &tasks[turn % 2]);
    printf("%f %f\n", spent[0], spent[1]);
}
