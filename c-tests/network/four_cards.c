/* A layer over libfabric that offers each endpoint as four PCI cards, on buses 1 to 4. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

enum { CARDS = 4 };

static int keep(struct fid *card)
{
    (void)card;
    return 0;
}

/* The cards are static, so each is its own copy. */
static int control(struct fid *card, int command, void *copy)
{
    if (command != FI_DUP)
        return -FI_ENOSYS;
    *(struct fid **)copy = card;
    return 0;
}

static struct fid_nic *card(int index)
{
    static struct fi_ops operations = {.size = sizeof operations, .close = keep, .control = control};
    static struct fi_link_attr link = {.speed = 200000000000, .state = FI_LINK_UP, .network_type = "InfiniBand"};
    static struct fi_bus_attr buses[CARDS];
    static struct fid_nic cards[CARDS];
    buses[index] = (struct fi_bus_attr){.bus_type = FI_BUS_PCI, .attr.pci.bus_id = index + 1};
    cards[index] = (struct fid_nic){.fid.ops = &operations, .bus_attr = &buses[index], .link_attr = &link};
    return &cards[index];
}

int four_cards(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list)
{
    __typeof__(fi_getinfo) *real = dlvsym(RTLD_NEXT, "fi_getinfo", "FABRIC_1.3");
    struct fi_info *offers;
    int status = real(version, node, service, flags, hints, &offers);
    if (status)
        return status;
    for (struct fi_info *offer = offers; offer; offer = offer->next)
        for (int index = 0; index < CARDS; index++) {
            *list = fi_dupinfo(offer);
            (*list)->nic = card(index);
            list = &(*list)->next;
        }
    fi_freeinfo(offers);
    return 0;
}
__asm__(".symver four_cards, fi_getinfo@FABRIC_1.3");
