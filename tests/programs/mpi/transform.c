/* A threaded 2-D transform of a plane wave, whose spectrum is one peak. */
#include <complex.h>
#include <fftw3-mpi.h>
#include <math.h>

#include "truth.h"

enum { ROWS = 96, COLUMNS = 128, PEAK_ROW = 70, PEAK_COLUMN = 5 };

int main(void) {
    int level;
    ptrdiff_t rows, first;
    double error = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(WORLD, &rank);
    CHECK(fftw_init_threads());
    fftw_mpi_init();
    fftw_plan_with_nthreads(2);
    fftw_complex *data =
        fftw_alloc_complex(fftw_mpi_local_size_2d(ROWS, COLUMNS, WORLD, &rows, &first));
    /* In place, FFTW transposes with point-to-point messages. */
    fftw_plan plan =
        fftw_mpi_plan_dft_2d(ROWS, COLUMNS, data, data, WORLD, FFTW_FORWARD, FFTW_ESTIMATE);

    for (int i = 0; i < rows * COLUMNS; i++) {
        double turns = (first + i / COLUMNS) * (double)PEAK_ROW / ROWS +
                       i % COLUMNS * (double)PEAK_COLUMN / COLUMNS;
        data[i] = cexp(2 * M_PI * I * turns) / (ROWS * COLUMNS);
    }
    fftw_execute(plan);
    for (int i = 0; i < rows * COLUMNS; i++) {
        int is_peak = first + i / COLUMNS == PEAK_ROW && i % COLUMNS == PEAK_COLUMN;
        error = fmax(error, cabs(data[i] - is_peak));
    }
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    CHECK(error < 1e-10);
    if (rank == 0) puts("verified");
    fftw_destroy_plan(plan);
    MPI_Finalize();
}
