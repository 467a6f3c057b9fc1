/* An Alltoallv, a distributed graph and a collective write cost by their 6 real partners, and a logarithm of the ranks.
 * Each message is found by a search of Skein's queues, and each connection maps the memory of a peer. So those two are
 * counted, and the requests to the launcher, and the same bounds hold at each size. */
// run: 36
// run: 72
// run: 144
// native: valgrind has mappings of its own
#include "uses.h"

#define WORLD MPI_COMM_WORLD

enum { PARTNERS = 6, MOST_RANKS = 144, MOST_MAPPINGS = 4096, PAGE = 4096 };

static const int distances[PARTNERS] = {1, -1, 5, -5, 13, -13};

static int rank, size, doublings;

static int partner(int index)
{
    return (rank + size + distances[index]) % size;
}

/* Each process has one memfd. */
static int mapped_processes(void)
{
    static unsigned long inodes[MOST_MAPPINGS];
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps != NULL);
    while (fgets(line, sizeof line, maps) && count < MOST_MAPPINGS) {
        if (!strstr(line, "memfd:") || sscanf(line, "%*s %*s %*s %*s %lu", &inodes[count]) != 1)
            continue;
        int first = 0;
        while (inodes[first] != inodes[count])
            first++;
        count += first == count;
    }
    fclose(maps);
    return count;
}

/* The call may search `rounds` times for each doubling of the ranks, and `turns` times for each real partner. */
static void check_cost(void (*call)(void), const char *name, int rounds, int turns)
{
    static const char *const names[] = {"posted_search_steps", "unexpected_search_steps", "launcher_fetches"};
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handles[3];
    MPI_T_pvar_session_create(&session);
    for (int k = 0, index, count; k < 3; k++) {
        CHECK(MPI_T_pvar_get_index(names[k], MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handles[k], &count);
        MPI_T_pvar_start(session, handles[k]);
    }
    int mapped = -mapped_processes();
    call();
    mapped += mapped_processes();
    unsigned long long values[3];
    for (int k = 0; k < 3; k++)
        CHECK(MPI_T_pvar_read(session, handles[k], &values[k]) == MPI_SUCCESS);
    MPI_T_pvar_session_free(&session);
    int searches = values[0] + values[1], requests = values[2], most_peers = 3 * doublings + PARTNERS;
    if (searches == 0 || searches > rounds * doublings + turns * PARTNERS || mapped > most_peers || requests > most_peers)
        FAIL("%s on %d ranks made %d searches, %d connections and %d requests", name, size, searches, mapped, requests);
    MPI_Barrier(WORLD);
}

static void swap_blocks(void)
{
    int counts[MOST_RANKS] = {0}, starts[MOST_RANKS] = {0}, out[PARTNERS], in[PARTNERS];
    for (int k = 0; k < PARTNERS; k++) {
        counts[partner(k)] = 1;
        starts[partner(k)] = k;
        out[k] = rank * size + partner(k);
    }
    MPI_Alltoallv(out, counts, starts, MPI_INT, in, counts, starts, MPI_INT, WORLD);
    for (int k = 0; k < PARTNERS; k++)
        CHECK_EQUAL(in[k], partner(k) * size + rank);
}

static MPI_Comm graph;

static void make_graph(void)
{
    int degree = PARTNERS, ends[PARTNERS], weights[PARTNERS], sources[PARTNERS], destinations[PARTNERS], unused[PARTNERS];
    for (int k = 0; k < PARTNERS; k++) {
        ends[k] = partner(k);
        weights[k] = k;
    }
    MPI_Dist_graph_create(WORLD, 1, &rank, &degree, ends, weights, MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors(graph, PARTNERS, sources, weights, PARTNERS, destinations, unused);
    for (int k = 0; k < PARTNERS; k++) {
        CHECK_EQUAL(destinations[k], partner(k));
        CHECK_EQUAL((sources[k] + size + distances[weights[k]]) % size, rank);
    }
}

/* Each rank aggregates 3 pages of the file, in which the 6 ranks of its group take turns with an int each. */
enum { INTS = 3 * PAGE / sizeof(int) };

static MPI_File file;
static int data[INTS];

static void write_file(void)
{
    CHECK_CLASS(MPI_File_write_all(file, data, INTS, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
}

static void check_file(void)
{
    MPI_Datatype every_sixth;
    MPI_Offset group = (MPI_Offset)(rank / PARTNERS) * PARTNERS * INTS;
    MPI_Type_create_resized(MPI_INT, 0, PARTNERS * sizeof(int), &every_sixth);
    MPI_Type_commit(&every_sixth);
    for (int k = 0; k < INTS; k++)
        data[k] = group + k * PARTNERS + rank % PARTNERS;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    int before = mapped_processes();
    CHECK_CLASS(MPI_File_open(WORLD, "interleaved", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    /* Rank 0 keeps the shared pointer for all. */
    if (rank > 0 && mapped_processes() - before > 3 * doublings)
        FAIL("MPI_File_open on %d ranks made %d connections", size, mapped_processes() - before);
    MPI_File_set_view(file, (group + rank % PARTNERS) * sizeof(int), MPI_INT, every_sixth, "native", MPI_INFO_NULL);
    unsigned long long exchanges = uses("alltoallv", "sparse");
    check_cost(write_file, "MPI_File_write_all", 12, 4);
    CHECK(uses("alltoallv", "sparse") > exchanges);

    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, (MPI_Offset)rank * INTS, data, INTS, MPI_INT, MPI_STATUS_IGNORE);
    for (int k = 0; k < INTS; k++)
        CHECK_EQUAL(data[k], rank * INTS + k);
    MPI_File_close(&file);
    MPI_Type_free(&every_sixth);
}

int main(void)
{
    int provided;
    MPI_Init(NULL, NULL);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size <= MOST_RANKS && size % PARTNERS == 0);
    while (1 << doublings < size)
        doublings++;
    check_cost(swap_blocks, "MPI_Alltoallv", 3, 2);
    check_cost(make_graph, "MPI_Dist_graph_create", 8, 0);
    MPI_Comm_free(&graph);
    check_file();
    MPI_T_finalize();
    return MPI_Finalize();
}
