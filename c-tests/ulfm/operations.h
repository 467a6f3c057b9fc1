/* The operations of random.c. Each returns whether it has succeeded, and has checked its data if so. */
#include "mortal.h"
#include <stdint.h>

enum { MOST_RANKS = 16, MOST_INTS = 1 << 17 };

/* The state of the draws, which is the same at all ranks until one meets a fault. */
static uint64_t stream;

/* Two pairs of buffers, of which the second is in shared memory. */
static int *buffers[2][2];

static uint64_t mix(uint64_t x)
{
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static int draw(int choices)
{
    return (int)((stream = mix(stream)) % choices);
}

/* Every size up to MOST_INTS, and each order of magnitude equally often. */
static int draw_count(void)
{
    return 1 + draw(MOST_INTS >> draw(18));
}

static void allocate_buffers(void)
{
    for (int side = 0; side < 2; side++) {
        buffers[0][side] = malloc(sizeof(int) * MOST_RANKS * MOST_INTS);
        MPI_Alloc_mem(sizeof(int) * MOST_RANKS * MOST_INTS, MPI_INFO_NULL, &buffers[1][side]);
    }
}

/* Whether a call has succeeded. If not, a fault must be why. */
#define OK(call) is_success(__FILE__, __LINE__, #call, (call))

static int is_success(const char *file, int line, const char *call, int code)
{
    int error_class = class_of(code);
    if (code != MPI_SUCCESS && error_class != MPIX_ERR_REVOKED && error_class != MPIX_ERR_PROC_FAILED_PENDING)
        check_error(file, line, call, code, MPIX_ERR_PROC_FAILED, "");
    return code == MPI_SUCCESS;
}

/* Element `i` of a rank's data is `salt + RANK_STEP * rank + i`. */
enum { RANK_STEP = 1000003 };

static void fill(int *data, int count, int salt, int rank)
{
    for (int i = 0; i < count; i++)
        data[i] = salt + RANK_STEP * rank + i;
}

/* The data must be the sum of those of the ranks from `first` to `last`, from element `offset` on. */
#define EXPECT(...) expect(__LINE__, __VA_ARGS__)

static void expect(int line, const int *data, int count, int salt, int first, int last, int offset)
{
    int ranks = last - first + 1, base = ranks * (salt + offset) + RANK_STEP * ((first + last) * ranks / 2);
    for (int i = 0; i < count; i++)
        if (data[i] != base + ranks * i)
            check_fail(__FILE__, line, "element %d of %d is %d, not %d", i, count, data[i], base + ranks * i);
}

/* Completes all the requests, and frees those that are persistent. The first fault revokes the communicator. */
static int finish(MPI_Comm comm, int count, MPI_Request *requests)
{
    int is_good = 1, polls = mix(stream) % 4 == 0;
    for (int i = 0; i < count; i++) {
        int code, is_done = 0;
        do {
            code = polls ? MPI_Test(&requests[i], &is_done, MPI_STATUS_IGNORE) : MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
            if (!OK(code)) {
                is_good = 0;
                MPIX_Comm_revoke(comm);
            } else if (polls && !is_done) {
                usleep(20);
            }
        } while (code == MPI_SUCCESS ? polls && !is_done : class_of(code) == MPIX_ERR_PROC_FAILED_PENDING);
        if (requests[i] != MPI_REQUEST_NULL)
            CHECK_CLASS(MPI_Request_free(&requests[i]), MPI_SUCCESS);
    }
    return is_good;
}

/* Every rank sends to the one a few places on. */
static int shift(MPI_Comm comm, int tag, int *out, int *in)
{
    int rank = rank_in(comm), size = size_of(comm), distance = draw(size), count = draw_count(), salt = draw(1 << 20);
    int to = (rank + distance) % size, from = (rank + size - distance) % size, source = draw(3) ? from : MPI_ANY_SOURCE;
    int is_good, elements = count;
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Message message;
    MPI_Datatype type = MPI_INT;
    fill(out, count, salt, rank);
    if (draw(4) == 0) {
        /* Every second int. */
        for (int i = count; i--;)
            out[2 * i] = out[i];
        MPI_Type_vector(count, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        elements = 1;
    }
    switch (draw(6)) {
    case 0:
        is_good = OK(MPI_Sendrecv(out, elements, type, to, tag, in, count, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE));
        break;
    case 1:
        is_good = OK(MPI_Irecv(in, count, MPI_INT, source, tag, comm, &requests[0]))
                  && OK(MPI_Ssend(out, elements, type, to, tag, comm));
        break;
    case 2:
        is_good = OK(MPI_Isend(out, elements, type, to, tag, comm, &requests[0]))
                  && OK(MPI_Recv(in, count, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE));
        break;
    case 3:
        is_good = OK(MPI_Issend(out, elements, type, to, tag, comm, &requests[0]))
                  && OK(MPI_Mprobe(source, tag, comm, &message, MPI_STATUS_IGNORE))
                  && OK(MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE));
        break;
    case 4:
        is_good = OK(MPI_Recv_init(in, count, MPI_INT, source, tag, comm, &requests[0]))
                  && OK(MPI_Send_init(out, elements, type, to, tag, comm, &requests[1])) && OK(MPI_Startall(2, requests));
        break;
    default:
        is_good = OK(MPI_Precv_init(in, 1, count, MPI_INT, from, tag, comm, MPI_INFO_NULL, &requests[0]))
                  && OK(MPI_Psend_init(out, 1, elements, type, to, tag, comm, MPI_INFO_NULL, &requests[1]))
                  && OK(MPI_Startall(2, requests)) && OK(MPI_Pready(0, requests[1]));
    }
    if (!is_good)
        MPIX_Comm_revoke(comm);
    is_good &= finish(comm, 2, requests);
    if (type != MPI_INT)
        MPI_Type_free(&type);
    if (is_good)
        EXPECT(in, count, salt, from, from, 0);
    return is_good;
}

/* Runs a collective in the `form` that was drawn: blocking, nonblocking or persistent. */
#define RUN(Name, Iname, ...) \
    (form < 2    ? OK(MPI_##Name(__VA_ARGS__)) \
     : form == 2 ? OK(MPI_##Iname(__VA_ARGS__, &request)) && finish(comm, 1, &request) \
                 : OK(MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request)) && run_once(comm, &request))

static int run_once(MPI_Comm comm, MPI_Request *request)
{
    int is_started = OK(MPI_Start(request));
    return finish(comm, 1, request) && is_started;
}

static int collective(MPI_Comm comm, int *out, int *in)
{
    int rank = rank_in(comm), size = size_of(comm), root = draw(size), salt = draw(1 << 20), form = draw(4);
    int count = draw_count(), part = 1 + (count - 1) / size, counts[MOST_RANKS], places[MOST_RANKS];
    int gathered = 0, offset = 0;
    MPI_Request request;
    for (int i = 0; i < size; i++)
        counts[i] = part, places[i] = i * part;
    fill(out, part * size, salt, rank);
    switch (draw(14)) {
    case 0: return RUN(Barrier, Ibarrier, comm);
    case 1:
        if (!RUN(Bcast, Ibcast, out, count, MPI_INT, root, comm))
            return 0;
        return EXPECT(out, count, salt, root, root, 0), 1;
    case 2:
        if (!RUN(Reduce, Ireduce, out, in, count, MPI_INT, MPI_SUM, root, comm))
            return 0;
        return EXPECT(in, rank == root ? count : 0, salt, 0, size - 1, 0), 1;
    case 3:
    case 4:
        if (!RUN(Allreduce, Iallreduce, out, in, count, MPI_INT, MPI_SUM, comm))
            return 0;
        return EXPECT(in, count, salt, 0, size - 1, 0), 1;
    case 5:
        if (!RUN(Scan, Iscan, out, in, count, MPI_INT, MPI_SUM, comm))
            return 0;
        return EXPECT(in, count, salt, 0, rank, 0), 1;
    case 6:
        if (!RUN(Exscan, Iexscan, out, in, count, MPI_INT, MPI_SUM, comm))
            return 0;
        return EXPECT(in, rank ? count : 0, salt, 0, rank - 1, 0), 1;
    case 7:
        if (!RUN(Reduce_scatter_block, Ireduce_scatter_block, out, in, part, MPI_INT, MPI_SUM, comm))
            return 0;
        return EXPECT(in, part, salt, 0, size - 1, rank * part), 1;
    case 8:
        if (!RUN(Scatter, Iscatter, out, part, MPI_INT, in, part, MPI_INT, root, comm))
            return 0;
        return EXPECT(in, part, salt, root, root, rank * part), 1;
    case 9:
        if (!RUN(Gather, Igather, out, part, MPI_INT, in, part, MPI_INT, root, comm))
            return 0;
        gathered = rank == root ? size : 0;
        break;
    case 10:
        if (!RUN(Allgather, Iallgather, out, part, MPI_INT, in, part, MPI_INT, comm))
            return 0;
        gathered = size;
        break;
    case 11:
        if (!RUN(Allgatherv, Iallgatherv, out, part, MPI_INT, in, counts, places, MPI_INT, comm))
            return 0;
        gathered = size;
        break;
    case 12:
        if (!RUN(Alltoall, Ialltoall, out, part, MPI_INT, in, part, MPI_INT, comm))
            return 0;
        gathered = size, offset = rank * part;
        break;
    default:
        if (!RUN(Alltoallv, Ialltoallv, out, counts, places, MPI_INT, in, counts, places, MPI_INT, comm))
            return 0;
        gathered = size, offset = rank * part;
    }
    for (int from = 0; from < gathered; from++)
        EXPECT(in + from * part, part, salt, from, from, offset);
    return 1;
}

/* Several operations, with nothing between them that would keep the ranks in step. */
static int burst(MPI_Comm comm)
{
    int first_tag = draw(1000) * 16;
    for (int left = 1 + draw(12); left--;) {
        int **pair = buffers[draw(3) == 0];
        if (!(draw(3) ? collective(comm, pair[0], pair[1]) : shift(comm, first_tag + left, pair[0], pair[1])))
            return 0;
    }
    return 1;
}

static MPI_Group group_of_one(MPI_Comm comm, int rank)
{
    MPI_Group all, one;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
}

/* The window has `count` ints for a neighbour to fill, as many that are written under a lock, and a counter. */
static int epochs(MPI_Comm comm, MPI_Win win, int *base, int count)
{
    int rank = rank_in(comm), size = size_of(comm), next = (rank + 1) % size, last = (rank + size - 1) % size;
    int *out = buffers[0][0], *in = buffers[0][1], one = 1, ticket, is_good;
    fill(base + count, count, 0, 0);
    base[2 * count] = 0;
    if (!OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win)))
        return 0;
    for (int left = 1 + draw(8), turns = 0; left--;) {
        int salt = draw(1 << 20), target = draw(size), kind = draw(4);
        fill(out, count, salt, rank);
        if (kind == 0) {
            is_good = OK(MPI_Win_fence(0, win)) && OK(MPI_Put(out, count, MPI_INT, next, 0, count, MPI_INT, win))
                      && OK(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
        } else if (kind == 1) {
            MPI_Group origin = group_of_one(comm, last), goal = group_of_one(comm, next);
            is_good = OK(MPI_Win_post(origin, 0, win)) && OK(MPI_Win_start(goal, 0, win))
                      && OK(MPI_Put(out, count, MPI_INT, next, 0, count, MPI_INT, win)) && OK(MPI_Win_complete(win))
                      && OK(MPI_Win_wait(win));
            MPI_Group_free(&origin);
            MPI_Group_free(&goal);
        } else if (kind == 2) {
            /* Whoever gets the lock must find the whole of some rank's data. */
            is_good = OK(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win))
                      && OK(MPI_Get(in, count, MPI_INT, target, count, count, MPI_INT, win))
                      && OK(MPI_Win_flush(target, win));
            if (is_good)
                EXPECT(in, count, in[0], 0, 0, 0);
            is_good = is_good && OK(MPI_Put(out, count, MPI_INT, target, count, count, MPI_INT, win))
                      && OK(MPI_Win_unlock(target, win));
        } else {
            is_good = OK(MPI_Win_lock_all(0, win))
                      && OK(MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 2 * count, MPI_SUM, win))
                      && OK(MPI_Win_unlock_all(win));
            CHECK(!is_good || (ticket >= turns && ticket < 8 * size));
            turns++;
        }
        if (!is_good)
            return 0;
        if (kind < 2)
            EXPECT(base, count, salt, last, last, 0);
    }
    return 1;
}

static int write_and_read(MPI_Comm comm, MPI_File file)
{
    int rank = rank_in(comm), next = (rank + 1) % size_of(comm), count = 1 + draw_count() / 4, salt = draw(1 << 20);
    int *out = buffers[0][0], *in = buffers[0][1], is_good, kind = draw(3);
    MPI_Offset bytes = count * (MPI_Offset)sizeof(int);
    MPI_Request request;
    fill(out, count, salt, rank);
    if (kind == 0)
        is_good = OK(MPI_File_write_at_all(file, rank * bytes, out, count, MPI_INT, MPI_STATUS_IGNORE));
    else if (kind == 1)
        is_good = OK(MPI_File_iwrite_at_all(file, rank * bytes, out, count, MPI_INT, &request)) && finish(comm, 1, &request);
    else
        is_good = OK(MPI_File_write_ordered(file, out, count, MPI_INT, MPI_STATUS_IGNORE));
    is_good = is_good && OK(MPI_Barrier(comm))
              && OK(MPI_File_read_at_all(file, next * bytes, in, count, MPI_INT, MPI_STATUS_IGNORE));
    if (is_good)
        EXPECT(in, count, salt, next, next, 0);
    return is_good;
}
