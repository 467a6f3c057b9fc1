# shellcheck shell=bash
# The benchmark checks its results, with the driver loaded before MPI_Init and after it.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_driver
build ../../bench/gpubench.c
mapfile -t rows < <(./program | grep -v -e 64m -e ^raw-)
job 2 check "${rows[@]}"
job 2 GPUBENCH_LATE=1 SKEIN_PRETEND_NODES=2 check "${rows[@]}"
