/* Makes the one mistake that its argument names, on Open MPI's ABI, and checks the result. Run by lenient.sh. */
#define SKEIN_OPENMPI_ABI 1
#include "check.h"

#define RANKS 4
#define WORLD MPI_COMM_WORLD

static int rank, ones[RANKS] = {1, 1, 1, 1}, places[RANKS] = {0, 1, 2, 3}, values[RANKS];

/* Leaves each rank only its own value, or only the root all of them. */
static int *prepare(int is_at_root)
{
    for (int at = 0; at < RANKS; at++)
        values[at] = (is_at_root ? rank == 0 : rank == at) ? 10 * (at + 1) : -1;
    return values + rank;
}

static void check_all(void)
{
    for (int at = 0; at < RANKS; at++)
        CHECK_EQUAL(values[at], 10 * (at + 1));
}

static void own_block(void)
{
    MPI_Gather(prepare(0), 1, MPI_INT, values, 1, MPI_INT, 0, WORLD);
    if (rank == 0)
        check_all();
    MPI_Allgatherv(prepare(0), 1, MPI_INT, values, ones, places, MPI_INT, WORLD);
    check_all();
    MPI_Scatterv(values, ones, places, MPI_INT, prepare(1), 1, MPI_INT, 0, WORLD);
    CHECK_EQUAL(values[rank], 10 * (rank + 1));
    MPI_Alltoall(prepare(0), 1, MPI_INT, values + rank, 1, MPI_INT, MPI_COMM_SELF);
    CHECK_EQUAL(values[rank], 10 * (rank + 1));

    /* Only some ranks do it. */
    MPI_Request request;
    int copy = *prepare(0);
    MPI_Iallgather(rank == 1 ? &copy : values + rank, 1, MPI_INT, values, 1, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_all();
}

/* Every rank passes the start of the buffer, which is its own block only on rank 0. */
static void first_block(void)
{
    enum { LONG = 50000 };
    static int all[RANKS * LONG];
    for (int count = 1; count <= LONG; count += LONG - 1) {
        for (int form = 0; form < 3; form++) {
            MPI_Request request = MPI_REQUEST_NULL;
            for (int at = 0; at < RANKS * count; at++)
                all[at] = at < count ? rank * count + at : -1;
            if (form == 0)
                MPI_Allgather(all, count, MPI_INT, all, count, MPI_INT, WORLD);
            else if (form == 1)
                MPI_Iallgather(all, count, MPI_INT, all, count, MPI_INT, WORLD, &request);
            else
                MPI_Gather(all, count, MPI_INT, all, count, MPI_INT, 2, WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            for (int at = 0; at < RANKS * count && (form < 2 || rank == 2); at++)
                CHECK_EQUAL(all[at], at);
        }
    }

    /* Rank 1's data is longer than block 0, and so reaches into its own. */
    int counts[RANKS] = {1, 3, 1, 2}, starts[RANKS] = {0, 1, 4, 5};
    for (int at = 0; at < counts[rank]; at++)
        all[at] = starts[rank] + at;
    MPI_Allgatherv(all, counts[rank], MPI_INT, all, counts, starts, MPI_INT, WORLD);
    for (int at = 0; at < 7; at++)
        CHECK_EQUAL(all[at], at);
}

static void own_vector(void)
{
    int *mine = prepare(0), apart;
    MPI_Allreduce(mine, rank == 1 ? &apart : mine, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(rank == 1 ? apart : *mine, 100);
    MPI_Scan(prepare(0), mine, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(*mine, 5 * (rank + 1) * (rank + 2));
    MPI_Exscan(prepare(0), mine, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(*mine, rank ? 5 * rank * (rank + 1) : 10);
    prepare(0);
    MPI_Reduce_scatter(values, values, ones, MPI_INT, MPI_MAX, WORLD);
    CHECK_EQUAL(values[0], 10 * (rank + 1));
}

static void bytes(void)
{
    unsigned char byte = 100 + rank, result;
    short truth = rank > 0, count;
    MPI_Allreduce(&byte, &result, 1, MPI_BYTE, MPI_SUM, WORLD);
    CHECK_EQUAL(result, 406 % 256);
    MPI_Allreduce(&truth, &count, 1, MPI_LOGICAL2, MPI_SUM, WORLD);
    CHECK_EQUAL(count, 3);
}

/* What Open MPI refuses, or gets right only by luck, stays an error. */
static void refused(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Allreduce(values, values, 2, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Alltoall(values, 1, MPI_INT, values, 1, MPI_INT, WORLD), MPI_ERR_BUFFER);
    MPI_Request request;
    int *next = values + (rank + 1) % RANKS;
    CHECK_CLASS(MPI_Allgather_init(next, 1, MPI_INT, values, 1, MPI_INT, WORLD, MPI_INFO_NULL, &request), MPI_ERR_BUFFER);
    CHECK_ERROR(MPI_Allreduce(ones, values, 1, MPI_BYTE, MPI_MAXLOC, WORLD), MPI_ERR_OP, "MPI_BYTE");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*make)(void);
    } mistakes[] = {{"own_block", own_block}, {"first_block", first_block}, {"own_vector", own_vector},
                    {"bytes", bytes}, {"refused", refused}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    size_t at = 0;
    while (strcmp(mistakes[at].name, argv[1]) != 0)
        CHECK(++at < sizeof mistakes / sizeof *mistakes);
    mistakes[at].make();
    return MPI_Finalize();
}
