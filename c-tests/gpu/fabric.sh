# shellcheck shell=bash
# RDMA on a GPU's memory, through the strict libfabric, and each reason to do without.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_stand_in
bash "$here/../network/strict_fabric.bash" "$PWD/strict.so"
build fabric.c "$PWD/strict.so"
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=2 SKEIN_GPU_RDMA_CACHE=3MiB
job 2 STRICT_FABRIC_HMEM=on direct
job 2 STRICT_FABRIC_HMEM=refused staged
job 2 STRICT_FABRIC_HMEM=on SKEIN_GPU_RDMA=off staged
job 2 staged
