# shellcheck shell=bash
# Failures of the driver, which only its stand-in makes to order.
# shellcheck source=driver.bash
source "$(dirname "$0")/driver.bash"
use_stand_in
build errors.c
job 2 SKEIN_RENDEZVOUS=pipeline
