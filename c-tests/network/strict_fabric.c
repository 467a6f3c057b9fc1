/* A libfabric that passes everything to the real one, but makes the demands of verbs, efa and cxi and enforces them:
 * FI_MR_LOCAL, FI_MR_VIRT_ADDR, FI_MR_PROV_KEY, FI_MR_ENDPOINT and FI_CONTEXT2. A breach ends the process.
 *
 * With STRICT_FABRIC_SHUFFLE=SEED it also gives completions in a random order. With STRICT_FABRIC_BARE=1 it has no
 * wait descriptor, injects nothing, and moves at most 8 KiB in one operation, as efa's direct path does.
 *
 * It can also play other libraries and devices:
 *
 *     STRICT_FABRIC_MINOR=N        the version is 1.N
 *     STRICT_FABRIC_PROVIDER=NAME  the provider has that name; the descriptor of psm2 and psm3 never fires
 *     STRICT_FABRIC_UNSHARED=1     the device has no shared receive queues
 *     STRICT_FABRIC_PINNED=BYTES   no more can be registered at a time
 *     STRICT_FABRIC_CONNECTING=MS  no send is taken until so long after the first was tried
 *     STRICT_FABRIC_HMEM=on        it has FI_HMEM for the stand-in of CUDA's driver; with `refused` it registers none of that
 *     STRICT_FABRIC_LATE=1         each write is held for a while, so that later frames overtake it
 *
 * strict_cache.c adds a cache of registrations, and strict_faults.c lets a program ask for faults.
 *
 * It serves one endpoint, from one thread at a time, and works by replacing the objects' tables of functions. */
#define _GNU_SOURCE
#include "strict_fabric.h"

#include <dlfcn.h>
#include <limits.h>
#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <time.h>

#define REAL(name, version) ((typeof(&name))dlvsym(real_library(), #name, "FABRIC_" version))

enum {
    MR_MODES = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT | FI_MR_ALLOCATED,
    /* A key holds its region's address, so that a reader can turn a virtual address into the real provider's offset. */
    ADDRESS_BITS = 48,
    MOST_OPERATIONS = 1024,
    BARE_BYTES = 8192,
    SCRIBBLE = 0xa5,
    LATE_NANOSECONDS = 2000000,
};

struct region {
    struct fid_mr fid;
    struct fid_domain *domain;
    const char *start;
    size_t len;
    uint64_t access;
    bool is_bound;
    struct fid_mr *enabled;
    int operations;
    /* Where the real provider finds the bytes, and if those are a GPU's, the id of their allocation. */
    const char *bytes;
    uint64_t allocation;
    struct region *next;
};

static struct region *regions;
static struct { void *context; struct region *region; } pending[MOST_OPERATIONS];
static int pending_count;
static struct fi_cq_msg_entry held[MOST_OPERATIONS];
static int held_count;
/* The contexts of the sends that are to fail together, and of one whose completion is kept back. */
static void *failed[MOST_OPERATIONS], *endless;
static int failed_count;
static bool is_bare, shuffles, has_hmem;
static unsigned seed;
static struct records records;
static char *real_provider;

/* The writes that the real provider has yet to get, oldest first. */
static struct write {
    struct fid_ep *ep;
    struct iovec local;
    struct fi_rma_iov remote;
    fi_addr_t to;
    void *context;
    long long due;
} writes[MOST_OPERATIONS];
static int write_count;

/* The real provider's tables, and ours. */
static struct tables {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops_mr mr;
    struct fi_ops_cq cq;
    struct fi_ops_msg msg;
    struct fi_ops_rma rma;
} real, ours;

#define REPLACE(pointer, table) (real.table = ours.table = *(pointer), (pointer) = &ours.table)

static void *real_library(void)
{
    static void *library;
    if (!library) {
        const char *shuffle = getenv("STRICT_FABRIC_SHUFFLE");
        shuffles = shuffle;
        seed = shuffle ? atoi(shuffle) : 0;
        is_bare = getenv("STRICT_FABRIC_BARE");
        library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_DEEPBIND);
        REQUIRE(library, "the real libfabric cannot be loaded");
    }
    return library;
}

