/* Prints what the strict libfabric was told as the endpoint was opened, and which variables are left set. */
#include "check.h"
#include "strict_fabric.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const struct records *told = strict_records();
    printf("interface 1.%u, addresses %zu, universe %ld, sharing %ld, left %d\n", told->interface & 0xffff,
           told->addresses, told->universe, told->shares_receives,
           !!getenv("FI_UNIVERSE_SIZE") + !!getenv("FI_OFI_RXM_USE_SRX") + !!getenv("FI_OFI_RXM_MSG_RX_SIZE"));
    return MPI_Finalize();
}
