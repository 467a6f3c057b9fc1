/* The sentinels, and the conversions of shell.h that are too long to repeat in each shell. */
#include <stdio.h>
#include <string.h>

#include "shell.h"

/* As initialised data, these take the place of the common blocks in a program that is linked to this library. */
#define DEFINE(type, name, length)                                                                             \
    __attribute__((aligned(32), section(".data"))) type BLOCK_NAME(name, )[length],                            \
        BLOCK_NAME(name, _)[length], BLOCK_NAME(name, __)[length];
EACH_SENTINEL(DEFINE)

bool sentinel_places[];

__attribute__((constructor)) static void note_the_sentinels(void)
{
#define NOTE(type, name, length)                                                                               \
    SENTINEL_PLACE(BLOCK_NAME(name, )) = true;                                                                 \
    SENTINEL_PLACE(BLOCK_NAME(name, _)) = true;                                                                \
    SENTINEL_PLACE(BLOCK_NAME(name, __)) = true;
    EACH_SENTINEL(NOTE)
}

void *allocate(size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) {
        fprintf(stderr, "skein: no memory for %zu bytes of a Fortran call's arguments (MPI_ERR_NO_MEM)\n", bytes);
        PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
        abort();
    }
    return memory;
}

char *c_text(const char *text, size_t length)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    char *copy = memcpy(allocate(length + 1), text, length);
    copy[length] = '\0';
    return copy;
}

char *c_word(const char *text, size_t length)
{
    while (length > 0 && *text == ' ')
        text++, length--;
    return c_text(text, length);
}

void store_text(char *place, size_t length, const char *text)
{
    size_t used = strnlen(text, length);
    memcpy(place, text, used);
    memset(place + used, ' ', length - used);
}

void count_from_one(MPI_Fint *indices, int count)
{
    for (int at = 0; at < count; at++)
        indices[at] += indices[at] != MPI_UNDEFINED;
}

#ifdef SKEIN_OPENMPI_ABI

/* The length of MPI_Alltoallw's arrays. */
int count_peers(const MPI_Fint *comm)
{
    MPI_Comm handle = PMPI_Comm_f2c(*comm);
    int is_inter = 0, size = 0;
    if (handle != MPI_COMM_NULL && PMPI_Comm_test_inter(handle, &is_inter) == MPI_SUCCESS)
        (is_inter ? PMPI_Comm_remote_size : PMPI_Comm_size)(handle, &size);
    return size;
}

/* The length of MPI_Neighbor_alltoallw's arrays. */
int count_neighbors(const MPI_Fint *comm, bool outgoing)
{
    MPI_Comm handle = PMPI_Comm_f2c(*comm);
    int topology = MPI_UNDEFINED, sources = 0, destinations = 0, rank, dimensions, weighted;
    if (handle != MPI_COMM_NULL)
        PMPI_Topo_test(handle, &topology);
    if (topology == MPI_CART) {
        PMPI_Cartdim_get(handle, &dimensions);
        sources = destinations = 2 * dimensions;
    } else if (topology == MPI_GRAPH) {
        PMPI_Comm_rank(handle, &rank);
        PMPI_Graph_neighbors_count(handle, rank, &sources);
        destinations = sources;
    } else if (topology == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(handle, &sources, &destinations, &weighted);
    }
    return outgoing ? destinations : sources;
}

#else

/* In Open MPI's ABI the C library knows them already. */
__attribute__((constructor)) static void tell_c_the_sentinels(void)
{
    MPI_F_STATUS_IGNORE = SENTINEL(status_ignore);
    MPI_F_STATUSES_IGNORE = SENTINEL(statuses_ignore);
    MPI_F08_STATUS_IGNORE = (MPI_F08_status *)MPI_F_STATUS_IGNORE;
    MPI_F08_STATUSES_IGNORE = (MPI_F08_status *)MPI_F_STATUSES_IGNORE;
}

#endif
