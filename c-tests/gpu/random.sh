# shellcheck shell=bash
# The random programs, with buffers and windows in random kinds of memory.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_driver
build ../random/programs.c
job 3 RANDOM_MEMORY=on 11
job 4 RANDOM_MEMORY=on SKEIN_PRETEND_NODES=2 SKEIN_GPU_IPC_LEAST=4096 SKEIN_GPU_CHUNK=16KiB 12
