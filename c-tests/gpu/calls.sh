# shellcheck shell=bash
# Every kind of call on GPU buffers, on one node and on two.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_driver
build calls.c
job 3
job 2 SKEIN_PRETEND_NODES=2 SKEIN_GPU_CHUNK=20000
