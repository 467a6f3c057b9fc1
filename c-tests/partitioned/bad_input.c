/* Mistakes with partitions change nothing, and empty transfers complete. */
// run: 1
#include "check.h"

static int sent[4] = {1, 2, 3, 4}, received[4];
static MPI_Request send, receive;

static void start_pair(int peer, int send_partitions, int receive_partitions, int count)
{
    MPI_Psend_init(sent, send_partitions, count, MPI_INT, peer, 0, MPI_COMM_SELF, MPI_INFO_NULL, &send);
    MPI_Precv_init(received, receive_partitions, count, MPI_INT, peer, 0, MPI_COMM_SELF, MPI_INFO_NULL, &receive);
    MPI_Start(&send), MPI_Start(&receive);
}

static void finish_pair(int expected)
{
    CHECK_CLASS(MPI_Wait(&receive, MPI_STATUS_IGNORE), expected);
    CHECK_CLASS(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_ERROR(MPI_Pready(0, send), MPI_ERR_REQUEST, "not been started");
    MPI_Request_free(&send), MPI_Request_free(&receive);
}

int main(void)
{
    int flag = 0;
    MPI_Comm self = MPI_COMM_SELF;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Psend_init(sent, -1, 1, MPI_INT, 0, 0, self, MPI_INFO_NULL, &send), MPI_ERR_ARG,
                "partitions is -1");
    CHECK_CLASS(MPI_Psend_init(sent, 8, 1LL << 62, MPI_INT, 0, 0, self, MPI_INFO_NULL, &send), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Precv_init(sent, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, self, MPI_INFO_NULL, &send), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Precv_init(sent, 1, 1, MPI_INT, 0, MPI_ANY_TAG, self, MPI_INFO_NULL, &send), MPI_ERR_TAG);
    MPI_Parrived(MPI_REQUEST_NULL, 0, &flag);
    CHECK(flag);

    start_pair(0, 4, 3, 1);
    CHECK_ERROR(MPI_Pready_range(2, 2147483647, send), MPI_ERR_ARG, "no partition 4");
    CHECK_ERROR(MPI_Pready_range(2, 1, send), MPI_ERR_ARG, "partition_low is 2");
    CHECK_ERROR(MPI_Pready_list(3, ((int[]){0, 1, 0}), send), MPI_ERR_ARG, "partition 0 is marked ready twice");
    CHECK_ERROR(MPI_Pready(0, receive), MPI_ERR_REQUEST, "not a partitioned send");
    CHECK_ERROR(MPI_Parrived(send, 0, &flag), MPI_ERR_REQUEST, "not a partitioned receive");
    CHECK_ERROR(MPI_Parrived(receive, -1, &flag), MPI_ERR_ARG, "no partition -1");
    CHECK_CLASS(MPI_Cancel(&receive), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Pready_range(0, 3, send), MPI_SUCCESS);
    finish_pair(MPI_ERR_TRUNCATE);
    CHECK(received[2] == 3 && received[3] == 0);

    start_pair(0, 0, 0, 1);
    finish_pair(MPI_SUCCESS);
    start_pair(0, 2, 3, 0);
    MPI_Pready_range(0, 1, send);
    finish_pair(MPI_SUCCESS);
    start_pair(0, 2, 2, 0);
    MPI_Pready(1, send);
    do
        MPI_Parrived(receive, 1, &flag);
    while (!flag);
    MPI_Parrived(receive, 0, &flag);
    CHECK(!flag);
    MPI_Pready(0, send);
    finish_pair(MPI_SUCCESS);
    start_pair(MPI_PROC_NULL, 1, 1, 1);
    MPI_Pready(0, send);
    finish_pair(MPI_SUCCESS);
    return MPI_Finalize();
}
