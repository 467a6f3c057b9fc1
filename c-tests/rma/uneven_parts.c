/* Each member's size and unit hold on every node, whether the members tell each other all at once or a word at a time. */
// run: 4 SKEIN_PRETEND_NODES=2
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_WHOLE_RECORDS=0
// run: 5 SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_RMA_WHOLE_RECORDS=0
#include "check.h"

#include <stdint.h>

static int rank, size;

static int unit_of(int member, int is_even) { return (int)sizeof(int) * (is_even ? 1 : 1 + member % 3); }

static int units_of(int member, int is_even) { return size + (is_even ? 0 : member); }

/* Every rank writes to its own place on every member, counted from the end. */
static void use(MPI_Win window, const int *memory, int is_even)
{
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window);
    for (int member = 0; member < size; member++) {
        int end = units_of(member, is_even);
        CHECK_CLASS(MPI_Put(&rank, 1, MPI_INT, member, end - 1 - rank, 1, MPI_INT, window), MPI_SUCCESS);
        CHECK_CLASS(MPI_Put(&rank, 1, MPI_INT, member, end, 1, MPI_INT, window), MPI_ERR_RMA_RANGE);
        CHECK_CLASS(MPI_Accumulate(&rank, 0, MPI_INT, member, 0, 0, MPI_INT, MPI_SUM, window), MPI_SUCCESS);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int origin = 0; origin < size; origin++)
        CHECK_EQUAL(memory[(units_of(rank, is_even) - 1 - origin) * unit_of(rank, is_even) / sizeof(int)], origin);
    MPI_Win_free(&window);
}

int main(void)
{
    int *memory;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int is_even = 0; is_even < 2; is_even++) {
        int unit = unit_of(rank, is_even), bytes = unit * units_of(rank, is_even);
        CHECK_CLASS(MPI_Win_allocate(bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window), MPI_SUCCESS);
        use(window, memory, is_even);
        memory = calloc(bytes, 1);
        CHECK_CLASS(MPI_Win_create(memory, bytes, unit, MPI_INFO_NULL, MPI_COMM_WORLD, &window), MPI_SUCCESS);
        use(window, memory, is_even);
        free(memory);
    }
    /* One node's failure is everybody's. */
    MPI_Aint bytes = rank == size - 1 ? INTPTR_MAX / 2 : 8;
    CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window), MPI_ERR_RMA_SHARED);
    return MPI_Finalize();
}
