/* A stand-in for CUDA's driver, libcuda.so.1, which is as strict as any reading of cuda.h allows.
 *
 * - The CPU and the kernel fault on a device address. Its bytes are in a memfd that is mapped elsewhere.
 * - A copy reads and writes only once its stream is waited for, or has been polled several times. Memory that is freed,
 *   closed or unregistered under a copy aborts the process.
 * - Contexts are per thread, a stream works only in its own, and a context that is left pushed aborts the exit.
 * - A graph is always being captured: only a thread in the relaxed mode may use a stream in a pushed context.
 * - Addresses are reused at once, and are the same in all processes.
 * - Only cuMemAlloc's memory has IPC. A mapping outlives its owner's cuMemFree, and blocks new ones of those addresses.
 * - A two-dimensional copy is refused if its pitch is large, or if it spans the chunks of a reserved range.
 *
 * The stand_in_ functions let a test count calls and make them fail. So do two variables: STAND_IN_REFUSES lists
 * functions that always fail, and with STAND_IN_QUERY_NEEDS_CONTEXT a thread without a context learns nothing. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, DEINITIALIZED = 4, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };
enum { ALREADY_MAPPED = 208, INVALID_HANDLE = 400, NOT_READY = 600, ALREADY_REGISTERED = 712, NOT_REGISTERED = 713 };
enum { NOT_SUPPORTED = 801, UNKNOWN = 999, RELAXED = 2 };
enum { DEVICES = 2, POLLS = 3, DEEPEST = 8, GRANULE = 2 << 20, MOST_PITCH = 1 << 21, MOST_FUNCTIONS = 64 };

#define SPACE ((uintptr_t)0x6000 << 32)
#define SPACE_BYTES ((size_t)64 << 30)

struct context {
    int device;
    uint64_t id;
};

enum kind { PLAIN, POOLED, RESERVED, OPENED, /* The CPU may touch the rest. */ MANAGED, PINNED, REGISTERED };

struct handle {
    uint64_t pid, descriptor, inode, start, len, unused[3];
};

struct range {
    uintptr_t start;
    size_t len;
    enum kind kind;
    char *bytes;
    struct context *context;
    uint64_t id;
    /* That by which it is exported, or was opened so many times. */
    struct handle handle;
    int opens, syncs_copies;
    /* For each granule of a reserved range: the id of what is mapped there, or zero. */
    uint64_t *granules;
    struct range *next;
};

struct copy {
    char *to, *from;
    size_t to_pitch, from_pitch, width, height;
    struct range *ranges[2];
    struct copy *next;
};

