/* Four threads. In `planted`, thread 2 works 0.2 s longer twice, unless it is `balanced`. */
#include "common.h"
#include <omp.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

OWN_FRAME void extra_work(void) {
    BURN(0.1);
    usleep(100000);
}

static void planted(int is_balanced) {
    for (int step = 0; step < 2; step++) {
#pragma omp parallel num_threads(4) /* planted */
        {
            usleep(300000);
            if (omp_get_thread_num() == 2 && !is_balanced) extra_work();
        }
    }
}

static long constructs(void) {
    long sum = 0;
#pragma omp parallel for num_threads(4) schedule(dynamic) reduction(+ : sum) /* loop */
    for (int i = 0; i < 1000; i++) sum += i;
#pragma omp parallel sections num_threads(4) reduction(+ : sum)
    {
#pragma omp section
        sum += 1;
#pragma omp section
        sum += 2;
    }
#pragma omp parallel num_threads(4) reduction(task, + : sum)
    {
#pragma omp task in_reduction(+ : sum) /* reducing */
        sum += 10;
    }
#pragma omp parallel num_threads(2) /* outer */
    {
#pragma omp barrier /* barrier */
        int inner = 0;
#pragma omp parallel num_threads(2) reduction(+ : inner) /* inner */
        inner += omp_get_num_threads() / 2;
#pragma omp atomic
        sum += inner;
    }
    return sum;
}

/* The threads run these inside a barrier, and so hardly wait. */
static void tasks(void) {
#pragma omp parallel num_threads(4)
#pragma omp single
    for (int i = 0; i < 40; i++) {
#pragma omp task /* task */
        usleep(50000);
    }
}

int main(int argc, char **argv) {
    omp_set_max_active_levels(2);
    if (!strcmp(argv[1], "constructs")) printf("%ld\n", constructs());
    else if (!strcmp(argv[1], "tasks")) tasks();
    else {
#ifdef WITH_MPI
        MPI_Init(&argc, &argv);
#endif
        planted(!strcmp(argv[1], "balanced"));
        usleep(200000);
#ifdef WITH_MPI
        MPI_Finalize();
#endif
    }
}
