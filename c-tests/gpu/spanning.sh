# shellcheck shell=bash
# Buffers that are more than one array, on one node and on two.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_driver
build spanning.c
job 2
job 2 SKEIN_PRETEND_NODES=2
