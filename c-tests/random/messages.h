/* A round of point-to-point messages. Whatever a receive matches, it must be the oldest from that sender which fits. */
#include "model.h"

enum { MOST_MESSAGES = 24, LONGEST_MESSAGE = 80000, TAGS = 3, TAG_RANGES = 10000 };

struct message {
    int from, to, tag, length, is_taken;
    unsigned key;
};

struct receive {
    int source, tag;
    struct buffer buffer;
    MPI_Status status;
};

static void start_send(const struct message *m, struct buffer *b, MPI_Comm comm, MPI_Request *request)
{
    *b = make_buffer(draw_layout(&own, m->length), 1);
    fill(b, 0, m->key);
    int mode = draw(&own, 4);
    (mode == 0 ? MPI_Issend : mode == 1 ? MPI_Send_init : MPI_Isend)(lend(b), b->as.count, b->as.type, m->to, m->tag,
                                                                     comm, request);
    if (mode == 1)
        MPI_Start(request);
    nap();
}

static void finish_receives(int count, struct receive *receives, MPI_Request *requests)
{
    MPI_Status statuses[MOST_MESSAGES];
    int indices[MOST_MESSAGES], done = 1, way = draw(&own, 3);
    for (int left = count; left > 0; left -= done) {
        nap();
        if (way == 0)
            MPI_Waitany(count, requests, indices, statuses);
        else
            (way == 1 ? MPI_Waitsome : MPI_Testsome)(count, requests, &done, indices, statuses);
        for (int i = 0; i < done; i++)
            receives[indices[i]].status = statuses[i];
    }
}

static void check_receive(struct receive *r, struct message *messages, int count, int me)
{
    int length;
    CHECK(r->source == MPI_ANY_SOURCE || r->source == r->status.MPI_SOURCE);
    for (struct message *m = messages; m < messages + count; m++) {
        if (m->is_taken || m->to != me || m->from != r->status.MPI_SOURCE || (r->tag != MPI_ANY_TAG && r->tag != m->tag))
            continue;
        m->is_taken = 1;
        MPI_Get_elements(&r->status, r->buffer.as.type, &length);
        CHECK_EQUAL(r->status.MPI_TAG, m->tag);
        CHECK_EQUAL(length, m->length);
        take_part(&r->buffer, 0, m->length, m->key);
        free_buffer(&r->buffer);
        return;
    }
    FAIL("rank %d has sent no further message with tag %d", r->status.MPI_SOURCE, r->status.MPI_TAG);
}

/* All receives of a round have the same wildcards, so however they match, each finds a message. */
static void exchange_messages(MPI_Comm comm, long round)
{
    struct message messages[MOST_MESSAGES];
    struct receive receives[MOST_MESSAGES];
    struct buffer sent[MOST_MESSAGES];
    MPI_Request sending[MOST_MESSAGES], receiving[MOST_MESSAGES];
    int me, ranks, longest = 0, expected = 0, sends = 0;
    int count = 1 + draw(&common, MOST_MESSAGES), any_source = draw(&common, 2), any_tag = draw(&common, 2);
    int probes = draw(&own, 4) == 0, sends_first = probes || draw(&own, 2);
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ranks);
    for (struct message *m = messages; m < messages + count; m++) {
        m->from = draw(&common, ranks);
        m->to = draw(&common, ranks);
        m->tag = round % TAG_RANGES * TAGS + draw(&common, TAGS);
        m->length = draw_length(LONGEST_MESSAGE);
        m->key = draw(&common, -1u), m->is_taken = 0;
        if (m->to != me)
            continue;
        longest = m->length > longest ? m->length : longest;
        int place = draw(&own, ++expected);
        if (place < expected - 1)
            receives[expected - 1] = receives[place];
        receives[place].source = any_source ? MPI_ANY_SOURCE : m->from;
        receives[place].tag = any_tag ? MPI_ANY_TAG : m->tag;
    }

    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; turn != sends_first && i < count; i++)
            if (messages[i].from == me)
                start_send(&messages[i], &sent[sends], comm, &sending[sends]), sends++;
        for (int i = 0; turn == sends_first && i < expected; i++) {
            struct receive *r = &receives[i];
            struct buffer *b = &r->buffer;
            MPI_Message probed;
            *b = make_buffer(draw_layout(&own, longest), 1);
            if (probes) {
                MPI_Mprobe(r->source, r->tag, comm, &probed, MPI_STATUS_IGNORE);
                MPI_Imrecv(lend(b), b->as.count, b->as.type, &probed, &receiving[i]);
            } else {
                MPI_Irecv(lend(b), b->as.count, b->as.type, r->source, r->tag, comm, &receiving[i]);
            }
        }
    }
    finish_receives(expected, receives, receiving);
    for (int i = 0; i < sends; i++) {
        nap();
        MPI_Wait(&sending[i], MPI_STATUS_IGNORE);
        if (sending[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&sending[i]);
        free_type(sent[i].as);
        free(reclaim(&sent[i]));
    }
    for (int i = 0; i < expected; i++)
        check_receive(&receives[i], messages, count, me);
    /* Such receives would take the next round's messages. */
    if (any_source && any_tag)
        MPI_Barrier(comm);
}