const struct records *strict_records(void)
{
    return &records;
}

static long number_in(const char *variable, long otherwise)
{
    return getenv(variable) ? atol(getenv(variable)) : otherwise;
}

/* Memory regions */

static int region_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
    REQUIRE(other->fclass == FI_CLASS_EP && !flags, "a region is bound to something other than an endpoint");
    ((struct region *)fid)->is_bound = true;
    return 0;
}

static int region_control(struct fid *fid, int command, void *argument)
{
    static uint64_t serial;
    struct region *region = (struct region *)fid;
    REQUIRE(command == FI_ENABLE && !argument && region->is_bound, "a region is enabled before it is bound");
    region->fid.key = ++serial << ADDRESS_BITS | (uintptr_t)region->start;
    region->fid.mem_desc = region;
    return real.mr.reg(&region->domain->fid, region->bytes, region->len, region->access, 0, region->fid.key, 0,
                       &region->enabled, NULL);
}

static int region_close(struct fid *fid)
{
    struct region *region = (struct region *)fid, **link = &regions;
    REQUIRE(!region->operations, "a region is closed under an operation");
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    records.registered_bytes -= region->len;
    int status = region->enabled ? fi_close(&region->enabled->fid) : 0;
    free(region);
    return status;
}

/* A function of the stand-in for CUDA's driver, if that is loaded. */
static void *of_gpu(const char *name)
{
    void *library = getenv("STRICT_FABRIC_HMEM") ? dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) : NULL;
    return library ? dlsym(library, name) : NULL;
}

static char *gpu_bytes(const void *address, uint64_t *allocation, int *device)
{
    return ((char *(*)(const void *, uint64_t *, int *))of_gpu("stand_in_peer_memory"))(address, allocation, device);
}

static int add_region(struct fid *domain, const void *start, size_t len, uint64_t access, uint64_t offset, uint64_t flags,
                      struct fid_mr **mr, void *context)
{
    static struct fi_ops ops = {sizeof ops, .close = region_close, .bind = region_bind, .control = region_control};
    REQUIRE(!offset && !flags, "a region has an offset or flags");
    if (records.registered_bytes + (long)len > number_in("STRICT_FABRIC_PINNED", LONG_MAX))
        return -FI_ENOMEM;
    records.registrations++;
    records.registered_bytes += len;
    cache_register(start, len);
    struct region *region = malloc(sizeof *region);
    *region = (struct region){{{FI_CLASS_MR, context, &ops}, NULL, FI_KEY_NOTAVAIL}, (struct fid_domain *)domain,
                              start, len, access, .bytes = start, .next = regions};
    regions = region;
    *mr = &region->fid;
    return 0;
}

static int mr_reg(struct fid *domain, const void *start, size_t len, uint64_t access, uint64_t offset, uint64_t key,
                  uint64_t flags, struct fid_mr **mr, void *context)
{
    int (*is_on_gpu)(const void *) = of_gpu("stand_in_is_on_device");
    (void)key;
    REQUIRE(!is_on_gpu || !is_on_gpu(start), "a GPU's memory is registered as the host's");
    return add_region(domain, start, len, access, offset, flags, mr, context);
}

static int mr_regattr(struct fid *domain, const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr)
{
    uint64_t allocation, of_last = 0;
    int device;
    REQUIRE(has_hmem && attr->iface == FI_HMEM_CUDA && attr->iov_count == 1, "a region needs FI_HMEM, and has to be CUDA's");
    const char *start = attr->mr_iov->iov_base, *bytes = gpu_bytes(start, &allocation, &device);
    gpu_bytes(start + attr->mr_iov->iov_len - 1, &of_last, &device);
    REQUIRE(bytes && of_last == allocation && device == attr->device.cuda, "a region is not in one allocation of its device");
    if (!strcmp(getenv("STRICT_FABRIC_HMEM"), "refused"))
        return -FI_EFAULT;
    int status = add_region(domain, start, attr->mr_iov->iov_len, attr->access, attr->offset, flags, mr, attr->context);
    if (!status)
        regions->bytes = bytes, regions->allocation = allocation;
    return status;
}

/* Operations */

