/* Rank 2 keeps the others waiting in each way, at a line of its own. The argument says how the job ends. For late.sh. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

static int rank;

/* Comes after the others have had time to reach their call. */
static void dawdle(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2)
        usleep(200000);
}

int main(int argc, char **argv)
{
    int value = 0, values[2] = {0}, done = 0, indices[3];
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &rank);

    dawdle();
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, world); /* allreduce */

    dawdle();
    if (rank == 2)
        MPI_Send(&value, 1, MPI_INT, 0, 3, world); /* send */
    if (rank == 0)
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, MPI_STATUS_IGNORE); /* wildcard */

    dawdle();
    if (rank == 1)
        MPI_Ssend(&value, 1, MPI_INT, 2, 3, world); /* late receiver */
    if (rank == 2)
        MPI_Recv(&value, 1, MPI_INT, 1, 3, world, MPI_STATUS_IGNORE); /* prompt */

    dawdle();
    if (rank == 0) {
        MPI_Irecv(values, 1, MPI_INT, 2, 4, world, requests);
        MPI_Cancel(requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2; i++)
            MPI_Irecv(values + i, 1, MPI_INT, MPI_ANY_SOURCE, 4, world, requests + i + 1);
        for (int count; done < 2; done += count)
            MPI_Waitsome(3, requests, &count, indices, MPI_STATUSES_IGNORE); /* waitsome */
    } else {
        MPI_Send(&value, 1, MPI_INT, 0, 4, world);
    }

    /* Neither a receive that is abandoned or fails, nor waiting out of order, mixes up the messages. */
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    if (rank == 2)
        for (int i = 0; i < 3; i++)
            MPI_Send(values, 2, MPI_INT, 1, 6, world);
    if (rank == 1) {
        static int abandoned[2];
        MPI_Irecv(abandoned, 2, MPI_INT, 2, 6, world, requests);
        MPI_Request_free(requests);
        CHECK_CLASS(MPI_Recv(values, 1, MPI_INT, 2, 6, world, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        MPI_Irecv(values, 2, MPI_INT, 2, 6, world, requests);
        MPI_Irecv(&value, 1, MPI_INT, 2, 6, world, requests + 1);
    }
    dawdle();
    if (rank == 2)
        MPI_Send(&value, 1, MPI_INT, 1, 6, world);
    if (rank == 1) {
        MPI_Wait(requests + 1, MPI_STATUS_IGNORE); /* out of order */
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }

    MPI_Barrier(world);
    const char *end = argv[1];
    if (!strcmp(end, "killed") && rank == 1)
        usleep(200000), raise(SIGKILL);
    if (!strcmp(end, "interrupted") && rank == 1)
        usleep(200000), kill(getppid(), SIGTERM), pause();
    if (!strcmp(end, "timeout") && rank == 1)
        pause();
    if (strcmp(end, "well") && rank < 2)
        MPI_Recv(&value, 1, MPI_INT, !rank, 5, world, MPI_STATUS_IGNORE); /* stuck */
    return MPI_Finalize();
}
