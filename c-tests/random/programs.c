/* Random correct programs, checked against a model: messages, collectives and one-sided operations of mixed sizes and
 * datatypes. The arguments are a seed and, for a long run, the seconds to go on for. `soak` runs every line that way.
 * With RANDOM_MEMORY set, all ranks but the third load CUDA's driver, and put buffers in every kind of its memory. */
// run: 4 1
// run: 3 SKEIN_QUEUE_SLOTS=2 SKEIN_RINGS=1 SKEIN_EAGER_LIMIT=128 2
// run: 3 SKEIN_POOL_SIZE=0 SKEIN_CMA=off SKEIN_RINGS=0 3
// run: 3 SKEIN_RMA_PATH=messages SKEIN_UNEXPECTED_LIMIT=0 SKEIN_COLL_SELECTION=off SKEIN_BIASED_LOCK=off 4
// run: 2 SKEIN_RENDEZVOUS=cma SKEIN_MEMORY_BY_SOCKET=on SKEIN_SIMD=portable SKEIN_CROWDED=off 5
// run: 4 SKEIN_PRETEND_NODES=2 6
// slow: 5 SKEIN_RENDEZVOUS=pipeline SKEIN_COPYING=streaming SKEIN_COLL_SHARED_AFTER=0 7
// slow: 5 SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_NETWORK_RDMA=off SKEIN_RMA_COUNTED_FENCE=0 8
// slow: 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_PATH=messages SKEIN_QUEUE_SLOTS=2 SKEIN_UNEXPECTED_LIMIT=0 9
// slow: 3 SKEIN_PRETEND_NODES=3 SKEIN_NETWORK_THREAD=off SKEIN_EAGER_LIMIT=128 10
#include "collectives.h"
#include "epochs.h"
#include "messages.h"

enum { ROUNDS = 200 };

static unsigned long seed;
static long this_round = -1;

static void name_the_round(void)
{
    if (this_round >= 0)
        fprintf(stderr, "that was round %ld of seed %lu on %d ranks\n", this_round, seed, size);
}

/* A part of the world, in an order of its own. */
static void split_anew(MPI_Comm *part)
{
    if (*part != MPI_COMM_NULL)
        MPI_Comm_free(part);
    MPI_Comm_split(MPI_COMM_WORLD, draw(&own, 3) == 0, draw(&own, size), part);
}

/* Rank 0's clock decides, and is asked seldom so that ranks can drift apart. */
static int goes_on(double end)
{
    int has_time = MPI_Wtime() < end;
    if (this_round == 0 || this_round % ROUNDS)
        return 1;
    MPI_Bcast(&has_time, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return has_time;
}

int main(int argc, char **argv)
{
    MPI_Comm part = MPI_COMM_NULL;
    CHECK(argc == 2 || argc == 3);
    begin();
    atexit(name_the_round);
    seed = strtoul(argv[1], NULL, 0);
    double end = MPI_Wtime() + (argc == 3 ? atof(argv[2]) : -1e9);
    unsigned long rounds = seed;
    own = seed * MOST_RANKS + rank, placing = ~own;
    if (getenv("RANDOM_MEMORY") && rank != 2)
        start_driver(rank);
    for (this_round = 0; goes_on(end); this_round++) {
        /* Parts of the world draw differently within a round, so each begins afresh. */
        common = (unsigned long)draw(&rounds, -1u) << 32;
        common |= draw(&rounds, -1u);
        if (draw(&common, 40) == 0 || part == MPI_COMM_NULL)
            split_anew(&part);
        MPI_Comm comm = draw(&common, 3) ? MPI_COMM_WORLD : part;
        int kind = draw(&common, 10);
        if (kind < 3)
            exchange_messages(comm, this_round);
        else if (kind < 7)
            run_collective(comm);
        else
            run_epoch();
    }
    drop_window();
    MPI_Comm_free(&part);
    if (rank == 0)
        printf("%ld rounds of seed %lu agree with the model\n", this_round, seed);
    this_round = -1;
    return MPI_Finalize();
}