static void begin(const void *buffer, size_t len, void *descriptor, uint64_t access, void *context)
{
    struct region *region = regions;
    while (region && region != descriptor)
        region = region->next;
    REQUIRE(region && region->enabled, "a buffer has no descriptor of an enabled region");
    REQUIRE((const char *)buffer >= region->start && (const char *)buffer + len <= region->start + region->len,
            "a buffer lies outside its region");
    REQUIRE(region->access & access, "a region lacks the access that an operation needs");
    REQUIRE(!is_bare || len <= BARE_BYTES, "an operation is too long");
    REQUIRE(context, "an operation has no context");
    for (int i = 0; i < pending_count; i++)
        REQUIRE(labs((char *)pending[i].context - (char *)context) >= (long)sizeof(struct fi_context2),
                "two operations share a context");
    REQUIRE(pending_count < MOST_OPERATIONS, "there are too many operations");
    memset(context, SCRIBBLE, sizeof(struct fi_context2));
    region->operations++;
    pending[pending_count].context = context;
    pending[pending_count++].region = region;
}

static void end(void *context)
{
    for (int i = 0; i < pending_count; i++) {
        if (pending[i].context != context)
            continue;
        for (size_t at = 0; at < sizeof(struct fi_context2); at++)
            REQUIRE(((unsigned char *)context)[at] == SCRIBBLE, "a context was changed under its operation");
        pending[i].region->operations--;
        pending[i] = pending[--pending_count];
        return;
    }
}

static ssize_t posted(ssize_t status, void *context)
{
    if (status)
        end(context);
    return status;
}

static ssize_t ep_recv(struct fid_ep *ep, void *buffer, size_t len, void *descriptor, fi_addr_t from, void *context)
{
    begin(buffer, len, descriptor, FI_RECV, context);
    return posted(real.msg.recv(ep, buffer, len, NULL, from, context), context);
}

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static bool is_connecting(void)
{
    static long long first;
    first = first ? first : now();
    return now() - first < number_in("STRICT_FABRIC_CONNECTING", 0) * 1000000;
}

static ssize_t ep_inject(struct fid_ep *ep, const void *buffer, size_t len, fi_addr_t to)
{
    return is_connecting() ? -FI_EAGAIN : real.msg.inject(ep, buffer, len, to);
}

static ssize_t ep_send(struct fid_ep *ep, const void *buffer, size_t len, void *descriptor, fi_addr_t to, void *context)
{
    if (is_connecting())
        return -FI_EAGAIN;
    begin(buffer, len, descriptor, FI_SEND, context);
    if (strikes(LOST_FRAME)) {
        held[held_count++] = (struct fi_cq_msg_entry){context, FI_SEND | FI_MSG, 0};
        return 0;
    }
    if (strikes(FAILED_SEND)) {
        failed[failed_count++] = context;
        return 0;
    }
    ssize_t status = real.msg.send(ep, buffer, len, NULL, to, context);
    if (!status && strikes(ENDLESS_SEND))
        endless = context;
    return posted(status, context);
}

static uint64_t offset_of(uint64_t address, uint64_t key)
{
    uint64_t start = key & ((1ULL << ADDRESS_BITS) - 1);
    REQUIRE(key != FI_KEY_NOTAVAIL, "a key was taken before its region was enabled");
    REQUIRE(address >= start, "a remote address is not a virtual one, or a key is not the provider's");
    return address - start;
}

static ssize_t ep_read(struct fid_ep *ep, void *buffer, size_t len, void *descriptor, fi_addr_t from, uint64_t address,
                       uint64_t key, void *context)
{
    uint64_t offset = offset_of(address, key);
    begin(buffer, len, descriptor, FI_READ, context);
    if (strikes(ENDLESS_READ))
        return 0;
    len -= strikes(SHORT_READ);
    if (((struct region *)descriptor)->allocation) {
        uint64_t allocation = 0;
        buffer = gpu_bytes(buffer, &allocation, &(int){0});
        REQUIRE(allocation == ((struct region *)descriptor)->allocation, "a region has outlived its GPU memory");
    }
    ssize_t status = real.rma.read(ep, buffer, len, NULL, from, offset, key, context);
    records.reads += !status;
    return posted(status, context);
}

