# shellcheck shell=bash
# All rows of the benchmark, also the longest and those of the driver alone.
# slow: it moves gigabytes
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_driver
build ../../bench/gpubench.c
job 2 GPUBENCH_LATE=1 check all
job 2 SKEIN_PRETEND_NODES=2 check pingpong-64m
mapfile -t rows < <(./program | grep -v -e 64m -e ^raw-)
job 4 SKEIN_PRETEND_NODES=2 check "${rows[@]}"
