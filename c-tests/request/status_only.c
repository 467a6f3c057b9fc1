/* MPI_Request_get_status_all, _any and _some tell which requests are complete, and leave them as they are. */
// run: 1
#include "check.h"

int main(void)
{
    int flag, index, count, indices[3];
    MPI_Request requests[3] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[3];

    MPI_Init(NULL, NULL);
    MPI_Request_get_status_some(3, requests, &count, indices, statuses);
    MPI_Request_get_status_any(3, requests, &index, &flag, statuses);
    CHECK(count == MPI_UNDEFINED && index == MPI_UNDEFINED && flag && statuses[0].MPI_TAG == MPI_ANY_TAG);

    for (int tag = 1; tag < 3; tag++)
        MPI_Irecv(NULL, 0, MPI_INT, 0, tag, MPI_COMM_SELF, &requests[tag]);
    MPI_Request_get_status_any(3, requests, &index, &flag, statuses);
    CHECK(!flag && index == MPI_UNDEFINED);

    MPI_Send(NULL, 0, MPI_INT, 0, 2, MPI_COMM_SELF);
    do
        MPI_Request_get_status_some(3, requests, &count, indices, statuses);
    while (count == 0);
    CHECK(count == 1 && indices[0] == 2 && statuses[0].MPI_TAG == 2);
    MPI_Request_get_status_all(3, requests, &flag, statuses);
    CHECK(!flag);

    MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF);
    while (!flag)
        MPI_Request_get_status_all(3, requests, &flag, statuses);
    CHECK(statuses[1].MPI_TAG == 1 && statuses[2].MPI_TAG == 2);
    MPI_Waitsome(3, requests, &count, indices, statuses);
    CHECK(count == 2 && requests[1] == MPI_REQUEST_NULL && requests[2] == MPI_REQUEST_NULL);
    return MPI_Finalize();
}
