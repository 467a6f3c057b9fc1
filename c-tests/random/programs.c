/* Random correct programs, checked against a model: messages, collectives and one-sided operations of mixed sizes and
 * datatypes. The arguments are a seed and, for a long run, the seconds to go on for. `soak` runs every line that way.
 * With RANDOM_MEMORY set, all ranks but the third load CUDA's driver, and put buffers in every kind of its memory.
 * With NAPS set, ranks stay out of MPI between calls. THREADS runs so many programs at once in each rank. */
// run: 4 1
// run: 3 SKEIN_QUEUE_SLOTS=2 SKEIN_RINGS=1 SKEIN_EAGER_LIMIT=128 2
// run: 3 SKEIN_POOL_SIZE=0 SKEIN_CMA=off SKEIN_RINGS=0 3
// run: 3 SKEIN_RMA_PATH=messages SKEIN_UNEXPECTED_LIMIT=0 SKEIN_COLL_SELECTION=off SKEIN_BIASED_LOCK=off 4
// run: 2 SKEIN_RENDEZVOUS=cma SKEIN_MEMORY_BY_SOCKET=on SKEIN_SIMD=portable SKEIN_CROWDED=off 5
// run: 4 SKEIN_PRETEND_NODES=2 6
// run: 3 NAPS=1 11
// run: 2 THREADS=3 NAPS=1 12
// slow: 4 NAPS=1 SKEIN_PRETEND_NODES=2 13
// slow: 2 NAPS=1 SKEIN_CMA=off SKEIN_QUEUE_SLOTS=2 SKEIN_EAGER_LIMIT=128 14
// slow: 3 THREADS=4 SKEIN_QUEUE_SLOTS=4 15
// slow: 3 THREADS=2 NAPS=1 SKEIN_PRETEND_NODES=2 16
// slow: 5 SKEIN_RENDEZVOUS=pipeline SKEIN_COPYING=streaming SKEIN_COLL_SHARED_AFTER=0 7
// slow: 5 SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_NETWORK_RDMA=off SKEIN_RMA_COUNTED_FENCE=0 8
// slow: 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_PATH=messages SKEIN_QUEUE_SLOTS=2 SKEIN_UNEXPECTED_LIMIT=0 9
// slow: 3 SKEIN_PRETEND_NODES=3 SKEIN_NETWORK_THREAD=off SKEIN_EAGER_LIMIT=128 10
#include <pthread.h>

#include "collectives.h"
#include "epochs.h"
#include "messages.h"

enum { ROUNDS = 200, MOST_THREADS = 8 };

static unsigned long seed;
static double end;
static _Thread_local long this_round = -1;

/* By thread: what it has for a world. */
static MPI_Comm worlds[MOST_THREADS];

static void name_the_round(void)
{
    if (this_round >= 0)
        fprintf(stderr, "that was round %ld of seed %lu on %d ranks\n", this_round, seed, size);
}

/* A part of the world, in an order of its own. */
static void split_anew(MPI_Comm world, MPI_Comm *part)
{
    if (*part != MPI_COMM_NULL)
        MPI_Comm_free(part);
    MPI_Comm_split(world, draw(&own, 3) == 0, draw(&own, size), part);
}

/* Rank 0's clock decides, and is asked seldom so that ranks can drift apart. */
static int goes_on(MPI_Comm world)
{
    int has_time = MPI_Wtime() < end;
    if (this_round == 0 || this_round % ROUNDS)
        return 1;
    MPI_Bcast(&has_time, 1, MPI_INT, 0, world);
    return has_time;
}

static void *run_program(void *place)
{
    MPI_Comm world = *(MPI_Comm *)place, part = MPI_COMM_NULL;
    unsigned long thread = (MPI_Comm *)place - worlds, rounds = seed + (thread << 32);
    own = rounds * MOST_RANKS + rank, placing = ~own;
    for (this_round = 0; goes_on(world); this_round++) {
        /* Parts of the world draw differently within a round, so each begins afresh. */
        common = (unsigned long)draw(&rounds, -1u) << 32;
        common |= draw(&rounds, -1u);
        if (draw(&common, 40) == 0 || part == MPI_COMM_NULL)
            split_anew(world, &part);
        MPI_Comm comm = draw(&common, 3) ? world : part;
        /* The first thread has the window. */
        int kind = draw(&common, thread == 0 ? 10 : 7);
        if (kind < 3)
            exchange_messages(comm, this_round);
        else if (kind < 7)
            run_collective(comm);
        else
            run_epoch();
        nap();
    }
    MPI_Comm_free(&part);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_THREADS];
    int provided, count = getenv("THREADS") ? atoi(getenv("THREADS")) : 1;
    CHECK((argc == 2 || argc == 3) && count >= 1 && count <= MOST_THREADS);
    MPI_Init_thread(NULL, NULL, count > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST_RANKS);
    atexit(name_the_round);
    seed = strtoul(argv[1], NULL, 0), takes_naps = getenv("NAPS") != NULL;
    end = MPI_Wtime() + (argc == 3 ? atof(argv[2]) : -1e9);
    if (getenv("RANDOM_MEMORY") && rank != 2)
        start_driver(rank);
    for (int thread = 1; thread < count; thread++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &worlds[thread]);
        CHECK(pthread_create(&threads[thread], NULL, run_program, &worlds[thread]) == 0);
    }
    worlds[0] = MPI_COMM_WORLD;
    run_program(worlds);
    drop_window();
    for (int thread = 1; thread < count; thread++) {
        CHECK(pthread_join(threads[thread], NULL) == 0);
        MPI_Comm_free(&worlds[thread]);
    }
    if (rank == 0)
        printf("%ld rounds of seed %lu agree with the model\n", this_round, seed);
    this_round = -1;
    return MPI_Finalize();
}
