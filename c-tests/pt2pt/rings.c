/* Senders that are busy in turn, two at a time, come to have the two rings, and no message changes its place on the way.
 * It reads a variable of Skein's own. */
// run: 6 SKEIN_RINGS=2
// run: 4 SKEIN_RINGS=2 SKEIN_QUEUE_SLOTS=16
#include "check.h"

#include "network/variables.h"

enum { TURNS = 7, BURST = 500, MOST_BURSTS = 400, LONGEST = 300 };

static int length(int number) { return number % 7 == 0 ? LONGEST : 1; }

static void receive_burst(int source)
{
    int message[LONGEST];
    for (int number = 0; number < BURST; number++) {
        MPI_Recv(message, LONGEST, MPI_INT, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(message[length(number) - 1], number);
    }
}

static void send_burst(void)
{
    int message[LONGEST] = {0};
    for (int number = 0; number < BURST; number++) {
        message[length(number) - 1] = number;
        MPI_Send(message, length(number), MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
}

static void order(int sender, int goes_on) { MPI_Send(&goes_on, 1, MPI_INT, sender, 0, MPI_COMM_WORLD); }

int main(void)
{
    int rank, size, provided, goes_on;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    struct counter inbox = count("inbox_packets", MPI_T_PVAR_CLASS_COUNTER);

    for (int turn = 0; rank == 0 && turn < TURNS; turn++) {
        int first = 1 + 2 * turn % (size - 1), second = 1 + first % (size - 1), bursts = 0;
        unsigned long long before;
        do {
            CHECK(bursts++ < MOST_BURSTS);
            before = counted(inbox);
            order(first, 1), order(second, 1);
            receive_burst(first), receive_burst(second);
        } while (counted(inbox) > before);
    }
    for (int sender = 1; rank == 0 && sender < size; sender++)
        order(sender, 0);
    while (rank > 0 && (MPI_Recv(&goes_on, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), goes_on))
        send_burst();
    MPI_T_finalize();
    return MPI_Finalize();
}