static void post_writes(void)
{
    while (write_count && writes->due <= now()) {
        struct fi_msg_rma message = {&writes->local, NULL, 1, writes->to, &writes->remote, 1, writes->context, 0};
        ssize_t status = real.rma.writemsg(writes->ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
        if (status == -FI_EAGAIN)
            return;
        REQUIRE(!status, "the real provider refuses a write");
        memmove(writes, writes + 1, --write_count * sizeof *writes);
    }
}

static ssize_t ep_writemsg(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
    REQUIRE(flags == (FI_COMPLETION | FI_DELIVERY_COMPLETE), "a write may complete before its data is there");
    REQUIRE(message->iov_count == 1 && message->rma_iov_count == 1, "a write is scattered");
    struct fi_rma_iov remote = *message->rma_iov;
    remote.addr = offset_of(remote.addr, remote.key);
    begin(message->msg_iov->iov_base, message->msg_iov->iov_len, *message->desc, FI_WRITE, message->context);
    if (strikes(FAILED_WRITE)) {
        failed[failed_count++] = message->context;
        return 0;
    }
    long long due = now() + (getenv("STRICT_FABRIC_LATE") ? LATE_NANOSECONDS : 0);
    writes[write_count++] = (struct write){ep, *message->msg_iov, remote, message->addr, message->context, due};
    records.writes++;
    post_writes();
    return 0;
}

/* Completions */

static ssize_t cq_read(struct fid_cq *cq, void *entries, size_t room)
{
    if (failed_count && !is_armed(FAILED_SEND))
        return -FI_EAVAIL;
    post_writes();
    ssize_t count = real.cq.read(cq, held + held_count, MOST_OPERATIONS - held_count);
    if (count < 0 && (count != -FI_EAGAIN || !held_count))
        return count;
    held_count += count > 0 ? count : 0;
    if (shuffles && rand_r(&seed) % 4)
        return -FI_EAGAIN;
    size_t given = 0;
    while (given < room && held_count) {
        int chosen = shuffles ? rand_r(&seed) % held_count : 0;
        if (held[chosen].op_context != endless) {
            ((struct fi_cq_msg_entry *)entries)[given++] = held[chosen];
            end(held[chosen].op_context);
        }
        memmove(held + chosen, held + chosen + 1, (--held_count - chosen) * sizeof *held);
    }
    return given ? (ssize_t)given : -FI_EAGAIN;
}

static ssize_t cq_readerr(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags)
{
    if (failed_count && !is_armed(FAILED_SEND)) {
        entry->op_context = failed[0];
        entry->err = FI_ECONNRESET;
        end(failed[0]);
        memmove(failed, failed + 1, --failed_count * sizeof *failed);
        return 1;
    }
    ssize_t count = real.cq.readerr(cq, entry, flags);
    if (count > 0)
        end(entry->op_context);
    return count;
}

static int trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
    const char *provider = getenv("STRICT_FABRIC_PROVIDER");
    REQUIRE(!provider || strncmp(provider, "psm", 3), "a process would sleep on a descriptor that never fires");
    return held_count || write_count ? -FI_EAGAIN : real.fabric.trywait(fabric, fids, count);
}

/* Opening */

static int cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
    REQUIRE(attr->format == FI_CQ_FORMAT_MSG, "only FI_CQ_FORMAT_MSG is served");
    int status = is_bare && attr->wait_obj != FI_WAIT_NONE ? -FI_ENOSYS : real.domain.cq_open(domain, attr, cq, context);
    if (!status) {
        REPLACE((*cq)->ops, cq);
        ours.cq.read = cq_read;
        ours.cq.readerr = cq_readerr;
    }
    return status;
}

static int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context)
{
    records.addresses = attr->count;
    return real.domain.av_open(domain, attr, av, context);
}

static void rename_provider(struct fi_info *info, const char *name)
{
    free(info->fabric_attr->prov_name);
    info->fabric_attr->prov_name = strdup(name);
}

