/* Generalized requests: their callbacks' order and errors, and MPICH's polled form. */
// run: 1
#include "check.h"

struct work {
    MPI_Request request;
    int polls, queries, frees, cancelled_when, query_code;
};

static int query(void *state, MPI_Status *status)
{
    struct work *work = state;
    work->queries++;
    status->MPI_SOURCE = MPI_UNDEFINED;
    status->MPI_TAG = 9;
    MPI_Status_set_elements(status, MPI_INT, 3);
    return work->query_code;
}

static int release(void *state)
{
    ((struct work *)state)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    ((struct work *)state)->cancelled_when = complete;
    return MPI_SUCCESS;
}

#ifdef MPICH
static int poll(void *state, MPI_Status *status)
{
    struct work *work = state;
    (void)status;
    return ++work->polls == 3 ? MPI_Grequest_complete(work->request) : MPI_SUCCESS;
}
#endif

static void plain(void)
{
    struct work work = {.cancelled_when = -1};
    MPI_Status status;
    int flag, count;

    MPI_Grequest_start(query, release, cancel, &work, &work.request);
    MPI_Test(&work.request, &flag, &status);
    MPI_Cancel(&work.request);
    CHECK(!flag && work.queries == 0 && work.cancelled_when == 0);
    MPI_Grequest_complete(work.request);
#ifdef MPICH
    CHECK(MPIX_Request_is_complete(work.request));
#endif
    MPI_Request_get_status_all(1, &work.request, &flag, &status);
    CHECK(flag && work.queries == 1 && work.frees == 0);
    MPI_Wait(&work.request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_SOURCE == MPI_UNDEFINED && status.MPI_TAG == 9 && count == 3);
    CHECK(work.frees == 1 && work.request == MPI_REQUEST_NULL);
}

static void failing(void)
{
    struct work work = {.query_code = MPI_ERR_IO};
    int index;

    MPI_Grequest_start(query, release, cancel, &work, &work.request);
    MPI_Grequest_complete(work.request);
    CHECK_CLASS(MPI_Waitany(1, &work.request, &index, MPI_STATUS_IGNORE), MPI_ERR_IO);
    CHECK(index == 0 && work.frees == 1);
}

#ifdef MPICH
static void polled(void)
{
    struct work works[2] = {0};
    MPIX_Grequest_class kind;
    MPI_Request requests[2];
    MPI_Status statuses[2];

    MPIX_Grequest_start(query, release, cancel, poll, NULL, &works[0], &requests[0]);
    works[0].request = requests[0];
    MPIX_Grequest_class_create(query, release, cancel, poll, NULL, &kind);
    MPIX_Grequest_class_allocate(kind, &works[1], &requests[1]);
    works[1].request = requests[1];
    MPI_Waitall(2, requests, statuses);
    for (int i = 0; i < 2; i++)
        CHECK(works[i].polls == 3 && works[i].frees == 1 && statuses[i].MPI_TAG == 9);
}
#endif

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    plain();
    failing();
#ifdef MPICH
    polled();
#endif
    return MPI_Finalize();
}
