/* Reads its own memory through the strict libfabric, breaking the rule that its argument names, if any. */
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>

#define OK(call) ((call) < 0 ? exit(__LINE__) : (void)0)
#define BREAKS(rule) (!strcmp(argv[argc - 1], rule))

int main(int argc, char **argv)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ENDPOINT | FI_MR_ALLOCATED;
    OK(fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &info));

    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    OK(fi_fabric(info->fabric_attr, &fabric, NULL));
    OK(fi_domain(fabric, info, &domain, NULL));
    OK(fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL));
    OK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_MSG}, &cq, NULL));
    OK(fi_endpoint(domain, info, &ep, NULL));
    OK(fi_ep_bind(ep, &av->fid, 0));
    OK(fi_ep_bind(ep, &cq->fid, FI_SEND | FI_RECV));
    OK(fi_enable(ep));
    char name[FI_NAME_MAX];
    fi_addr_t self;
    OK(fi_getname(&ep->fid, name, &(size_t){sizeof name}));
    OK(fi_av_insert(av, name, 1, &self, 0, NULL));

    int words[2] = {42, 0};
    uint64_t requested_key = UINT64_MAX - 1;
    struct fid_mr *mr;
    OK(fi_mr_reg(domain, words, sizeof words, FI_READ | FI_REMOTE_READ, 0, requested_key, 0, &mr, NULL));
    if (!BREAKS("FI_MR_ENDPOINT"))
        OK(fi_mr_bind(mr, &ep->fid, 0));
    OK(fi_mr_enable(mr));

    void *descriptor = BREAKS("FI_MR_LOCAL") ? NULL : fi_mr_desc(mr);
    uint64_t address = BREAKS("FI_MR_VIRT_ADDR") ? 0 : (uintptr_t)words;
    uint64_t key = BREAKS("FI_MR_PROV_KEY") ? requested_key : fi_mr_key(mr);
    struct fi_context2 context;
    struct fi_cq_msg_entry entry;
    while (fi_read(ep, &words[1], sizeof(int), descriptor, self, address, key, &context) == -FI_EAGAIN)
        fi_cq_read(cq, &entry, 1);
    if (BREAKS("FI_CONTEXT2"))
        context.internal[7] = NULL;
    while (fi_cq_read(cq, &entry, 1) == -FI_EAGAIN) {
    }
    return words[1] != words[0];
}
