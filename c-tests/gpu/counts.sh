# shellcheck shell=bash
# The calls of the driver, which only its stand-in counts.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_stand_in
build counts.c
job 2 SKEIN_GPU_IPC_CACHE=3MiB
