/* Solves Poisson's equation on the unit square by conjugate gradients, and checks the answer.
 *
 *     mpicc halo.c -lm -o halo && mpiexec -n 4 ./halo
 *
 * The ranks form a grid, and each owns one block of the points. Around its block a rank keeps a halo:
 * a copy of its neighbours' outermost points, or zeros at the edge of the square. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 240, MAX_STEPS = 2000 };
static const double SPACING = 1.0 / (POINTS + 1);
static const double RESIDUAL_LIMIT = 1e-12, ERROR_LIMIT = 1e-9;

/* This rank's part of the square. Its arrays have a halo, so its own points are [1..rows][1..columns]. */
static struct {
    MPI_Comm grid;
    MPI_Datatype column;
    int rows, columns, first_row, first_column;
    int above, below, left, right;
} block;

#define AT(array, i, j) (array)[(i) * (block.columns + 2) + (j)]
#define FOR_OWN_POINTS(i, j) for (int i = 1; i <= block.rows; i++) for (int j = 1; j <= block.columns; j++)

static void divide_square(void)
{
    int size, shape[2] = {0, 0}, periodic[2] = {0, 0}, place[2];
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, shape);
    MPI_Cart_create(MPI_COMM_WORLD, 2, shape, periodic, 0, &block.grid);
    MPI_Cart_get(block.grid, 2, shape, periodic, place);
    MPI_Cart_shift(block.grid, 0, 1, &block.above, &block.below);
    MPI_Cart_shift(block.grid, 1, 1, &block.left, &block.right);

    block.first_row = POINTS * place[0] / shape[0];
    block.first_column = POINTS * place[1] / shape[1];
    block.rows = POINTS * (place[0] + 1) / shape[0] - block.first_row;
    block.columns = POINTS * (place[1] + 1) / shape[1] - block.first_column;
    MPI_Type_vector(block.rows, 1, block.columns + 2, MPI_DOUBLE, &block.column);
    MPI_Type_commit(&block.column);
}

static double *zeros(void)
{
    double *array = calloc((size_t)(block.rows + 2) * (block.columns + 2), sizeof *array);
    if (!array)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    return array;
}

/* A missing neighbour is MPI_PROC_NULL, which leaves that side of the halo alone. */
static void exchange_halo(double *u)
{
    int rows = block.rows, columns = block.columns;
    MPI_Request requests[8];
    MPI_Status statuses[8];
    MPI_Irecv(&AT(u, 0, 1), columns, MPI_DOUBLE, block.above, 0, block.grid, &requests[0]);
    MPI_Irecv(&AT(u, rows + 1, 1), columns, MPI_DOUBLE, block.below, 0, block.grid, &requests[1]);
    MPI_Irecv(&AT(u, 1, 0), 1, block.column, block.left, 0, block.grid, &requests[2]);
    MPI_Irecv(&AT(u, 1, columns + 1), 1, block.column, block.right, 0, block.grid, &requests[3]);
    MPI_Isend(&AT(u, 1, 1), columns, MPI_DOUBLE, block.above, 0, block.grid, &requests[4]);
    MPI_Isend(&AT(u, rows, 1), columns, MPI_DOUBLE, block.below, 0, block.grid, &requests[5]);
    MPI_Isend(&AT(u, 1, 1), 1, block.column, block.left, 0, block.grid, &requests[6]);
    MPI_Isend(&AT(u, 1, columns), 1, block.column, block.right, 0, block.grid, &requests[7]);
    MPI_Waitall(8, requests, statuses);
}

/* result = -Laplacian(u) * SPACING^2, by the five-point stencil. */
static void apply_stencil(double *u, double *result)
{
    exchange_halo(u);
    FOR_OWN_POINTS(i, j)
        AT(result, i, j) = 4 * AT(u, i, j) - AT(u, i - 1, j) - AT(u, i + 1, j) - AT(u, i, j - 1) - AT(u, i, j + 1);
}

static double dot(const double *a, const double *b)
{
    double sum = 0;
    FOR_OWN_POINTS(i, j)
        sum += AT(a, i, j) * AT(b, i, j);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, block.grid);
    return sum;
}

/* The stencil is exact for this polynomial, so all error that remains is the solver's. */
static double exact(int i, int j)
{
    double x = (block.first_row + i) * SPACING, y = (block.first_column + j) * SPACING;
    return x * (1 - x) * y * (1 - y * y);
}

/* -Laplacian(exact) * SPACING^2 */
static double source(int i, int j)
{
    double x = (block.first_row + i) * SPACING, y = (block.first_column + j) * SPACING;
    return (2 * y * (1 - y * y) + 6 * y * x * (1 - x)) * SPACING * SPACING;
}

/* Starts from u = 0 and returns the number of steps. */
static int solve(double *u)
{
    double *residual = zeros(), *direction = zeros(), *image = zeros();
    FOR_OWN_POINTS(i, j)
        AT(residual, i, j) = AT(direction, i, j) = source(i, j);

    int steps = 0;
    for (double square = dot(residual, residual); sqrt(square) > RESIDUAL_LIMIT && steps < MAX_STEPS; steps++) {
        apply_stencil(direction, image);
        double length = square / dot(direction, image), previous = square;
        FOR_OWN_POINTS(i, j) {
            AT(u, i, j) += length * AT(direction, i, j);
            AT(residual, i, j) -= length * AT(image, i, j);
        }
        square = dot(residual, residual);
        FOR_OWN_POINTS(i, j)
            AT(direction, i, j) = AT(residual, i, j) + square / previous * AT(direction, i, j);
    }
    free(residual);
    free(direction);
    free(image);
    return steps;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    divide_square();

    double *u = zeros(), start = MPI_Wtime();
    int steps = solve(u);
    double seconds = MPI_Wtime() - start;

    FOR_OWN_POINTS(i, j)
        AT(u, i, j) -= exact(i, j);
    double error = sqrt(dot(u, u)) / POINTS;
    int correct = error < ERROR_LIMIT;
    if (rank == 0)
        printf("%d x %d points on %d ranks: %d steps in %.3f s, mean error %.1e: %s\n", POINTS, POINTS, size, steps,
               seconds, error, correct ? "correct" : "WRONG");

    free(u);
    MPI_Type_free(&block.column);
    MPI_Comm_free(&block.grid);
    MPI_Finalize();
    return correct ? EXIT_SUCCESS : EXIT_FAILURE;
}