/* What the real provider is given: it demands nothing. */
static struct fi_info *lenient(const struct fi_info *strict)
{
    struct fi_info *info = fi_dupinfo(strict);
    info->mode = info->tx_attr->mode = info->rx_attr->mode = info->domain_attr->mr_mode = 0;
    info->caps &= ~FI_HMEM;
    if (real_provider)
        rename_provider(info, real_provider);
    return info;
}

static int endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
    records.universe = number_in("FI_UNIVERSE_SIZE", -1);
    records.shares_receives = number_in("FI_OFI_RXM_USE_SRX", -1);
    int status = real.domain.endpoint(domain, lenient(info), ep, context);
    if (!status) {
        real.msg = *(*ep)->msg;
        real.rma = *(*ep)->rma;
        /* An operation that is not checked here is not offered. */
        ours.msg = (struct fi_ops_msg){sizeof ours.msg, .recv = ep_recv, .send = ep_send};
        ours.msg.inject = is_bare ? NULL : ep_inject;
        ours.rma = (struct fi_ops_rma){sizeof ours.rma, .read = ep_read, .writemsg = ep_writemsg};
        (*ep)->msg = &ours.msg;
        (*ep)->rma = &ours.rma;
    }
    return status;
}

static int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context)
{
    int status = real.fabric.domain(fabric, lenient(info), domain, context);
    if (!status) {
        REPLACE((*domain)->ops, domain);
        REPLACE((*domain)->mr, mr);
        ours.domain.av_open = av_open;
        ours.domain.cq_open = cq_open;
        ours.domain.endpoint = endpoint;
        ours.mr.reg = mr_reg;
        ours.mr.regattr = mr_regattr;
        has_hmem = info->caps & FI_HMEM;
    }
    return status;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    struct fi_fabric_attr real_attr = *attr;
    real_attr.prov_name = real_provider ? real_provider : attr->prov_name;
    int status = REAL(fi_fabric, "1.1")(&real_attr, fabric, context);
    if (!status) {
        REPLACE((*fabric)->ops, fabric);
        ours.fabric.domain = domain_open;
        ours.fabric.trywait = trywait;
    }
    return status;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list)
{
    if ((hints->domain_attr->mr_mode & MR_MODES) != MR_MODES || !(hints->mode & FI_CONTEXT2) || hints->caps & FI_TRIGGER)
        return -FI_ENODATA;
    if (getenv("STRICT_FABRIC_UNSHARED") && number_in("FI_OFI_RXM_USE_SRX", 0))
        return -FI_ENODATA;
    uint64_t hmem = hints->caps & FI_HMEM;
    if (hmem && !(getenv("STRICT_FABRIC_HMEM") && hints->domain_attr->mr_mode & FI_MR_HMEM))
        return -FI_ENODATA;
    REQUIRE(version <= fi_version(), "the interface is newer than the library");
    records.interface = version;
    struct fi_info *wishes = lenient(hints);
    rename_provider(wishes, "tcp");
    uint32_t newest = REAL(fi_version, "1.0")();
    int status = REAL(fi_getinfo, "1.3")(version < newest ? version : newest, node, service, flags, wishes, list);
    fi_freeinfo(wishes);
    for (struct fi_info *info = status ? NULL : *list; info; info = info->next) {
        info->mode = info->tx_attr->mode = info->rx_attr->mode = FI_CONTEXT2;
        info->domain_attr->mr_mode = MR_MODES | (hmem ? FI_MR_HMEM : 0);
        info->caps |= hmem;
        if (getenv("STRICT_FABRIC_PROVIDER")) {
            real_provider = real_provider ? real_provider : strdup(info->fabric_attr->prov_name);
            rename_provider(info, getenv("STRICT_FABRIC_PROVIDER"));
        }
        if (is_bare) {
            info->tx_attr->inject_size = 0;
            info->ep_attr->max_msg_size = BARE_BYTES;
        }
    }
    return status;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo, "1.3")(info);
}

void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo, "1.3")(info);
}

const char *fi_strerror(int error)
{
    return REAL(fi_strerror, "1.0")(error);
}

uint32_t fi_version(void)
{
    return FI_VERSION(1, number_in("STRICT_FABRIC_MINOR", FI_MINOR(REAL(fi_version, "1.0")())));
}
