# shellcheck shell=bash
# Every kind of call on GPU buffers, with each short cut closed, and under the tools.
# slow: six jobs
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_driver
build calls.c
job 2 SKEIN_GPU_IPC=off SKEIN_GPU_STAGING=0 SKEIN_GPU_CHUNK=4096 SKEIN_CMA=off SKEIN_COLL_SELECTION=off
job 2 SKEIN_GPU_IPC_LEAST=128 SKEIN_GPU_IPC_CACHE=0 SKEIN_GPU_STAGING=256KiB SKEIN_RENDEZVOUS=cma SKEIN_QUEUE_SLOTS=2
job 2 STAND_IN_QUERY_NEEDS_CONTEXT=1 SKEIN_POOL_SIZE=0 \
    STAND_IN_REFUSES=cuMemcpy2DAsync_v2,cuMemcpyBatchAsync,cuMemHostRegister_v2,cuIpcOpenMemHandle_v2,cuCtxGetId
job 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_NIC=on STAND_IN_REFUSES=cuIpcGetMemHandle
job 2 SKEIN_CHECK=on SKEIN_PROFILE=on
[[ ${TEST_GPU:-} != real ]] || exit 0
bash "$here/../network/strict_fabric.bash" "$PWD/strict.so"
job 2 SKEIN_PRETEND_NODES=2 SKEIN_LIBFABRIC="$PWD/strict.so" STRICT_FABRIC_HMEM=on STRICT_FABRIC_SHUFFLE=1 early
