/* Memory from MPI_Alloc_mem is aligned as asked, and gives a window the direct path. The last is particular to
 * Skein. */
// run: 2 SKEIN_CMA=off
// unemulated: it counts threads, and qemu has one of its own
#include <stdint.h>

#include "windows.h"

static void alignment(const char *hint, MPI_Aint bytes)
{
    MPI_Info info;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", hint);
    MPI_Alloc_mem(bytes, info, &memory);
    CHECK_EQUAL((uintptr_t)memory % atol(hint), 0);
    memset(memory, 1, bytes);
    MPI_Free_mem(memory);
    MPI_Info_free(&info);
}

int main(void)
{
    MPI_Win win;
    MPI_Aint bytes;
    int *memory, *others, unit;
    begin();
    alignment("16", 0);
    alignment(" 4096\r\n", 3);
    alignment("2097152", 5000);

    /* A window over the middle of the block can be loaded from by the other rank, and needs no thread. */
    MPI_Alloc_mem(100 * sizeof(int), MPI_INFO_NULL, &memory);
    memory[7] = 70 + rank;
    MPI_Win_create(memory + 7, 3 * sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_shared_query(win, 1 - rank, &bytes, &unit, &others);
    CHECK_EQUAL(bytes, 3 * sizeof(int));
    CHECK_EQUAL(*others, 71 - rank);
    CHECK_EQUAL(proc_number("/proc/self/status", "Threads:"), 1);
    MPI_Win_free(&win);
    MPI_Free_mem(memory);
    return MPI_Finalize();
}
