/* Memory of every kind from CUDA's driver, or from its stand-in, with no toolkit. Until the driver is started there is only
 * host memory. */
#ifndef DRIVER_H
#define DRIVER_H

#include <dlfcn.h>
#include <stdint.h>

#include "check.h"

enum memory { IN_HOST, IN_DEVICE, IN_POOL, IN_CHUNKS, IN_MANAGED, IN_PINNED, MEMORIES };
enum { CHUNK_BYTES = 2 << 20 };

static struct {
    void *library, *stream;
    int device;
} driver;

static inline void *driver_function(const char *name)
{
    void *function = dlsym(driver.library, name);
    if (!function)
        FAIL("the driver has no %s", name);
    return function;
}

/* CU(name, (parameter types), arguments...) calls the driver, which must succeed. */
#define CU(name, types, ...) CHECK_EQUAL(((int(*) types)driver_function(#name))(__VA_ARGS__), 0)

static inline void load_driver(void)
{
    if (!(driver.library = dlopen("libcuda.so.1", RTLD_NOW)))
        FAIL("%s", dlerror());
}

/* Makes one of the devices the thread's own. */
static inline void start_driver(int number)
{
    int devices;
    void *context;
    load_driver();
    CU(cuInit, (unsigned), 0);
    CU(cuDeviceGetCount, (int *), &devices);
    CU(cuDeviceGet, (int *, int), &driver.device, number % devices);
    CU(cuDevicePrimaryCtxRetain, (void **, int), &context, driver.device);
    CU(cuCtxSetCurrent, (void *), context);
    CU(cuStreamCreate, (void **, unsigned), &driver.stream, 1);
}

/* Waits for our stream alone, so that a copy which MPI left unfinished shows as a wrong result. */
static inline void copy_memory(void *to, const void *from, size_t bytes)
{
    if (!driver.stream) {
        memcpy(to, from, bytes);
        return;
    }
    CU(cuMemcpyAsync, (void *, const void *, size_t, void *), to, from, bytes, driver.stream);
    CU(cuStreamSynchronize, (void *), driver.stream);
}

struct block {
    enum memory memory;
    size_t bytes;
    char *start;
};

/* As PyTorch's expandable segments: one range of addresses over several chunks. */
static inline char *map_chunks(size_t bytes)
{
    struct { int type, handle_types, location[2]; uint64_t rest[2]; } chunk = {1, 0, {1, driver.device}, {0}};
    struct { int location[2], flags; } access = {{1, driver.device}, 3};
    char *start;
    CU(cuMemAddressReserve, (char **, size_t, size_t, void *, uint64_t), &start, bytes, 0, NULL, 0);
    for (size_t at = 0; at < bytes; at += CHUNK_BYTES) {
        uint64_t handle;
        CU(cuMemCreate, (uint64_t *, size_t, void *, uint64_t), &handle, CHUNK_BYTES, &chunk, 0);
        CU(cuMemMap, (void *, size_t, size_t, uint64_t, uint64_t), start + at, CHUNK_BYTES, 0, handle, 0);
        CU(cuMemRelease, (uint64_t), handle);
    }
    CU(cuMemSetAccess, (void *, size_t, void *, size_t), start, bytes, &access, 1);
    return start;
}

static inline struct block get_block(enum memory memory, size_t bytes)
{
    struct block b = {driver.stream ? memory : IN_HOST, bytes, NULL};
    switch (b.memory) {
    case IN_DEVICE: CU(cuMemAlloc_v2, (char **, size_t), &b.start, bytes); break;
    case IN_POOL: CU(cuMemAllocAsync, (char **, size_t, void *), &b.start, bytes, driver.stream); break;
    case IN_CHUNKS: b.start = map_chunks(b.bytes = (bytes / CHUNK_BYTES + 1) * CHUNK_BYTES); break;
    case IN_MANAGED: CU(cuMemAllocManaged, (char **, size_t, unsigned), &b.start, bytes, 1); break;
    case IN_PINNED: CU(cuMemHostAlloc, (char **, size_t, unsigned), &b.start, bytes, 0); break;
    default: b.start = malloc(bytes);
    }
    return b;
}

/* A block with a copy of host memory. */
static inline struct block block_of(enum memory memory, const void *data, size_t bytes)
{
    struct block b = get_block(memory, bytes);
    copy_memory(b.start, data, bytes);
    return b;
}

static inline void free_block(struct block b)
{
    switch (b.memory) {
    case IN_HOST: free(b.start); break;
    case IN_PINNED: CU(cuMemFreeHost, (void *), b.start); break;
    case IN_CHUNKS:
        for (size_t at = 0; at < b.bytes; at += CHUNK_BYTES)
            CU(cuMemUnmap, (void *, size_t), b.start + at, CHUNK_BYTES);
        CU(cuMemAddressFree, (void *, size_t), b.start, b.bytes);
        break;
    default: CU(cuMemFree_v2, (void *), b.start);
    }
}

/* Only the stand-in has these. */
#define DRIVER_CALLS(prefix) ((long (*)(const char *))driver_function("stand_in_calls"))(prefix)
#define DRIVER_BYTES(kind) ((long (*)(void))driver_function("stand_in_" #kind "_bytes"))()
#define DRIVER_FAILS(name, passes, failures) \
    ((void (*)(const char *, long, long))driver_function("stand_in_fail"))(name, passes, failures)

#endif
