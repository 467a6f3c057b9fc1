/* The solver of halo.c, in a job whose ranks die at random. It gets the same answer to the last bit, whoever dies.
 *
 *     mpicc halo_survivor.c -lm -o halo_survivor && mpiexec --with-ft ulfm -n 6 ./halo_survivor 3
 *
 * The argument is how many ranks are to die. Each rank owns a strip of rows. Every few steps all gather the whole state,
 * and agree that they have it. After a death the survivors go back to that, and divide the rows anew. */
#include <math.h>
#include <mpi-ext.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { POINTS = 120, WIDTH = POINTS + 2, STEPS = 500, STEPS_PER_CHECKPOINT = 25 };
static const double SPACING = 1.0 / (POINTS + 1), ERROR_LIMIT = 1e-9;

/* The points are [1..POINTS][1..POINTS], with zeros around them. */
typedef double Grid[WIDTH][WIDTH];

/* In `now` only this rank's rows are up to date. */
static struct {
    Grid u, residual, direction;
    int steps;
} now, checkpoint;

static MPI_Comm comm;
static MPI_Datatype row;
static int rank, size, first_row[POINTS], rows[POINTS], is_intact;

#define FOR_ROWS(i, first, count) for (int i = (first); i < (first) + (count); i++)
#define FOR_OWN_POINTS(i, j) FOR_ROWS(i, first_row[rank], rows[rank]) FOR_ROWS(j, 1, POINTS)

/* A rank that gives up revokes the communicator, since others may be waiting for it. All later calls then fail at once. */
static void note(int code)
{
    if (code != MPI_SUCCESS) {
        is_intact = 0;
        MPIX_Comm_revoke(comm);
    }
}

static void divide_rows(void)
{
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    for (int owner = 0; owner < size; owner++) {
        first_row[owner] = 1 + POINTS * owner / size;
        rows[owner] = 1 + POINTS * (owner + 1) / size - first_row[owner];
    }
}

static void exchange_halo(Grid u)
{
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL, below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    int first = first_row[rank], last = first + rows[rank] - 1;
    note(MPI_Sendrecv(u[first], 1, row, above, 0, u[last + 1], 1, row, below, 0, comm, MPI_STATUS_IGNORE));
    note(MPI_Sendrecv(u[last], 1, row, below, 0, u[first - 1], 1, row, above, 0, comm, MPI_STATUS_IGNORE));
}

static void gather(void *lines, MPI_Datatype line)
{
    note(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, lines, rows, first_row, line, comm));
}

/* The rows' sums are added in order, so that the rounding does not depend on the number of ranks. */
static double dot(Grid a, Grid b)
{
    double sums[WIDTH] = {0}, sum = 0;
    FOR_OWN_POINTS(i, j)
        sums[i] += a[i][j] * b[i][j];
    gather(sums, MPI_DOUBLE);
    FOR_ROWS(i, 1, POINTS)
        sum += sums[i];
    return sum;
}

/* One step of conjugate gradients. */
static void step(void)
{
    static Grid image;
    double(*d)[WIDTH] = now.direction, previous = dot(now.residual, now.residual);
    exchange_halo(d);
    FOR_OWN_POINTS(i, j)
        image[i][j] = 4 * d[i][j] - d[i - 1][j] - d[i + 1][j] - d[i][j - 1] - d[i][j + 1];
    double length = previous / dot(d, image);
    FOR_OWN_POINTS(i, j) {
        now.u[i][j] += length * d[i][j];
        now.residual[i][j] -= length * image[i][j];
    }
    double ratio = dot(now.residual, now.residual) / previous;
    FOR_OWN_POINTS(i, j)
        d[i][j] = now.residual[i][j] + ratio * d[i][j];
    now.steps++;
}

/* Either all survivors take a new checkpoint, or all go back to the last. */
static void commit_or_recover(void)
{
    gather(now.u, row);
    gather(now.residual, row);
    gather(now.direction, row);
    if (MPIX_Comm_agree(comm, &is_intact) == MPI_SUCCESS && is_intact) {
        checkpoint = now;
        return;
    }
    MPI_Comm survivors;
    MPIX_Comm_shrink(comm, &survivors);
    MPI_Comm_free(&comm);
    comm = survivors, now = checkpoint, is_intact = 1;
    divide_rows();
    if (rank == 0)
        printf("back to step %d on %d ranks\n", now.steps, size);
}

/* The step at which this rank is to die, if it is one of the victims. */
static int draw_last_step(int victims)
{
    unsigned seed = time(NULL) ^ clock();
    MPI_Bcast(&seed, 1, MPI_UNSIGNED, 0, comm);
    srand(seed + rank);
    return (rank + seed % size) % size < (unsigned)victims ? 1 + rand() % (STEPS - 1) : -1;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_size(comm, &size);
    if (size > POINTS)
        MPI_Abort(comm, EXIT_FAILURE);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Type_contiguous(WIDTH, MPI_DOUBLE, &row);
    MPI_Type_commit(&row);
    divide_rows();
    int last_step = draw_last_step(argc > 1 ? atoi(argv[1]) : 0);

    FOR_ROWS(i, 1, POINTS) FOR_ROWS(j, 1, POINTS) {
        double x = i * SPACING, y = j * SPACING;
        now.residual[i][j] = now.direction[i][j] = (2 * y * (1 - y * y) + 6 * y * x * (1 - x)) * SPACING * SPACING;
    }
    for (checkpoint = now, is_intact = 1; checkpoint.steps < STEPS; commit_or_recover()) {
        while (is_intact && now.steps < checkpoint.steps + STEPS_PER_CHECKPOINT) {
            if (now.steps == last_step)
                raise(SIGKILL);
            step();
        }
    }

    double squares = 0;
    FOR_ROWS(i, 1, POINTS) FOR_ROWS(j, 1, POINTS) {
        double x = i * SPACING, y = j * SPACING;
        squares += pow(now.u[i][j] - x * (1 - x) * y * (1 - y * y), 2);
    }
    double error = sqrt(squares) / POINTS;
    if (rank == 0)
        printf("mean error %.17g: %s\n", error, error < ERROR_LIMIT ? "correct" : "WRONG");
    MPI_Type_free(&row);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return error < ERROR_LIMIT ? EXIT_SUCCESS : EXIT_FAILURE;
}
