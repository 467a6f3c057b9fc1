# shellcheck shell=bash
# Finding the driver, among other libraries that come and go.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_stand_in
build loading.c
cc -shared -x c /dev/null -o plugin.so
job 1 early
job 1 stays
job 1 SKEIN_GPU=off late
"$SKEIN_PREFIX/bin/skein" info | grep -F 'has a driver for CUDA 12.9'