struct stream {
    struct context *context;
    uint64_t context_id;
    struct copy *first, **end;
    int polls;
    struct stream *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int state = NOT_INITIALIZED;
static uint64_t last_id;
static long pushed;
static struct context contexts[DEVICES];
/* In the order of their addresses. */
static struct range *ranges;
static struct stream *streams;
static __thread struct context *stack[DEEPEST];
static __thread int depth, capture_mode;

static struct function {
    const char *name;
    long calls, passes, failures;
} functions[MOST_FUNCTIONS];

static void breach(const char *what)
{
    fprintf(stderr, "the stand-in for libcuda.so.1: %s\n", what);
    abort();
}

static struct function *function_named(const char *name)
{
    struct function *f = functions;
    while (f->name && strcmp(f->name, name))
        f++;
    if (!f->name) {
        const char *refused = getenv("STAND_IN_REFUSES");
        *f = (struct function){strdup(name), .failures = refused && strstr(refused, name) ? -1 : 0};
    }
    return f;
}

static int admit(const char *name, int needs_context)
{
    struct function *f = function_named(name);
    f->calls++;
    if (state || (needs_context && !stack[depth]))
        return state ? state : INVALID_CONTEXT;
    return f->failures && f->passes-- <= 0 ? (f->failures--, UNKNOWN) : 0;
}

static void unlock(int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

#define LOCKED __attribute__((cleanup(unlock))) int held = pthread_mutex_lock(&lock)
#define BEGIN(needs_context)                      \
    LOCKED;                                       \
    int refusal = admit(__func__, needs_context); \
    if (refusal)                                  \
    return refusal

/* ---- For tests ---- */

/* The calls so far of the functions whose names begin so. */
long stand_in_calls(const char *prefix)
{
    LOCKED;
    long calls = 0;
    for (struct function *f = functions; f->name; f++)
        calls += strncmp(f->name, prefix, strlen(prefix)) ? 0 : f->calls;
    return calls;
}

/* After so many passes, a function fails so many times. With -1 it does for good. */
void stand_in_fail(const char *name, long passes, long failures)
{
    LOCKED;
    function_named(name)->passes = passes;
    function_named(name)->failures = failures;
}

static long bytes_of(enum kind kind)
{
    LOCKED;
    long bytes = 0;
    for (struct range *r = ranges; r; r = r->next)
        bytes += r->kind == kind ? r->len : 0;
    return bytes;
}

long stand_in_opened_bytes(void) { return bytes_of(OPENED); }
long stand_in_registered_bytes(void) { return bytes_of(REGISTERED); }

/* ---- Memory ---- */

static int is_on_device(uintptr_t address) { return address - SPACE < SPACE_BYTES; }

static struct range *range_at(uintptr_t address)
{
    struct range *r = ranges;
    while (r && address - r->start >= r->len)
        r = r->next;
    return r;
}

/* For a stand-in NIC: where the byte at a device address really is, and its allocation's id and device. Null for any other
 * address, and for memory that has not been prepared for RDMA. */
char *stand_in_peer_memory(uintptr_t address, uint64_t *id, int *device)
{
    LOCKED;
    struct range *r = range_at(address);
    if (!r || r->kind != PLAIN || !r->syncs_copies)
        return NULL;
    return *id = r->id, *device = r->context->device, r->bytes + (address - r->start);
}

int stand_in_is_on_device(uintptr_t address) { return is_on_device(address); }

static struct range *add_range(enum kind kind, uintptr_t start, size_t len, char *bytes)
{
    struct range **place = &ranges, *r = malloc(sizeof *r);
    while (*place && (*place)->start < start)
        place = &(*place)->next;
    *r = (struct range){start, len, kind, bytes, stack[depth], ++last_id, .next = *place};
    return *place = r;
}

/* Takes the lowest addresses that are free. Mappings of other processes' memory have the upper half. */
static struct range *add_device_range(enum kind kind, size_t len, int descriptor)
{
    uintptr_t start = kind == OPENED ? SPACE + SPACE_BYTES / 2 : SPACE, unit = kind == RESERVED ? GRANULE : 512;
    for (struct range *r = ranges; r && r->start < start + len; r = r->next)
        if (r->start + r->len > start)
            start = (r->start + r->len + unit - 1) / unit * unit;
    int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    char *bytes = mmap(NULL, len, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    if (bytes == MAP_FAILED)
        breach("it is out of memory");
    return add_range(kind, start, len, bytes);
}

static void check_unused(struct range *r)
{
    for (struct stream *s = streams; s; s = s->next)
        for (struct copy *c = s->first; c; c = c->next)
            if (c->ranges[0] == r || c->ranges[1] == r)
                breach("memory was freed, closed or unregistered under a copy");
}

static int remove_range(struct range *r)
{
    struct range **place = &ranges;
    check_unused(r);
    while (*place != r)
        place = &(*place)->next;
    *place = r->next;
    if (r->kind != REGISTERED)
        munmap(r->bytes, r->len);
    if (r->kind == PLAIN)
        close(r->handle.descriptor);
    free(r->granules);
    free(r);
    return 0;
}

/* `kinds` has a bit for each that may begin at the address. */
static int remove_at(uintptr_t start, unsigned kinds, int refusal)
{
    struct range *r = range_at(start);
    return r && r->start == start && kinds >> r->kind & 1 ? remove_range(r) : refusal;
}

static void *add_host_range(enum kind kind, size_t len)
{
    char *bytes = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return add_range(kind, (uintptr_t)bytes, len, bytes)->bytes;
}

int cuMemAlloc_v2(uintptr_t *start, size_t len)
{
    BEGIN(1);
    struct stat file;
    int descriptor = len ? memfd_create("gpu", MFD_CLOEXEC) : -1;
    if (descriptor < 0 || ftruncate(descriptor, len) || fstat(descriptor, &file))
        return INVALID_VALUE;
    struct range *r = add_device_range(PLAIN, len, descriptor);
    r->handle = (struct handle){getpid(), descriptor, file.st_ino, r->start, len, {0}};
    return *start = r->start, 0;
}

int cuMemAllocAsync(uintptr_t *start, size_t len, struct stream *stream)
{
    BEGIN(1);
    return stream && len ? (*start = add_device_range(POOLED, len, -1)->start, 0) : INVALID_VALUE;
}

int cuMemAllocManaged(void **start, size_t len, unsigned flags)
{
    BEGIN(1);
    return flags == 1 ? (*start = add_host_range(MANAGED, len), 0) : INVALID_VALUE;
}

int cuMemHostAlloc(void **start, size_t len, unsigned flags)
{
    BEGIN(1);
    return flags < 8 ? (*start = add_host_range(PINNED, len), 0) : INVALID_VALUE;
}

int cuMemFree_v2(uintptr_t start)
{
    BEGIN(1);
    return remove_at(start, 1 << PLAIN | 1 << POOLED | 1 << MANAGED, INVALID_VALUE);
}

int cuMemFreeHost(uintptr_t start)
{
    BEGIN(1);
    return remove_at(start, 1 << PINNED, INVALID_VALUE);
}

int cuMemHostRegister_v2(char *start, size_t len, unsigned flags)
{
    BEGIN(1);
    if (is_on_device((uintptr_t)start) || flags > 15)
        return INVALID_VALUE;
    for (struct range *r = ranges; r; r = r->next)
        if (r->start < (uintptr_t)start + len && (uintptr_t)start < r->start + r->len)
            return ALREADY_REGISTERED;
    return add_range(REGISTERED, (uintptr_t)start, len, start), 0;
}

int cuMemHostUnregister(uintptr_t start)
{
    BEGIN(1);
    return remove_at(start, 1 << REGISTERED, NOT_REGISTERED);
}

int cuMemAddressReserve(uintptr_t *start, size_t len, size_t alignment, uintptr_t wish, uint64_t flags)
{
    BEGIN(0);
    if (len % GRANULE || alignment || wish || flags)
        return INVALID_VALUE;
    struct range *r = add_device_range(RESERVED, len, -1);
    r->granules = calloc(len / GRANULE, sizeof *r->granules);
    return *start = r->start, 0;
}

int cuMemAddressFree(uintptr_t start, size_t len)
{
    BEGIN(0);
    return len ? remove_at(start, 1 << RESERVED, INVALID_VALUE) : INVALID_VALUE;
}

int cuMemCreate(uint64_t *handle, size_t len, const void *properties, uint64_t flags)
{
    BEGIN(0);
    return len % GRANULE || !properties || flags ? INVALID_VALUE : (*handle = ++last_id, 0);
}

int cuMemRelease(uint64_t handle)
{
    BEGIN(0);
    return handle ? 0 : INVALID_VALUE;
}

static int set_granules(uintptr_t start, size_t len, uint64_t id)
{
    struct range *r = range_at(start);
    if (!r || r->kind != RESERVED || (start | len) % GRANULE || start + len > r->start + r->len)
        return INVALID_VALUE;
    check_unused(r);
    for (size_t at = start - r->start; at < start - r->start + len; at += GRANULE)
        r->granules[at / GRANULE] = id;
    return 0;
}

int cuMemMap(uintptr_t start, size_t len, size_t offset, uint64_t handle, uint64_t flags)
{
    BEGIN(0);
    return offset || flags ? INVALID_VALUE : set_granules(start, len, handle);
}

int cuMemUnmap(uintptr_t start, size_t len)
{
    BEGIN(0);
    return set_granules(start, len, 0);
}

int cuMemSetAccess(uintptr_t start, size_t len, const void *descriptions, size_t count)
{
    BEGIN(0);
    return range_at(start) && len && descriptions && count ? 0 : INVALID_VALUE;
}

int cuPointerGetAttributes(unsigned count, const int *attributes, void **values, uintptr_t address)
{
    BEGIN(getenv("STAND_IN_QUERY_NEEDS_CONTEXT") != NULL);
    struct range *found = range_at(address), r = found ? *found : (struct range){.kind = REGISTERED};
    for (unsigned i = 0; i < count; i++) {
        void *value = values[i];
        switch (attributes[i]) {
        case 1: *(void **)value = r.kind == POOLED || r.kind == RESERVED ? NULL : r.context; break;
        case 2: *(unsigned *)value = !found ? 0 : r.kind <= MANAGED ? 2 : 1; break;
        case 7: *(uint64_t *)value = r.kind == RESERVED ? r.granules[(address - r.start) / GRANULE] : r.id; break;
        case 8: *(unsigned *)value = r.kind == MANAGED; break;
        case 9: *(int *)value = found ? r.context->device : -2; break;
        case 10: *(unsigned char *)value = r.kind == PLAIN; break;
        case 11: *(uintptr_t *)value = r.start; break;
        case 12: *(size_t *)value = r.len; break;
        default: return INVALID_VALUE;
        }
    }
    return 0;
}

int cuPointerSetAttribute(const unsigned *value, int attribute, uintptr_t address)
{
    BEGIN(1);
    struct range *r = range_at(address);
    return r && r->kind == PLAIN && attribute == 6 ? (r->syncs_copies = *value, 0) : INVALID_VALUE;
}

/* ---- IPC ---- */

int cuIpcGetMemHandle(struct handle *handle, uintptr_t address)
{
    BEGIN(1);
    struct range *r = range_at(address);
    return r && r->kind == PLAIN ? (*handle = r->handle, 0) : INVALID_VALUE;
}

int cuIpcOpenMemHandle_v2(uintptr_t *start, struct handle handle, unsigned flags)
{
    BEGIN(1);
    char path[64];
    struct stat file;
    if (flags != 1 || handle.pid == (uint64_t)getpid())
        return flags != 1 ? INVALID_VALUE : INVALID_CONTEXT;
    for (struct range *r = ranges; r; r = r->next) {
        if (r->kind != OPENED || r->handle.pid != handle.pid || r->context != stack[depth])
            continue;
        if (r->handle.inode == handle.inode)
            return r->opens++, *start = r->start, 0;
        if (r->handle.start < handle.start + handle.len && handle.start < r->handle.start + r->len)
            return ALREADY_MAPPED;
    }
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)handle.pid, (int)handle.descriptor);
    int descriptor = open(path, O_RDWR);
    if (descriptor < 0 || fstat(descriptor, &file) || file.st_ino != handle.inode)
        breach("a handle was opened after its memory had been freed");
    struct range *r = add_device_range(OPENED, handle.len, descriptor);
    r->handle = handle, r->opens = 1;
    return *start = r->start, close(descriptor);
}

int cuIpcCloseMemHandle(uintptr_t start)
{
    BEGIN(1);
    struct range *r = range_at(start);
    if (!r || r->kind != OPENED || r->start != start || r->context != stack[depth])
        breach("something was closed that this context has not opened");
    return --r->opens ? 0 : remove_range(r);
}

/* ---- Streams and copies ---- */

static int check_stream(struct stream *s)
{
    if (s && s->context_id != s->context->id)
        breach("a stream was used after its context had been reset");
    if (depth && capture_mode != RELAXED)
        breach("a stream was used in a mode that spoils the capture of a graph");
    return !s ? NOT_SUPPORTED : s->context == stack[depth] ? 0 : INVALID_HANDLE;
}

/* Where so many bytes really are, unless they pass the end of their allocation. */
static char *resolve(uintptr_t address, size_t len, struct range **found)
{
    struct range *r = *found = range_at(address);
    if (!r || address + len > r->start + r->len)
        return r || is_on_device(address) ? NULL : (char *)address;
    for (size_t at = address - r->start; r->granules && at < address - r->start + len; at += GRANULE - at % GRANULE)
        if (!r->granules[at / GRANULE])
            breach("a copy has touched addresses where nothing is mapped");
    return r->bytes + (address - r->start);
}

static int enqueue(struct stream *s, uintptr_t to, uintptr_t from, struct copy c)
{
    if (check_stream(s))
        return check_stream(s);
    c.to = resolve(to, (c.height - 1) * c.to_pitch + c.width, &c.ranges[0]);
    c.from = resolve(from, (c.height - 1) * c.from_pitch + c.width, &c.ranges[1]);
    if (!c.to || !c.from)
        return INVALID_VALUE;
    *s->end = memcpy(malloc(sizeof c), &c, sizeof c);
    s->end = &(*s->end)->next;
    return 0;
}

static int land(struct stream *s)
{
    for (struct copy *c; (c = s->first); s->first = c->next, free(c))
        for (size_t row = 0; row < c->height; row++)
            memcpy(c->to + row * c->to_pitch, c->from + row * c->from_pitch, c->width);
    s->end = &s->first, s->polls = 0;
    return 0;
}

int cuStreamCreate(struct stream **made, unsigned flags)
{
    BEGIN(1);
    if (flags != 1)
        breach("a stream would wait for the program's default one");
    struct stream *s = *made = malloc(sizeof *s);
    *s = (struct stream){stack[depth], stack[depth]->id, .end = &s->first, .next = streams};
    return streams = s, 0;
}

/* Copies land even if this fails, as those before a fault would. */
int cuStreamSynchronize(struct stream *s)
{
    LOCKED;
    int refusal = admit(__func__, 1);
    return refusal && refusal != UNKNOWN ? refusal : check_stream(s) ? check_stream(s) : (land(s), refusal);
}

int cuStreamQuery(struct stream *s)
{
    LOCKED;
    int refusal = admit(__func__, 1);
    if ((refusal && refusal != UNKNOWN) || check_stream(s))
        return refusal ? refusal : check_stream(s);
    return !refusal && s->first && ++s->polls <= POLLS ? NOT_READY : (land(s), refusal);
}

int cuMemcpyAsync(uintptr_t to, uintptr_t from, size_t len, struct stream *s)
{
    BEGIN(1);
    return len ? enqueue(s, to, from, (struct copy){.width = len, .height = 1}) : 0;
}

struct side {
    size_t x, y;
    unsigned type;
    uintptr_t host, device, array;
    size_t pitch;
};

struct rows {
    struct side from, to;
    size_t width, height;
};

/* Zero if the side is refused. */
static uintptr_t first_row(const struct side *side, const struct rows *rows)
{
    uintptr_t start = (side->type == 1 ? side->host : side->device) + side->y * side->pitch + side->x;
    uintptr_t last = start + (rows->height - 1) * side->pitch + rows->width - 1;
    struct range *r = range_at(start);
    int fits = side->pitch >= rows->width + side->x && side->pitch <= MOST_PITCH;
    int spans_chunks = r && r->kind == RESERVED && start / GRANULE != last / GRANULE;
    return fits && !spans_chunks && side->type == 1u + is_on_device(start) ? start : 0;
}

int cuMemcpy2DAsync_v2(const struct rows *rows, struct stream *s)
{
    BEGIN(1);
    struct copy c = {.to_pitch = rows->to.pitch, rows->from.pitch, rows->width, rows->height};
    uintptr_t to = first_row(&rows->to, rows), from = first_row(&rows->from, rows);
    return to && from ? enqueue(s, to, from, c) : INVALID_VALUE;
}

int cuMemcpyBatchAsync(uintptr_t *to, uintptr_t *from, size_t *lens, size_t count, const unsigned *attributes,
                       size_t *firsts, size_t sets, size_t *failed, struct stream *s)
{
    BEGIN(1);
    *failed = SIZE_MAX;
    if (sets != 1 || firsts[0] || attributes[0] != 1 || attributes[5] || !count)
        return INVALID_VALUE;
    for (size_t i = count; i-- && !refusal;)
        if ((refusal = enqueue(s, to[i], from[i], (struct copy){.width = lens[i], .height = 1})))
            *failed = i;
    return refusal;
}

/* ---- The driver, devices and contexts ---- */

static void end(void)
{
    LOCKED;
    if (pushed)
        breach("a context was left pushed");
    state = DEINITIALIZED;
}

int cuInit(unsigned flags)
{
    LOCKED;
    function_named(__func__)->calls++;
    if (flags || state != NOT_INITIALIZED)
        return flags ? INVALID_VALUE : state;
    if (mmap((void *)SPACE, SPACE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != (void *)SPACE)
        breach("its addresses are taken");
    for (int device = 0; device < DEVICES; device++)
        contexts[device] = (struct context){device, ++last_id};
    return state = atexit(end);
}

int cuGetErrorString(int code, const char **text)
{
    *text = code == UNKNOWN ? "unknown error" : code == INVALID_VALUE ? "invalid argument" : NULL;
    return *text ? 0 : INVALID_VALUE;
}

int cuDriverGetVersion(int *version)
{
    return *version = 12090, 0;
}

int cuDeviceGetCount(int *count)
{
    BEGIN(0);
    return *count = DEVICES, 0;
}

int cuDeviceGet(int *device, int ordinal)
{
    BEGIN(0);
    return ordinal >= 0 && ordinal < DEVICES ? (*device = ordinal, 0) : INVALID_DEVICE;
}

int cuDevicePrimaryCtxRetain(struct context **context, int device)
{
    BEGIN(0);
    return device >= 0 && device < DEVICES ? (*context = &contexts[device], 0) : INVALID_DEVICE;
}

/* The handle stays, but all that the context had is gone. */
int cuDevicePrimaryCtxReset_v2(int device)
{
    BEGIN(0);
    for (struct range *r = ranges, *next; r; r = next)
        if (next = r->next, r->context == &contexts[device])
            remove_range(r);
    return contexts[device].id = ++last_id, 0;
}

int cuCtxGetId(struct context *context, uint64_t *id)
{
    BEGIN(!context);
    return *id = (context ? context : stack[depth])->id, 0;
}

int cuCtxSetCurrent(struct context *context)
{
    BEGIN(0);
    return stack[depth] = context, 0;
}

int cuCtxPushCurrent_v2(struct context *context)
{
    BEGIN(0);
    if (depth + 1 == DEEPEST)
        breach("contexts are pushed and not popped");
    return context ? (stack[++depth] = context, pushed++, 0) : INVALID_CONTEXT;
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    int wanted = *mode;
    return *mode = capture_mode, capture_mode = wanted, 0;
}

int cuCtxPopCurrent_v2(struct context **context)
{
    BEGIN(1);
    if (!depth)
        breach("the program's own context was popped");
    if (depth == 1 && capture_mode)
        breach("the thread's capture mode was not put back");
    return *context = stack[depth--], pushed--, 0;
}
